"""Stable argsorts of whole numbers, on NumPy's fastest sort."""

import numpy as np

from gradgram.runtime.arrays import Array, Ids, Int64s
from gradgram.runtime.kernels import kernel


def stable_order(keys: Array) -> Int64s:
    """A stable argsort of whole numbers from 0 up. Sorting keys with their indices packed in is far faster."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


@kernel
def _keys(rows: Ids, order: Int64s, first: int, stop: int, bits: int, keys: Int64s) -> None:
    """For each row in turn: some of its columns, of so many bits each, as one number."""
    for turn in range(len(order)):
        row, key = np.uint64(order[turn]), 0
        for column in range(first, stop):
            key = (key << bits) | rows[row, np.uint64(column)]
        keys[turn] = key


def row_order(rows: Ids, columns: range, largest: int) -> Int64s:
    """A stable argsort of rows by some columns, of which the first counts most. One key holds as many as fit."""
    order, keys, bits = np.arange(len(rows)), np.empty(len(rows), np.int64), largest.bit_length()
    together = max((63 - len(rows).bit_length()) // bits, 1)
    for stop in range(columns.stop, columns.start, -together):
        _keys(rows, order, max(stop - together, columns.start), stop, bits, keys)
        order = order.take(stable_order(keys))
    return order
