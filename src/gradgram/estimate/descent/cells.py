"""The table as descent sees it: one logit for each class of cells that move alike.

From a zero start, the cells of a row that have the same count stay equal under any element-wise optimiser, and rows
with the same histogram of counts move alike. So 10^8 cells of Penn Treebank are about 30,000 logits, and the run is
still exact. From a random start every class is a single cell.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gradgram.estimate.descent.pairs import Pairs
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import stable_order
from gradgram.text.vocabulary import Vocabulary
from gradgram.tree.levels import search


@dataclass(frozen=True, eq=False)
class Cells:
    size: int  # of the vocabulary
    pairs: float  # N, in the training text
    # One for each class of rows:
    start: Array  # where its classes of cells start, and where the last ones end
    copies: Array
    # One for each class of cells:
    width: Array  # how many of them one row has
    count: Array  # how often the training text has each of them
    held: Array  # the share of the held-out pairs that fall in the whole class

    def spread(self, values: Array) -> Array:
        """From a value for each class of rows to one for each class of cells."""
        return np.repeat(values, np.diff(self.start))

    @cached_property
    def totals(self) -> Array:
        """How often the training text has one row's context."""
        return np.add.reduceat(self.width * self.count, self.start[:-1])

    @cached_property
    def members(self) -> Array:
        """How many cells of the whole table each class has."""
        members: Array = self.width * self.spread(self.copies)
        return members

    def counted(self, k: float) -> Array:
        """The probabilities of the count table with `k` added to each cell. A row that was never seen is uniform."""
        added = self.spread(np.where(self.totals > 0, k, 1.0))
        probabilities: Array = (self.count + added) / (self.spread(self.totals) + added * self.size)
        return probabilities

    def losses(self, probabilities: Array) -> tuple[float, float]:
        """The training loss and the held-out loss of a table."""
        training, held_out = (
            float(shares[shares > 0] @ -np.log(np.maximum(probabilities[shares > 0], 1e-320)))
            for shares in (self.members * self.count / self.pairs, self.held)
        )
        return training + 0.0, held_out + 0.0

    def only(self, rows: Array) -> tuple[Self, Array]:
        """Some rows alone, and the indices of their cells. No row's steps depend on another's."""
        sizes = self.start[rows + 1] - self.start[rows]
        start = np.append(0, sizes.cumsum())
        at = np.repeat(self.start[rows] - start[:-1], sizes) + np.arange(start[-1])
        columns = self.width[at], self.count[at], self.held[at]
        return type(self)(self.size, self.pairs, start, np.ones(len(rows)), *columns), at


def _classes(keys: Array) -> tuple[Array, Array, Array]:
    """`np.unique` with the inverse and the counts, on a faster sort."""
    order = stable_order(keys)
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts, inverse = np.diff(firsts, append=len(keys)), np.empty(len(keys), np.int64)
    inverse[order] = np.repeat(np.arange(len(firsts)), counts)
    return keys[firsts], inverse, counts


def _mixed(values: Array) -> Array:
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
        self._size, self._first = size, np.append(0, pairs.sizes.cumsum())
        histograms = np.add.reduceat(_mixed(pairs.counts), self._first[:-1])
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
        self.cells.held[:] = np.bincount(self._cells_of(held), held.counts / held.counts.sum(), len(keys))

    def _find(self, contexts: Array) -> Array:
        """The index of each context among those of the training text, or -1."""
        keys = np.zeros(len(self.pairs.contexts) + len(contexts), np.int64)
        for column in np.concatenate([self.pairs.contexts, contexts]).T:
            keys = _classes(keys * (self._size + 3) + column)[1]
        seen = np.full(len(keys), -1)
        seen[keys[: len(self.pairs.contexts)]] = np.arange(len(self.pairs.contexts))
        return seen[keys[len(self.pairs.contexts) :]]

    def _cells_of(self, other: Pairs) -> Array:
        context = other.per_pair(self._find(other.contexts))
        ours = self.pairs.per_pair(np.arange(len(self.pairs.sizes)) * self._size) + self.pairs.word
        pair = search(ours, np.where(context < 0, -2, context * self._size + other.word))
        return np.where(pair < 0, self.cells.start[self._row[context]], self._cell[pair])

    def rows(self, contexts: Array) -> tuple[Array, Array]:
        """Each context's class of rows, and the class of each of its cells, counted from the row's first."""
        found = self._find(contexts)
        columns = np.zeros((len(contexts), self._size), np.int32)
        for index, context in enumerate(found.tolist()):
            if context >= 0:
                span = slice(self._first[context], self._first[context + 1])
                columns[index, self.pairs.word[span]] = self._cell[span] - self.cells.start[self._row[context]]
        return self._row[found], columns

    def listed(self) -> tuple[Pairs, Array, Array]:
        """The pairs that a model must list, their classes, and the class of each context's other cells."""
        return self.pairs, self._cell, self.cells.start[self._row[:-1]]


class Dense:
    """Every cell of every row. No context holds `</s>`, so its place stands for `<s>`, and a bigram table is V by V."""

    def __init__(self, pairs: Pairs, held: Pairs, vocabulary: Vocabulary) -> None:
        self.pairs, self._vocabulary, size = pairs, vocabulary, len(vocabulary)
        self._places = size ** np.arange(pairs.contexts.shape[1])
        rows = size ** len(self._places)
        count, held_out = (
            np.bincount(part.per_pair(self._row(part.contexts)) * size + part.word, part.counts, rows * size).astype(
                float
            )
            for part in (pairs, held)
        )
        start, shares = np.arange(rows + 1) * size, held_out / max(held_out.sum(), 1)
        self.cells = Cells(size, count.sum(), start, np.ones(rows), np.ones(rows * size), count, shares)

    def _row(self, contexts: Array) -> Array:
        rows: Array = np.where(contexts < len(self._vocabulary), contexts, self._vocabulary.stop) @ self._places
        return rows

    def rows(self, contexts: Array) -> tuple[Array, Array]:
        return self._row(contexts), np.tile(np.arange(len(self._vocabulary)), (len(contexts), 1))

    def listed(self) -> tuple[Pairs, Array, None]:
        size, rows = len(self._vocabulary), np.arange(len(self.cells.copies))
        contexts = (rows[:, None] // self._places % size).astype(np.int32)
        marker = contexts == self._vocabulary.stop
        after = marker.cumsum(axis=1) > marker
        possible = (marker | ~after).all(axis=1)  # nothing comes before <s>
        contexts = np.where(after, self._vocabulary.padding, np.where(marker, self._vocabulary.start, contexts))[
            possible
        ]
        cell = (rows[possible, None] * size + np.arange(size)).ravel()
        return Pairs(contexts, np.full(len(contexts), size), cell % size, self.cells.count[cell]), cell, None
