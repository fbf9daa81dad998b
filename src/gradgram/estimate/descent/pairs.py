"""The distinct (context, token) pairs of a text, with their counts, as flat arrays."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.smoothers.add_k import whole_contexts
from gradgram.runtime.arrays import Array
from gradgram.tree.levels import CountedLevel, count_levels
from gradgram.tree.shards import Shard

_PAIR_BYTES = 90  # at the peak, besides its ids


class Pairs(NamedTuple):
    contexts: Array  # a row of ids for each context, read backwards and padded as a window is
    sizes: Array  # how many pairs each has; they lie together, in order of their words
    word: Array
    counts: Array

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


def _whole_rows(level: CountedLevel, contexts: Array, start: int) -> Pairs:
    whole = whole_contexts(level, contexts.shape[1] + 1, start)
    kept = whole[level.context] & (level.count > 0)
    sizes = np.bincount(level.context[kept], minlength=len(whole))[whole]
    return Pairs(contexts[whole], sizes, level.word[kept].astype(np.int32), level.count[kept])


def _padded(context: tuple[int, ...], order: int, start: int) -> Array:
    return np.array([[*context, *[start + 1] * (order - 1 - len(context))]], np.int32)


def _shard_pairs(start: int, job: tuple[tuple[int, ...], Shard]) -> Pairs:
    heavy, shard = job
    contexts, parts = _padded(heavy, shard.order, start), []
    for level in count_levels(shard)[1:]:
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
    jobs = ((heavy.context, counts.shards.shard(heavy, number)) for heavy, number in counts.root.ranges())
    return Pairs.joined([*parts, *work.map(partial(_shard_pairs, start), jobs)])
