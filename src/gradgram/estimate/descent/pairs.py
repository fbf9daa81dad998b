"""The distinct (context, token) pairs of a text, with their counts, as flat arrays."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.smoothers.add_k import whole_contexts
from gradgram.runtime.arrays import Array, Ids, Int64s
from gradgram.text.vocabulary import START, Vocabulary
from gradgram.tree.levels import CountedLevel, ShardCounts

_PAIR_BYTES = 90  # at the peak, besides its ids


class Pairs(NamedTuple):
    contexts: Ids  # a row of ids for each context, read backwards and padded as a window is
    sizes: Int64s  # how many pairs each has; they lie together, in order of their words
    word: Ids
    counts: Int64s

    @classmethod
    def none(cls, order: int) -> "Pairs":
        return cls(
            np.empty((0, order - 1), np.int32), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int64)
        )

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def per_pair(self, values: Array) -> Array:
        return np.repeat(values, self.sizes, axis=0)

    def commonest(self, n: int, vocabulary: Vocabulary) -> list[tuple[tuple[str, ...], int]]:
        totals, start = np.add.reduceat(self.counts, self.sizes.cumsum() - self.sizes), vocabulary.start
        near = np.flatnonzero(totals >= np.sort(totals)[-min(n, len(totals))])
        chosen = near[np.lexsort([*self.contexts[near].T, -totals[near]])[:n]]
        contexts = (reversed([at for at in context if at <= start]) for context in self.contexts[chosen].tolist())
        names = (tuple(START if at == start else vocabulary[at] for at in context) for context in contexts)
        return list(zip(names, totals[chosen].tolist(), strict=True))


def _whole_rows(level: CountedLevel, contexts: Ids, start: int) -> Pairs:
    whole = whole_contexts(level, contexts.shape[1] + 1, start)
    kept = whole[level.context] & (level.count > 0)
    sizes = np.bincount(level.context[kept], minlength=len(whole))[whole]
    return Pairs(contexts[whole], sizes, level.word[kept].astype(np.int32), level.count[kept])


def _padded(context: tuple[int, ...], order: int, start: int) -> Ids:
    return np.array([[*context, *[start + 1] * (order - 1 - len(context))]], np.int32)


def _shard_pairs(start: int, job: tuple[tuple[int, ...], ShardCounts]) -> Pairs:
    heavy, counts = job
    contexts, parts = _padded(heavy, counts.shard.order, start), []
    for level in counts.levels()[1:]:
        contexts = contexts[level.parent]
        contexts[:, level.depth - 1] = level.token
        parts.append(_whole_rows(level, contexts, start))
    return Pairs.joined(parts)


def pairs_of(counts: Counts) -> Pairs:
    order, start, work = counts.order, counts.corpus.vocabulary.start, counts.work
    ngrams, lines = counts.tallies.sum(axis=1), counts.corpus.sequences
    cut_short = np.minimum(ngrams[1:-1], lines).sum()  # by <s>: at most one of each length from each line
    most = min(ngrams[-1] + cut_short, len(counts.corpus))
    size = most * (_PAIR_BYTES + 16 * order)
    work.require(
        size, f"Descent on up to {most:,} distinct n-grams", "Lower `order`, use `min_count`", 2.5 * work.quarter
    )
    parts = [_whole_rows(level, _padded(heavy.context, order, start), start) for heavy, level in counts.rows.items()]
    jobs = ((heavy.context, counts.shard(heavy, number)) for heavy, number in counts.root.ranges())
    return Pairs.joined([*parts, *work.map(partial(_shard_pairs, start), jobs)])
