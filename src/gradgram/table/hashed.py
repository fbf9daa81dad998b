"""The usual layout: hash tables of 64-bit cells, which are the quickest to score."""

from functools import cached_property
from typing import Any

import numpy as np

from gradgram.runtime.arrays import Bytes, Float64s, Ids, Int64s
from gradgram.runtime.kernels import frozen
from gradgram.table import lookup, predict


class Hashed:
    """A `Layout` of the cells that `cells.py` describes. `size` is that of the vocabulary."""

    def __init__(self, cells: Int64s, size: int, order: int) -> None:
        self.cells, self.nbytes, self.size, self.order = frozen(cells), cells.nbytes, size, order

    def __reduce__(self) -> tuple[Any, ...]:
        return Hashed, (self.cells, self.size, self.order)

    def score(self, ids: Ids, first: int, stride: int, longest: int) -> tuple[Float64s, Bytes]:
        count = len(range(first, len(ids), stride))
        logs, orders = np.empty(count), np.empty(count, np.uint8)
        lookup.score_ids(self.cells, self.size, ids, first, stride, lookup.scratch_for(longest), logs, orders)
        return logs, orders

    @cached_property
    def _unigrams(self) -> Float64s:
        return predict.unigrams(self.cells, self.size)

    @cached_property
    def _ranked(self) -> Int64s:
        return predict.ranked(self.cells, self.size)

    def row(self, context: Ids) -> Float64s:
        return predict.row(self.cells, self.order, context, self._unigrams)

    def top(self, context: Ids, count: int) -> tuple[Int64s, Float64s]:
        return predict.top(self.cells, self.size, self.order, context, self._ranked, count)
