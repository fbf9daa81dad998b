"""The textbook's table: how often each of a few words follows each of them, or how likely it is to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradgram.counts.windows import Stretch, stretches
from gradgram.errors import GradgramError
from gradgram.estimate.registry import smoother_named
from gradgram.model.model import Model
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Int64s
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.text.vocabulary import START, STOP

_MOST_ROWS = 40  # of contexts longer than one word
_STRETCH = 1 << 20  # tokens

Tokens = tuple[str, ...]


class Tabulated(NamedTuple):
    contexts: list[Tokens]  # of the rows
    words: list[str]  # of the columns
    counts: list[list[int]]
    totals: list[int]  # how often each context is followed by any token


def commonest(corpus: Corpus, n: int) -> list[str]:
    """The `n` commonest words, between the markers if the text has them."""
    stop = corpus.tokenizer.stop(corpus.vocabulary)
    ranked = np.argsort(-corpus.counts, kind="stable")[: n + 1].tolist()
    words = [corpus.vocabulary[at] for at in ranked if corpus.counts[at] and at != stop][:n]
    return [*corpus.tokenizer.framing.opening, *words, *corpus.tokenizer.framing.closing]


def _seen(corpus: Corpus, words: list[str], order: int, work: Workspace) -> Counter[tuple[int, ...]]:
    """The windows whose context is made of the words, in indices of them. Padding and any other token are -1."""
    vocabulary = corpus.vocabulary
    ids = np.array([vocabulary.start if word == START else vocabulary.find(word) for word in words])
    index = np.full(vocabulary.padding + 1, -1, np.int32)
    index[ids[ids >= 0]] = np.flatnonzero(ids >= 0)

    def counted(stretch: Stretch) -> tuple[Int64s, Int64s]:
        windows = stretch.windows()
        chosen = ((index[windows[:, :-1]] >= 0) | (windows[:, :-1] == vocabulary.padding)).all(axis=1)
        windows, keys = index[windows[chosen]].astype(np.int64), np.zeros(np.count_nonzero(chosen), np.int64)
        for column in windows.T:  # number the distinct rows a column at a time, which is far quicker than by rows
            _, firsts, keys, counts = np.unique(keys * (len(words) + 1) + column + 1, True, True, True)
        return windows[firsts], counts

    seen = Counter[tuple[int, ...]]()
    for windows, counts in work.local_map(counted, stretches(corpus, order, _STRETCH), "Counting"):
        seen.update(dict(zip(map(tuple, windows.tolist()), counts.tolist(), strict=True)))
    return seen


def tabulate(corpus: Corpus, words: Sequence[str], order: int, work: Workspace) -> Tabulated:
    """At order 2 there is a row for each word. Above it, the rows are the commonest contexts made of the words."""
    words = list(dict.fromkeys(words))
    cells, totals = Counter[Tokens](), Counter[Tokens]()
    for (*backwards, word), count in _seen(corpus, words, order, work).items():
        context = tuple(words[at] for at in reversed(backwards) if at >= 0)
        totals[context] += count
        if word >= 0:
            cells[*context, words[word]] = count
    contexts = sorted(totals, key=lambda context: (-totals[context], context))[:_MOST_ROWS]
    if order == 2:
        contexts = [(word,) for word in words if word != STOP]
    columns = [word for word in words if word != START]
    if not (contexts and columns):
        raise GradgramError(f"These words make no {order}-gram of the text. Give more `words`, or lower `order`.")
    counts = [[cells[*context, word] for word in columns] for context in contexts]
    return Tabulated(contexts, columns, counts, [totals[context] for context in contexts])


def shares(table: Tabulated) -> list[list[float | None]]:
    """The maximum-likelihood estimates. A context that the text lacks has none."""
    rows = zip(table.counts, table.totals, strict=True)
    return [[count / total if total else None for count in row] for row, total in rows]


def smoothed_shares(table: Tabulated, corpus: Corpus, options: Counting, work: Workspace) -> list[list[float | None]]:
    """A model's probabilities. A word outside its vocabulary has none of its own."""
    model = Model(smoother_named(options.smoothing).estimate(corpus, options, None, work).finished(work))
    ids, rows = model.vocabulary.ids(table.words).tolist(), map(model.distribution, table.contexts)
    return [[float(row[at]) if at >= 0 else None for at in ids] for row in rows]
