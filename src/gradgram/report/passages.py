"""Text with a figure on each token: held-out text with its surprise, and samples with the places that are new."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from gradgram.errors import GradgramError
from gradgram.model.model import Model, Text
from gradgram.text import visible
from gradgram.text.vocabulary import STOP, UNKNOWN

Tokens = tuple[str, ...]

_LONGEST = 40  # characters of a token that a page shows
_LEAD = 5  # tokens shown before a surprising one


class Word(NamedTuple):
    """One of `explain`'s predictions, with the context that it was made in."""

    token: str  # as the text has it
    context: Tokens  # as the model has it, with <unk> for an unknown token
    surprise: float
    new: bool  # the model does not list this token after this whole context
    unknown: bool


def spelling(token: str) -> str:
    return visible.token(token if len(token) <= _LONGEST else token[: _LONGEST - 1] + "…")


def name(context: Tokens) -> str:
    return " ".join(map(spelling, context)) or "no context"


def ending(context: Tokens, length: int) -> Tokens:
    return context[max(len(context) - length, 0) :]


def opening(model: Model) -> Tokens:
    """The context in which a text starts."""
    return ending(model.table.tokenizer.framing.opening, model.order - 1)


def explained(model: Model, text: Text, most: int | None = None) -> list[Word]:
    """The first predictions of a text. In a stream, they start once they make up a whole context."""
    framing, memory, context, words = model.table.tokenizer.framing, model.order - 1, opening(model), []
    for token, surprise, order, unknown in islice(model.explain_each(text), most):
        if len(context) >= framing.context_only(model.order):
            words.append(Word(token, context, surprise, order <= len(context), unknown))
        context = ending((*context, UNKNOWN if unknown else token), memory)
        if token in framing.closing:
            context = opening(model)
    return words


def _by_characters(model: Model) -> bool:
    return model.table.tokenizer.options.tokens == "char"


def excerpt(model: Model, words: list[Word]) -> list[Word]:
    """As much of a text as is pleasant to read, up to the end of a sequence if one ends near there."""
    words = words[: 330 if _by_characters(model) else 130]
    end = max((at + 1 for at, word in enumerate(words) if word.token == STOP), default=0)
    return words[:end] if end > len(words) / 2 else words


def drawn(model: Model, n: int, length: int, seed: int) -> list[str]:
    """Samples that leave `length` tokens to explain; none from a model that has nothing but <unk> to say."""
    only_context = 2 * model.table.tokenizer.framing.context_only(model.order + 1)  # even for a longer judge
    try:
        return model.sample(n, length=length + only_context, seed=seed)
    except GradgramError:
        return []


def samples(model: Model, judge: Model, seed: int) -> list[list[Word]]:
    """About a paragraph of a model's samples, as `judge` finds them."""
    length, found = 80 if _by_characters(model) else 30, list[list[Word]]()
    for text in drawn(model, 30, length, seed):
        if sum(map(len, found)) >= 4 * length:
            break
        found.append([word for word in explained(judge, [text]) if word.token != STOP])  # it may have been cut short
    return [sample for sample in found if sample]


def most_surprising(words: list[Word], n: int) -> list[tuple[Tokens, Word]]:
    """Known words, each after the tokens that lead up to it. No token comes twice, and no context but the empty one."""
    found, tokens, contexts = list[tuple[Tokens, Word]](), set(), set()
    for at, word in sorted(enumerate(words), key=lambda pair: -pair[1].surprise):
        if word.unknown or word.token in tokens or (word.context and word.context in contexts):
            continue
        found.append((tuple(before.token for before in words[max(at - _LEAD, 0) : at]), word))
        if len(found) == n:
            break
        tokens.add(word.token)
        contexts.add(word.context)
    return found


def gains(shorter: list[Word], longer: list[Word]) -> list[Tokens]:
    """The two contexts after which a longer memory saves the most surprise."""
    saved = defaultdict[Tokens, float](float)
    for before, after in zip(shorter, longer, strict=True):
        saved[before.context] += before.surprise - after.surprise
    return sorted((context for context in saved if saved[context] > 0), key=saved.__getitem__, reverse=True)[:2]
