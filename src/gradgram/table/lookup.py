"""Look up many n-grams at once. A lookup waits on memory, so a block of them takes each step together."""

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Array, Bytes, Float32s, Float64s, Ids, Int64s
from gradgram.runtime.kernels import inline, kernel, prefetch
from gradgram.table.cells import chain, find, follow, home, root, slot_counts, value

BLOCK = 256
# Where each part of the scratch array starts. A block's positions are its lanes, and those still at work take turns.
# The first parts have an item for each turn. The last two have one for each lane: a path has one for each order too.
_LANE, _NODE, _TOKEN, _HEADER, _BASE, _SLOTS, _SLOT, _CELL, DEPTH, PATH = range(0, 10 * BLOCK, BLOCK)


@inline
def _search(cells: Int64s, size: int, turns: int, in_rows: bool, scratch: Int64s) -> None:
    """Find each turn's token among its context's children, or in its row."""
    for turn in range(turns):
        scratch[_HEADER + turn] = cells[np.uint64(scratch[_NODE + turn])]
    lowest = 0
    for turn in range(turns):  # the arithmetic has a loop to itself, which compiles to vector instructions
        (children, row), token = slot_counts(scratch[_HEADER + turn]), scratch[_TOKEN + turn]
        base = scratch[_NODE + turn] - row
        lowest = min(lowest, base - children)
        slots = (row if in_rows else children) if token <= size else 0  # no table holds an id past that of <s>
        scratch[_BASE + turn], scratch[_SLOTS + turn] = base if in_rows else base - children, slots
        scratch[_SLOT + turn] = home(token, slots, size)
    if lowest < 0:
        raise DamagedModelError
    for turn in range(turns):
        prefetch(cells, scratch[_BASE + turn] + scratch[_SLOT + turn])
        prefetch(cells, scratch[_BASE + turn] + scratch[_SLOT + turn] + 7)
    for turn in range(turns):
        base, slots, slot = scratch[_BASE + turn], scratch[_SLOTS + turn], scratch[_SLOT + turn]
        scratch[_CELL + turn] = find(cells, base, slots, slot, scratch[_TOKEN + turn])


@inline
def _before(ids: Ids, at: int, size: int) -> int:
    return ids[np.uint64(at - 1)] if at > 0 else size + 1


@inline
def descend(cells: Int64s, size: int, ids: Ids, first: int, stride: int, lanes: int, scratch: Int64s) -> None:
    """Find the listed contexts before each of `lanes` positions. The tests add up, rather than branch."""
    turns = lanes
    for lane in range(lanes):
        scratch[PATH + lane], scratch[_NODE + lane], scratch[DEPTH + lane] = root(cells), root(cells), 0
        scratch[_LANE + lane], scratch[_TOKEN + lane] = lane, _before(ids, first + lane * stride, size)
    for depth in range(1, (len(scratch) - PATH) // BLOCK):
        _search(cells, size, turns, False, scratch)
        searched, turns = turns, 0
        for turn in range(searched):
            lane, cell, goes_on = scratch[_LANE + turn], scratch[_CELL + turn], scratch[_TOKEN + turn] != size
            node = follow(scratch[_NODE + turn] + (cell < 0), max(cell, 1))  # a miss stays where it is
            prefetch(cells, node)
            scratch[np.uint64(PATH + depth * BLOCK + lane)], scratch[np.uint64(DEPTH + lane)] = node, depth - (cell < 0)
            scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_NODE + turns)] = lane, node
            scratch[np.uint64(_TOKEN + turns)] = _before(ids, first + lane * stride - depth, size)
            turns += (cell >= 0) & goes_on  # nothing comes before <s>


@kernel
def score_ids(
    cells: Int64s, size: int, ids: Ids, first: int, stride: int, scratch: Int64s, logs: Float64s, orders: Bytes
) -> None:
    """The log10 probability of `ids[first::stride]`, and the order of the n-gram that gave it.

    A token's score is that of the longest listed n-gram, plus the back-off weights of all longer listed contexts.
    """
    for low in range(0, len(logs), BLOCK):
        lanes, start, turns = min(BLOCK, len(logs) - low), first + low * stride, 0
        descend(cells, size, ids, start, stride, lanes, scratch)
        for lane in range(lanes):  # from here on, a turn's lane also says how deep it is
            token, place = ids[np.uint64(start + lane * stride)], scratch[DEPTH + lane] * BLOCK + lane
            logs[np.uint64(low + lane)], orders[np.uint64(low + lane)] = 0.0 if token < size else -np.inf, 0
            scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_TOKEN + turns)] = place, token
            scratch[np.uint64(_NODE + turns)] = scratch[np.uint64(PATH + place)]
            turns += token < size
        while turns:
            _search(cells, size, turns, True, scratch)
            searched, turns = turns, 0
            for turn in range(searched):
                place, cell, header = scratch[_LANE + turn], scratch[_CELL + turn], scratch[_HEADER + turn]
                at, shorter = np.uint64(low + (place & (BLOCK - 1))), place - BLOCK
                logs[at] += value(cell if cell >= 0 else header)  # a miss backs off
                orders[at] = place // BLOCK + 1
                scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_TOKEN + turns)] = shorter, scratch[_TOKEN + turn]
                scratch[np.uint64(_NODE + turns)] = scratch[np.uint64(PATH + shorter)]
                turns += (cell < 0) & (shorter >= 0)


@kernel
def _backoffs(cells: Int64s, size: int, ids: Ids, length: int, scratch: Int64s, logs: Float32s) -> None:
    for low in range(0, len(logs), BLOCK):
        lanes = min(BLOCK, len(logs) - low)
        descend(cells, size, ids, low * (length + 1) + length, length + 1, lanes, scratch)
        for lane in range(lanes):
            listed = scratch[DEPTH + lane] == length
            logs[low + lane] = value(cells[scratch[PATH + length * BLOCK + lane]]) if listed else 0


@kernel
def find_path(cells: Int64s, size: int, context: Ids, path: Int64s) -> int:
    return chain(cells, size, context, len(context), path)


def scratch_for(order: int) -> Int64s:
    return np.empty(PATH + order * BLOCK, np.int64)


def backoffs(cells: Int64s, size: int, contexts: Array) -> Float32s:
    count, length = contexts.shape
    ids, logs = np.zeros((count, length + 1), np.int32), np.empty(count, np.float32)
    ids[:, :length] = contexts
    _backoffs(cells, size, ids.ravel(), length, scratch_for(length + 1), logs)
    return logs
