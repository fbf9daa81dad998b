"""Slow, plain versions of what the package does, written from the definitions, and random text to try both on."""

import random
import unicodedata
from collections import Counter, defaultdict

import regex

_ALONE = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\uff70\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_MARK = r"[\p{M}\p{Cf}\p{Emoji_Modifier}]"
_LETTER = rf"[[\p{{L}}\p{{Pc}}\p{{N}}]--{_ALONE}--{_MARK}]"
_DIGIT = rf"[\p{{N}}--{_ALONE}]"
_WORD = regex.compile(
    rf"(?:{_LETTER}|{_MARK})(?:{_LETTER}|{_MARK}|['’-](?={_LETTER})|(?<=[0-9])[.,](?={_DIGIT}))*|\S{_MARK}*", regex.V1
)


def tokenise(text, tokens):
    text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
    if tokens == "word":
        return _WORD.findall(text)
    if tokens == "space":
        return [token for token in regex.findall(r"\S+", text) if token not in ("<s>", "</s>")]
    return list(regex.sub(r"[\s--\p{ASCII}]", " ", text, flags=regex.V1))


def sequences(text, tokens="space", unit="line"):
    """Each sequence's tokens, between its markers."""
    if unit == "stream":
        return [tokenise(text, tokens)]
    lines = (tokenise(regex.sub(r"^[\s\ufeff]+|[\s\ufeff]+$", "", line), tokens) for line in text.split("\n"))
    return [["<s>", *line, "</s>"] for line in lines if line]


def windows(sequences, order):
    """Each predicted token after its context, which `<s>` may cut short."""
    for tokens in sequences:
        for at in range(1 if tokens[:1] == ["<s>"] else order - 1, len(tokens)):
            yield tuple(tokens[max(at - order + 1, 0) : at + 1])


class Counted:
    """Counts in a dictionary. `thresholds` has one number for each order."""

    def __init__(self, sequences, thresholds, closed=False):
        self.order, self.thresholds = len(thresholds), thresholds
        self.raw = Counter(window[at:] for window in windows(sequences, self.order) for at in range(len(window)))
        seen = Counter(token for tokens in sequences for token in tokens if token != "<s>")
        kept = {token for token in seen if seen[token] > thresholds[0] or token == "</s>"}
        self.vocabulary = sorted(kept | (set() if closed else {"<unk>"}))
        self.rows = defaultdict(list)
        for gram in self.raw:
            self.rows[gram[:-1]].append(gram)

    def listed(self, gram):
        return gram[0] in self.vocabulary if len(gram) == 1 else self.raw[gram] > self.thresholds[len(gram) - 1]

    def distribution(self, context):
        context = [token if token in ("<s>", *self.vocabulary) else "<unk>" for token in context]
        return self.after(tuple(context[max(len(context) - self.order + 1, 0) :]))


class AddK(Counted):
    k = 0.5

    def after(self, context):
        counts = [self.raw[*context, word] * self.listed((*context, word)) for word in self.vocabulary]
        return [(count + self.k) / (sum(counts) + self.k * len(counts)) for count in counts]


class KneserNey(Counted):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.adjusted = Counter(gram[1:] for gram in self.raw if len(gram) > 1)
        self.adjusted.update({gram: n for gram, n in self.raw.items() if len(gram) == self.order or gram[0] == "<s>"})
        self.discounts = [self._discounts(order) for order in range(1, self.order + 1)]

    def _discounts(self, order):
        t = Counter(count for gram, count in self.adjusted.items() if len(gram) == order)
        found = [k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] for k in (1, 2, 3) if t[1] * t[2] * t[3]]
        return [0, *(found if found and min(found) > 0 else (0.5, 1, 1.5))]

    def after(self, context):
        below = self.after(context[1:]) if context else [1 / len(self.vocabulary)] * len(self.vocabulary)
        row = {gram: self.adjusted[gram] for gram in self.rows[context]}
        left = {gram[-1]: a - self.discounts[len(context)][min(a, 3)] for gram, a in row.items() if self.listed(gram)}
        total = sum(row.values()) or 1
        gamma = 1 - sum(left.values()) / total
        return [left.get(word, 0) / total + gamma * p for word, p in zip(self.vocabulary, below, strict=True)]


def prose(seed, lines=60, words=12, longest=8):
    """Lines of words whose frequencies fall off as in real text."""
    rng = random.Random(seed)
    names = ["abcdefghij"[index % 10] + "xyz"[index % 3] * (index // 10) + str(index)[:-1] for index in range(words)]
    weights = [1 / rank for rank in range(1, words + 1)]
    return "".join(" ".join(rng.choices(names, weights, k=rng.randint(1, longest))) + "\n" for _ in range(lines))


def spelled(corpus):
    """A corpus's tokens, with its markers."""
    names = [*corpus.vocabulary, "<s>"]
    return [names[index] for chunk in corpus.chunks for index in chunk[:].tolist()]


def arrays(model):
    """All that makes two models the same."""
    return list(model.vocabulary), model.table.ngrams, model.table.cells.tobytes()
