"""Score one sentence of words between spaces in a single call, since each call from Python costs a microsecond."""

from collections.abc import Callable

import numpy as np

from gradgram.runtime.arrays import Bytes, Int64s
from gradgram.runtime.kernels import allocating_kernel, load8
from gradgram.table.lookup import BLOCK, PATH, score_ids
from gradgram.table.table import Table
from gradgram.text.spans import CLOSE, OPEN
from gradgram.text.vocabulary import START, look_up

_START = int.from_bytes(START.encode(), "little")
_TAIL = b" " * 8  # kernels read eight bytes at a time


@allocating_kernel
def _total(
    sentence: bytes,
    bos: bool,
    eos: bool,
    text: Bytes,
    offsets: Int64s,
    slots: Int64s,
    cells: Int64s,
    unknown: int,
    stop: int,
    order: int,
) -> float:
    data, size = np.frombuffer(sentence, np.uint8), len(offsets) - 1
    spans = np.empty((3, len(data) // 2), np.int32)
    starts, ends, ids, count, in_word = spans[0], spans[1], spans[2], int(bos), False
    starts[0] = ends[0] = OPEN
    for at in range(len(data) - len(_TAIL) + 1):  # every turn writes both ends, which spares a branch for each word
        space = (data[at] == 0x20) | ((data[at] >= 0x09) & (data[at] <= 0x0D))
        starts[count], ends[count] = starts[count] if in_word else at, at
        count += in_word & space
        in_word = not space
    starts[count] = ends[count] = CLOSE
    count += eos
    for word in range(count):
        if ends[word] - starts[word] == len(START) and (load8(data, starts[word]) & 0xFFFFFF) == _START:
            return -np.inf
    scratch = np.empty(PATH + order * BLOCK, np.int64)
    look_up((data, starts[:count], ends[:count]), (text, offsets, slots), (unknown, size, stop), scratch, ids)
    logs, total = np.empty(count - bos), 0.0
    score_ids(cells, size, ids[:count], int(bos), 1, scratch, logs, np.empty(len(logs), np.uint8))
    for log in logs:
        total += log
    return total


def scorer(table: Table, unknown: int) -> Callable[[str | bytes, bool, bool], float]:
    """A function from a sentence, and whether it has each marker, to its log10 probability. `<s>` within gives -inf."""
    (text, offsets, slots), cells, stop, order = (
        table.vocabulary.arrays,
        table.cells,
        table.vocabulary.stop,
        table.order,
    )

    def total(sentence: str | bytes, bos: bool, eos: bool) -> float:
        data = (sentence if isinstance(sentence, bytes) else sentence.encode()) + _TAIL
        return _total(data, bool(bos), bool(eos), text, offsets, slots, cells, unknown, stop, order)

    return total
