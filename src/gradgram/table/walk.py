"""List a table's n-grams, in batches of bounded size."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Float32s, Ids, Int64s
from gradgram.table.cells import EMPTY, PAYLOAD, TOKEN_SHIFT, root, slot_counts
from gradgram.table.table import Table

BATCH = 1 << 15  # slots


class Slots(NamedTuple):
    """Some runs of slots, each of them all or part of what one context owns."""

    ids: Ids  # each context, in reading order
    nodes: Int64s
    starts: Int64s
    sizes: Int64s

    def filled(self, table: Table) -> tuple[Ids, Int64s, Int64s]:
        """For each slot in use: its context's ids, its context's index in this batch, and its cell."""
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        cells = table.cells[(self.starts - self.sizes.cumsum() + self.sizes)[owner] + np.arange(len(owner))]
        used = np.flatnonzero(cells != EMPTY)
        owner, cells = owner[used], cells[used]
        if len(cells) and not 0 <= cells.min() <= cells.max() < (len(table.vocabulary) + 1) << TOKEN_SHIFT:
            raise DamagedModelError
        return self.ids.take(owner, axis=0), owner, cells

    def ngrams(self, table: Table) -> tuple[Ids, Float32s]:
        """The n-grams in these row slots: their ids in reading order, and their log10 probabilities."""
        ids, _, cells = self.filled(table)
        return _joined(ids, cells >> TOKEN_SHIFT, at_end=True), cells.astype(np.int32).view(np.float32)


def _joined(ids: Ids, tokens: Int64s, at_end: bool) -> Ids:
    return np.concatenate([ids, tokens[:, None]] if at_end else [tokens[:, None], ids], axis=1, dtype=np.int32)


def _slots(table: Table, depth: int, rows: bool) -> Iterator[Slots]:
    """The row slots, or the child slots, of every context of one length."""
    seen = 0
    for ids, nodes in contexts(table, depth):
        children, row = slot_counts(table.cells[nodes])
        starts, sizes = (nodes - row, row) if rows else (nodes - row - children, children)
        ends = sizes.cumsum()
        seen += int(sizes.sum())
        if (nodes < row + children).any() or seen > len(table.cells):  # contexts that share cells could multiply
            raise DamagedModelError
        for low, high in pairwise([*range(0, int(sizes.sum()), BATCH), int(sizes.sum())]):
            part = slice(ends.searchsorted(low, "right"), ends.searchsorted(high) + 1)
            begins = ends[part] - sizes[part]
            cut = np.maximum(begins, low)
            yield Slots(ids[part], nodes[part], starts[part] + cut - begins, np.minimum(ends[part], high) - cut)


def contexts(table: Table, depth: int) -> Iterator[tuple[Ids, Int64s]]:
    """Batches of the listed contexts of one length: their ids in reading order, and their headers' indices."""
    if depth == 0:
        yield np.empty((1, 0), np.int32), np.array([root(table.cells)])
        return
    for slots in _slots(table, depth - 1, rows=False):
        ids, owner, cells = slots.filled(table)
        nodes = slots.nodes[owner] - (cells & PAYLOAD)
        if (nodes < 0).any():
            raise DamagedModelError
        yield _joined(ids, cells >> TOKEN_SHIFT, at_end=False), nodes


def row_slots(table: Table, order: int) -> Iterator[Slots]:
    """The n-grams of one order, as batches that are cheap to make and that workers can read."""
    return _slots(table, order - 1, rows=True)


def ngrams(table: Table, order: int) -> Iterator[tuple[Ids, Float32s]]:
    """Batches of the listed n-grams of one order: their ids in reading order, and their log10 probabilities."""
    return (slots.ngrams(table) for slots in row_slots(table, order))
