"""The table as descent sees it: one logit for each class of cells that move alike.

From a zero start, the cells of a row that have the same count stay equal under any element-wise optimiser, and rows
with the same histogram of counts move alike. So 10^8 cells of Penn Treebank are about 30,000 logits, and the run is
still exact. From a random start every class is a single cell.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gradgram.estimate.descent.pairs import Pairs
from gradgram.runtime.arrays import Array, Float64s, Ids, Int64s
from gradgram.runtime.sorting import stable_order
from gradgram.text.vocabulary import Vocabulary
from gradgram.tree.levels import search


@dataclass(frozen=True, eq=False)
class Cells:
    size: int  # of the vocabulary
    pairs: float  # N, in the training text
    # One for each class of rows:
    start: Int64s  # where its classes of cells start, and where the last ones end
    copies: Float64s
    # One for each class of cells:
    width: Float64s  # how many of them one row has
    count: Float64s  # how often the training text has each of them
    held: Float64s  # the share of the held-out pairs that fall in the whole class

    def spread(self, values: Float64s) -> Float64s:
        """From a value for each class of rows to one for each class of cells."""
        return np.repeat(values, np.diff(self.start))

    @cached_property
    def totals(self) -> Float64s:
        """How often the training text has one row's context."""
        return np.add.reduceat(self.width * self.count, self.start[:-1])

    @cached_property
    def members(self) -> Float64s:
        """How many cells of the whole table each class has."""
        members: Float64s = self.width * self.spread(self.copies)
        return members

    def counted(self, k: float) -> Float64s:
        """The probabilities of the count table with `k` added to each cell. A row that was never seen is uniform."""
        added = self.spread(np.where(self.totals > 0, k, 1.0))
        probabilities: Float64s = (self.count + added) / (self.spread(self.totals) + added * self.size)
        return probabilities

    def losses(self, probabilities: Float64s) -> tuple[float, float]:
        """The training loss and the held-out loss of a table."""
        training, held_out = (
            float(shares[shares > 0] @ -np.log(np.maximum(probabilities[shares > 0], 1e-320)))
            for shares in (self.members * self.count / self.pairs, self.held)
        )
        return training + 0.0, held_out + 0.0

    def only(self, rows: Int64s) -> tuple[Self, Int64s]:
        """Some rows alone, and the indices of their cells. No row's steps depend on another's."""
        sizes = self.start[rows + 1] - self.start[rows]
        start = np.append(0, sizes.cumsum())
        at = np.repeat(self.start[rows] - start[:-1], sizes) + np.arange(start[-1])
        columns = self.width[at], self.count[at], self.held[at]
        return type(self)(self.size, self.pairs, start, np.ones(len(rows)), *columns), at


def _classes(keys: Int64s) -> tuple[Int64s, Int64s, Int64s]:
    """`np.unique` with the inverse and the counts, on a faster sort."""
    order = stable_order(keys)
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts, inverse = np.diff(firsts, append=len(keys)), np.empty(len(keys), np.int64)
    inverse[order] = np.repeat(np.arange(len(firsts)), counts)
    return keys[firsts], inverse, counts


def _mixed(values: Int64s) -> NDArray[np.uint64]:
    """A 64-bit hash of each number (SplitMix64), so that a sum of them identifies a histogram."""
    hashes = values.astype(np.uint64)
    for factor, shift in ((0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
        hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(shift)
    return hashes


class Tied:
    """The classes of a zero start, and which class any cell is in. The last class of rows is the unseen contexts."""

    def __init__(self, pairs: Pairs, held: Pairs, vocabulary: Vocabulary) -> None:
        self.pairs, size = pairs, len(vocabulary)
        self._size = size
        histograms = np.add.reduceat(_mixed(pairs.counts), pairs.sizes.cumsum() - pairs.sizes)
        _, row, copies = np.unique(histograms, return_inverse=True, return_counts=True)
        self._row, copies = np.append(row, len(copies)), np.append(copies, 1)
        # A class of cells is a class of rows and a count. Each class of rows starts with its unseen cells.
        counts = np.unique(np.append(pairs.counts[pairs.counts > 1], [0, 1]))
        keys = pairs.per_pair(row * len(counts)) + counts.searchsorted(pairs.counts)
        keys, cell, members = _classes(np.append(keys, np.arange(len(copies)) * len(counts)))
        self._cell, unseen = cell[: len(pairs.word)], cell[len(pairs.word) :]
        width = members / copies[keys // len(counts)]
        width[unseen] = 0
        width[unseen] = size - np.add.reduceat(width, unseen)
        start, count = np.append(unseen, len(keys)), counts[keys % len(counts)].astype(float)
        self.cells = Cells(
            size, float(pairs.counts.sum()), start, copies.astype(float), width, count, np.zeros(len(keys))
        )
        classes = self._class_of(held.per_pair(self._find(held.contexts)), held.word)
        self.cells.held[:] = np.bincount(classes, held.counts / held.counts.sum(), len(keys))

    def _find(self, contexts: Ids) -> Int64s:
        """The index of each context among those of the training text, or -1."""
        keys = np.zeros(len(self.pairs.contexts) + len(contexts), np.int64)
        for column in np.concatenate([self.pairs.contexts, contexts]).T:
            keys = _classes(keys * (self._size + 3) + column)[1]
        seen = np.full(len(keys), -1)
        seen[keys[: len(self.pairs.contexts)]] = np.arange(len(self.pairs.contexts))
        return seen[keys[len(self.pairs.contexts) :]]

    @cached_property
    def _keys(self) -> Int64s:
        return np.repeat(np.arange(len(self.pairs.sizes)) * self._size, self.pairs.sizes) + self.pairs.word

    def _class_of(self, context: Int64s, word: Array) -> Int64s:
        pair = search(self._keys, np.where(context < 0, -2, context * self._size + word))
        return np.where(pair < 0, self.cells.start[self._row[context]], self._cell[pair])

    def rows(self, contexts: Ids, tokens: Array) -> tuple[Int64s, Int64s]:
        """Each context's class of rows, and the class of its cell for each of its `tokens`, from the row's first."""
        found = self._find(contexts)
        return self._row[found], self._class_of(found[:, None], tokens) - self.cells.start[self._row[found], None]

    def listed(self) -> tuple[Pairs, Int64s, Int64s]:
        """The pairs that a model must list, their classes, and the class of each context's other cells."""
        return self.pairs, self._cell, self.cells.start[self._row[:-1]]


def dense_rows(contexts: Ids, size: int, stop: int) -> Int64s:
    """No context holds `</s>`, so its place stands for `<s>`, and a bigram table is V by V."""
    places = size ** np.arange(contexts.shape[1])
    rows: Int64s = np.where(contexts < size, contexts, stop) @ places
    return rows


class Dense:
    """Every cell of every row."""

    def __init__(self, pairs: Pairs, held: Pairs, vocabulary: Vocabulary, stop: int) -> None:
        self.pairs, self._vocabulary, self._stop, size = pairs, vocabulary, stop, len(vocabulary)
        self._places = size ** np.arange(pairs.contexts.shape[1])
        rows = size ** len(self._places)
        count, held_out = np.zeros((2, rows * size))
        for counts, part in ((count, pairs), (held_out, held)):
            counts[part.per_pair(dense_rows(part.contexts, size, stop)) * size + part.word] = part.counts
        start, shares = np.arange(rows + 1) * size, held_out / max(held_out.sum(), 1)
        self.cells = Cells(size, count.sum(), start, np.ones(rows), np.ones(rows * size), count, shares)

    def rows(self, contexts: Ids, tokens: Array) -> tuple[Int64s, Int64s]:
        return dense_rows(contexts, self.cells.size, self._stop), tokens

    def listed(self) -> tuple[Pairs, Int64s, None]:
        size, rows = len(self._vocabulary), np.arange(len(self.cells.copies))
        contexts = (rows[:, None] // self._places % size).astype(np.int32)
        marker = contexts == self._stop
        after = marker.cumsum(axis=1) > marker
        possible = (marker | ~after).all(axis=1)  # nothing comes before <s>
        contexts[marker], contexts[after] = self._vocabulary.start, self._vocabulary.padding
        contexts = contexts[possible]
        cell = (rows[possible, None] * size + np.arange(size)).ravel()
        return Pairs(contexts, np.full(len(contexts), size), cell % size, self.cells.count[cell]), cell, None
