"""The usual layout: hash tables of 64-bit cells, which are the quickest to score."""

from functools import cached_property
from typing import Any

import numpy as np

from gradgram.runtime.arrays import Bytes, Float32s, Float64s, Ids, Int64s
from gradgram.runtime.kernels import frozen
from gradgram.table import lookup, predict
from gradgram.table.cells import root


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

    def path(self, context: Ids) -> Int64s:
        """The listed contexts that end as this one does, from the root on."""
        path = np.empty(self.order, np.int64)
        return path[: lookup.find_path(self.cells, self.size, context, path) + 1]

    def remembered(self, context: Ids) -> int:
        return len(self.path(context)) - 1

    @cached_property
    def _unigrams(self) -> Float64s:
        return np.exp(predict.unigram_logs(self.cells, self.size))

    @cached_property
    def _unigram_logs(self) -> Float32s:
        return predict.unigram_logs(self.cells, self.size).astype(np.float32)

    @cached_property
    def _ranked(self) -> Int64s:
        return predict.sorted_row(self.cells, root(self.cells))

    def row(self, context: Ids) -> Float64s:
        return predict.rows(self.cells, self.order, context[None], self._unigrams, False)

    def log_rows(self, contexts: Ids) -> Float32s:
        return predict.rows(self.cells, self.order, contexts, self._unigram_logs, True).reshape(-1, self.size)

    def top(self, context: Ids, count: int) -> tuple[Int64s, Float64s]:
        return predict.top(self.cells, self.size, self.order, context, self._ranked, count)
