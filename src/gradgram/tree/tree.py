"""The whole tree: its shards, and the few rows and tallies that no one shard can know."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Array, Int64s
from gradgram.runtime.store import Store
from gradgram.runtime.workspace import Workspace
from gradgram.tree.levels import BareLevel, CountedLevel, ShardCounts, count_shard
from gradgram.tree.shards import HeavyContext, Shard, Shards

_HEAVY_BYTES = 80  # for each n-gram of a heavy context: its counts, its probability and its cell
_ROOM_TO_KEEP = 64 << 20  # bytes that are left for arrays which cannot be made again
_TALLIES = 6  # adjusted counts of 0 to 4, and of more


class _Share(NamedTuple):
    """Part of a heavy context's row."""

    word: Int64s
    counts: Int64s
    adjusted: Int64s


def _tally(adjusted: Array) -> Int64s:
    """`bincount` takes three times as long, since most counts go to one bin."""
    at_least = [len(adjusted), *(int(np.count_nonzero(adjusted >= count)) for count in range(1, _TALLIES)), 0]
    return -np.diff(at_least)


def _survey(store: Store, job: tuple[Shard, bool]) -> tuple[_Share, Int64s, list[BareLevel]]:
    shard, own = job
    tallies = np.zeros((shard.order, _TALLIES), np.int64)
    if own:  # it may be of any size, but it is only one row
        counts = np.zeros(shard.size if shard.slices else 0, np.int64)
        for piece in shard.pieces():
            np.add.at(counts, piece[:, shard.order - 1], 1)
        word = np.flatnonzero(counts)
        return _Share(word, counts[word], counts[word]), tallies, []
    first, *deeper = levels = count_shard(shard)
    for depth, level in enumerate(deeper, shard.depth + 1):
        tallies[depth] = _tally(level.adjusted)
    share = _Share(*(field.astype(np.int64) for field in (first.suffix, first.count, first.adjusted)))
    kept = [level.narrowed() for level in levels] if store.room > _ROOM_TO_KEEP else []
    return share, tallies, kept if kept and store.hold(*chain.from_iterable(kept)) else []


class Tree:
    """A shard's counts are kept while memory has room. To count it again is as quick as to fetch them from a disk."""

    def __init__(self, shards: Shards, work: Workspace) -> None:
        self.shards, self.root, self.order, self.work = shards, shards.root, shards.order, work
        self.rows: dict[HeavyContext, CountedLevel] = {}  # each heavy context's whole row, as a level of one context
        self.tallies = np.zeros((self.order, _TALLIES), np.int64)  # n-grams of each order, by adjusted count
        self._kept: dict[int, list[BareLevel]] = {}
        upwards = list(self.root.subtree())[::-1]  # a context comes after all those beneath it
        numbers = {heavy: [heavy.own, *(part for part in heavy.parts if isinstance(part, int))] for heavy in upwards}
        jobs = ((shards.shard(heavy, number), number == heavy.own) for heavy in upwards for number in numbers[heavy])
        surveys = work.map(partial(_survey, work.store), jobs, "Counting", shards.routes.shards)
        held, (counts, adjusted) = 0, np.zeros((2, shards.size), np.int64)
        for heavy in upwards:
            for number in numbers[heavy]:
                share, tallies, self._kept[number] = next(surveys)
                self.tallies += tallies
                counts[share.word] += share.counts
                adjusted[share.word] += share.adjusted
            self._add_row(heavy, counts, adjusted)
            held += _HEAVY_BYTES * len(self.rows[heavy].word)
            work.require(held, "Holding the rows of the commonest contexts", "Use `min_count`", 3 * work.quarter)
        next(surveys, None)

    def shard(self, heavy: HeavyContext, number: int) -> ShardCounts:
        return ShardCounts(self.shards.shard(heavy, number), self._kept[number])

    def release(self) -> None:
        """Give back the shards' memory and disk. None can be fetched afterwards."""
        self.shards.release()
        self._kept.clear()

    def _add_row(self, heavy: HeavyContext, counts: Int64s, adjusted: Int64s) -> None:
        """Finish a heavy context's row from the sums of its shards, which it leaves as zeros."""
        children = [self.rows[part] for part in heavy.parts if isinstance(part, HeavyContext)]
        for child in children:
            counts[child.word] += child.count
            adjusted[child.word] += 1
        word = np.flatnonzero(counts > 0) if heavy.parent else np.arange(len(counts))  # the root lists every token
        for child in children:
            child.suffix = word.searchsorted(child.word)
        token, parent = np.array(heavy.context[-1:] or [0]), np.zeros(1, np.int64)
        zeros = np.broadcast_to(np.int64(0), word.shape)
        ngrams = zeros, word, counts[word], adjusted[word], zeros
        self.rows[heavy] = CountedLevel(heavy.depth, token, parent, *ngrams)
        self.tallies[heavy.depth] += _tally(adjusted[word])
        counts[word] = adjusted[word] = 0

    @property
    def ngrams(self) -> int:
        return int(self.tallies.sum())
