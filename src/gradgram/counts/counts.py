"""The counts of a whole corpus: its shards, and the few rows and tallies that no one shard can know."""

from typing import NamedTuple

import numpy as np

from gradgram.counts.levels import CountedLevel, count_levels
from gradgram.counts.shards import HeavyContext, Shard, Shards, batch_size
from gradgram.counts.windows import stretches
from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus

_HEAVY_BYTES = 80  # for each n-gram of a heavy context: its counts, its probability and its cell


class _Share(NamedTuple):
    """Part of a heavy context's row."""

    word: Array
    counts: Array
    adjusted: Array


def _tally(adjusted: Array) -> Array:
    return np.bincount(np.minimum(adjusted, 5), minlength=6)


def _survey(job: tuple[Shard, bool]) -> tuple[_Share, Array]:
    shard, own = job
    tallies = np.zeros((shard.order, 6), np.int64)
    if own:  # it may be of any size, but it is only one row
        counts = np.zeros(shard.size if shard.slices else 0, np.int64)
        for piece in shard.pieces():
            np.add.at(counts, piece[:, shard.order - 1], 1)
        word = np.flatnonzero(counts)
        return _Share(word, counts[word], counts[word]), tallies
    first, *deeper = count_levels(shard)
    for level in deeper:
        tallies[level.depth] = _tally(level.adjusted)
    return _Share(first.word.copy(), first.count.copy(), first.adjusted), tallies


def deal(corpus: Corpus, order: int, work: Workspace) -> Shards:
    batches = stretches(corpus, order, batch_size(len(corpus), order, work))
    return Shards(batches, len(corpus), order, len(corpus.vocabulary), work)


class Counts:
    """Only the windows are kept. Counting a shard again is as quick as fetching its counts, and takes less room."""

    def __init__(self, corpus: Corpus, order: int, work: Workspace, shards: Shards | None = None) -> None:
        """`shards` holds other windows to count, in place of the corpus's own."""
        if shards is None and corpus.tokenizer.options.stream and len(corpus) < order:
            raise GradgramError(f"A stream of {len(corpus)} tokens holds no {order}-gram. Lower `order`, or add text.")
        self.corpus, self.order, self.work = corpus, order, work
        self.shards = shards or deal(corpus, order, work)
        self.root = self.shards.root
        self.rows: dict[HeavyContext, CountedLevel] = {}  # each heavy context's whole row, as a level of one context
        self.tallies = np.zeros((order, 6), np.int64)  # n-grams of each order by adjusted count: 0 to 4, and more
        subtree = list(self.root.subtree())[::-1]  # a heavy context comes after all those beneath it
        numbers = {heavy: [heavy.own, *(part for part in heavy.parts if isinstance(part, int))] for heavy in subtree}
        jobs = (
            (self.shards.shard(heavy, number), number == heavy.own) for heavy in subtree for number in numbers[heavy]
        )
        surveys = work.map(_survey, jobs, "Counting", self.shards.routes.shards)
        held, sums = 0, np.zeros((2, len(corpus.vocabulary)), np.int64)
        for heavy in subtree:
            for _ in numbers[heavy]:
                share, tallies = next(surveys)
                self.tallies += tallies
                sums[0][share.word] += share.counts
                sums[1][share.word] += share.adjusted
            self._add_row(heavy, *sums)
            held += _HEAVY_BYTES * len(self.rows[heavy].word)
            work.require(held, "Holding the rows of the commonest contexts", "Use `min_count`", 3 * work.quarter)
        next(surveys, None)

    def _add_row(self, heavy: HeavyContext, counts: Array, adjusted: Array) -> None:
        """Finish a heavy context's row from the sums of its shards, which it leaves as zeros."""
        children = [self.rows[part] for part in heavy.parts if isinstance(part, HeavyContext)]
        for child in children:
            counts[child.word] += child.count
            adjusted[child.word] += 1
        word = np.flatnonzero(counts > 0) if heavy.parent else np.arange(len(counts))  # the root lists every token
        for child in children:
            child.suffix = word.searchsorted(child.word)
        one, zeros = np.zeros(1, np.int64), np.broadcast_to(np.int64(0), word.shape)
        token = one + (heavy.context[-1] if heavy.context else 0)
        self.rows[heavy] = CountedLevel(
            heavy.depth, token, one, zeros, word, counts[word], adjusted[word], zeros, word[:0]
        )
        self.tallies[heavy.depth] += _tally(adjusted[word])
        counts[word] = adjusted[word] = 0

    @property
    def ngrams(self) -> int:
        return int(self.tallies.sum())


def levels_under(shard: Shard, heavy_words: Array) -> list[CountedLevel]:
    """The levels beneath a shard's heavy context. The first one's `suffix` points into its whole row."""
    first, *deeper = count_levels(shard)
    at = first.word if len(heavy_words) == shard.size else heavy_words.searchsorted(first.word)
    deeper[0].suffix = at[deeper[0].suffix]
    return deeper
