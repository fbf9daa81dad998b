"""Score one sentence of words between spaces in a single call, since each call from Python costs a microsecond."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradgram.runtime.arrays import Bytes, Float64s, Int32s, Int64s
from gradgram.runtime.kernels import choose, kernel, load8, specialised
from gradgram.table.lookup import score_ids, scratch_for
from gradgram.table.table import Table
from gradgram.text.spans import CLOSE, OPEN
from gradgram.text.vocabulary import START, look_up

TAIL = b" " * 8  # after a sentence, since kernels read eight bytes at a time
_START = int.from_bytes(START.encode(), "little")


@kernel
def _total(
    vocabulary: tuple[Bytes, Int64s, Int64s],
    cells: Int64s,
    special: tuple[int, int, int],
    room: tuple[Int32s, Float64s, Bytes, Int64s],
    data: Any,
    bos: bool,
    eos: bool,
) -> float:
    (spans, logs, orders, scratch), (_, size, _) = room, special
    if len(data) > 2 * len(logs):
        return np.nan
    starts, ends, ids, count, start, in_word = spans[0], spans[1], spans[2], int(bos), 0, False
    starts[0] = ends[0] = OPEN
    for at in range(len(data) - len(TAIL) + 1):  # every turn writes both ends, which spares a branch for each word
        byte, start = data[np.uint64(at)], choose(in_word, start, at)
        space = (byte == 0x20) | ((byte >= 0x09) & (byte <= 0x0D))
        starts[np.uint64(count)], ends[np.uint64(count)] = start, at
        count, in_word = count + (in_word & space), not space
    starts[count] = ends[count] = CLOSE
    count += eos
    for word in range(count):
        if (ends[word] - starts[word] == len(START)) & ((load8(data, max(starts[word], 0)) & 0xFFFFFF) == _START):
            return -np.inf
    look_up((data, starts[:count], ends[:count]), vocabulary, special, scratch, ids)
    score_ids(cells, size, ids[:count], int(bos), 1, scratch, logs[: count - bos], orders)
    total = 0.0
    for word in range(count - bos):
        total += logs[word]
    return total


class SentenceScorer(threading.local):
    """Each thread has arrays of its own to work in: to make them in every call would take a tenth of its time."""

    # From a sentence that ends in TAIL, and whether it has each marker, to its log10 probability. A literal `<s>`
    # gives -inf, and a sentence too long for the arrays NaN.
    total: Callable[[bytes, bool, bool], float]

    def __init__(self, table: Table, unknown: int) -> None:
        vocabulary = table.vocabulary
        self._model = vocabulary.arrays, table.cells, (unknown, vocabulary.start, vocabulary.stop)
        self._scratch = scratch_for(table.order)
        self.make_room(1 << 12)

    def make_room(self, size: int) -> None:
        """For sentences of up to `size` bytes."""
        self.size = size
        room = np.empty((3, size), np.int32), np.empty(size), np.empty(size, np.uint8), self._scratch
        self.total = partial(specialised(_total, *self._model, room, TAIL, True, True), *self._model, room)
