"""Look up many n-grams at once. A lookup waits on memory, so a block of them takes each step together."""

from typing import Any

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Array, Bytes, Float32s, Float64s, Ids, Int64s
from gradgram.runtime.kernels import choose, inline, kernel, prefetch
from gradgram.table.cells import chain, find, follow, home, probe, reach, root, slot_counts, tables, value

BLOCK = 512
_NEVER = int(np.float32(-np.inf).view(np.uint32))  # a cell of probability 0
_AHEAD = 96  # turns between the start of a fetch and its use; 24 take a fifth longer where memory is slow
# Where each part of the scratch array starts. A block's positions are its lanes, and those still at work take turns.
# The first parts have an item for each turn. The last two have one for each lane: a path has one for each order too.
_PART = BLOCK + 8  # parts that are a multiple of 4 kB apart would compete in the cache
_LANE, _NODE, _TOKEN, _HEADER, _BASE, _SLOTS, _SLOT, _REACH, _CELL, DEPTH, PATH = range(0, 11 * _PART, _PART)


@inline
def _fetch(cells: Int64s, turn: int, scratch: Int64s) -> None:
    at = scratch[np.uint64(_BASE + turn)] + scratch[np.uint64(_SLOT + turn)]
    prefetch(cells, at)
    prefetch(cells, at + 7)


@inline
def _search(cells: Int64s, size: int, turns: Any, in_rows: np.bool_, scratch: Int64s) -> None:
    """Find each turn's token among its context's children, or in its row.

    Callers give NumPy's scalars, since this would be compiled again for each plain constant.
    """
    for turn in range(turns):
        scratch[_HEADER + turn] = cells[np.uint64(scratch[_NODE + turn])]
    signs = 0
    for turn in range(turns):  # the arithmetic has a loop to itself, which compiles to vector instructions
        children, row = slot_counts(scratch[_HEADER + turn])
        slots, base = row if in_rows else children, scratch[_NODE + turn] - row - (0 if in_rows else children)
        slot = home(scratch[_TOKEN + turn], slots, size)
        scratch[_BASE + turn], scratch[_SLOTS + turn] = base, slots
        scratch[_SLOT + turn], scratch[_REACH + turn] = slot, reach(slots, slot)
        signs |= base
    if signs < 0:
        raise DamagedModelError
    for turn in range(min(_AHEAD, turns)):
        _fetch(cells, turn, scratch)
    for turn in range(turns):  # to fetch while it works is quicker than to fetch them all first
        if turn + _AHEAD < turns:
            _fetch(cells, turn + _AHEAD, scratch)
        base, slots, slot = scratch[_BASE + turn], scratch[_SLOTS + turn], scratch[_SLOT + turn]
        scratch[_CELL + turn] = probe(cells, base, slots, slot, scratch[_REACH + turn], scratch[_TOKEN + turn])


@inline
def _before(ids: Ids, at: int, size: int) -> int:
    return ids[np.uint64(at - 1)] if at > 0 else size + 1


@inline
def descend(cells: Int64s, size: int, ids: Ids, first: int, stride: int, lanes: int, scratch: Int64s) -> None:
    """Find the listed contexts before each of `lanes` positions. The tests add up, rather than branch."""
    top, order = root(cells), (len(scratch) - PATH) // BLOCK
    base, slots, _, _ = tables(cells, top)
    for lane in range(lanes):
        scratch[PATH + lane], scratch[DEPTH + lane] = top, 0
    turns = 0
    for lane in range(lanes if order > 1 else 0):  # the root's children are in cache, and need no turns
        token = _before(ids, first + lane * stride, size)
        cell = find(cells, base, slots, token, size) if token <= size else -1
        scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_NODE + turns)] = lane, top
        scratch[np.uint64(_TOKEN + turns)], scratch[np.uint64(_CELL + turns)] = token, cell
        turns += cell >= 0
    for depth in range(1, order):
        found, turns = turns, 0
        for turn in range(found):
            lane, node = scratch[_LANE + turn], follow(scratch[_NODE + turn], scratch[_CELL + turn])
            prefetch(cells, node)
            scratch[np.uint64(PATH + depth * BLOCK + lane)], scratch[np.uint64(DEPTH + lane)] = node, depth
            token, older = scratch[_TOKEN + turn], _before(ids, first + lane * stride - depth, size)
            scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_NODE + turns)] = lane, node
            scratch[np.uint64(_TOKEN + turns)] = older
            turns += (token != size) & (older <= size)  # nothing comes before <s>, and no table holds a later id
        searched, turns = np.int64(turns if depth < order - 1 else 0), 0
        _search(cells, size, searched, np.False_, scratch)
        for turn in range(searched):
            cell = scratch[_CELL + turn]
            for part in (_LANE, _NODE, _TOKEN, _CELL):
                scratch[np.uint64(part + turns)] = scratch[np.uint64(part + turn)]
            turns += cell >= 0


@kernel
def score_ids(
    cells: Int64s, size: int, ids: Ids, first: int, stride: int, scratch: Int64s, logs: Float64s, orders: Bytes
) -> None:
    """The log10 probability of `ids[first::stride]`, and the order of the n-gram that gave it.

    A token's score is that of the longest listed n-gram, plus the back-off weights of all longer listed contexts.
    """
    _, _, base, slots = tables(cells, root(cells))
    for low in range(0, len(logs), BLOCK):
        lanes, start, turns = min(BLOCK, len(logs) - low), first + low * stride, 0
        descend(cells, size, ids, start, stride, lanes, scratch)
        for lane in range(lanes):  # from here on, a turn's lane also says how deep it is
            token, place = ids[np.uint64(start + lane * stride)], scratch[DEPTH + lane] * BLOCK + lane
            logs[np.uint64(low + lane)], orders[np.uint64(low + lane)] = 0.0, 1
            scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_TOKEN + turns)] = place, token
            scratch[np.uint64(_NODE + turns)] = scratch[np.uint64(PATH + place)]
            prefetch(cells, base + token)
            turns += (token < size) & (place >= BLOCK)
        while turns:
            searched, turns = np.int64(turns), 0
            _search(cells, size, searched, np.True_, scratch)
            for turn in range(searched):
                place, cell, header = scratch[_LANE + turn], scratch[_CELL + turn], scratch[_HEADER + turn]
                at, shorter = np.uint64(low + (place & (BLOCK - 1))), place - BLOCK
                logs[at] += value(choose(cell >= 0, cell, header))  # a miss backs off
                orders[at] = place // BLOCK + (cell >= 0)
                scratch[np.uint64(_LANE + turns)], scratch[np.uint64(_TOKEN + turns)] = shorter, scratch[_TOKEN + turn]
                scratch[np.uint64(_NODE + turns)] = scratch[np.uint64(PATH + shorter)]
                turns += (cell < 0) & (shorter >= BLOCK)
        for lane in range(lanes):  # what no longer context lists is a unigram, or outside the vocabulary
            token, at = ids[np.uint64(start + lane * stride)], np.uint64(low + lane)
            unigram = choose(orders[at] == 1, find(cells, base, slots, min(token, size), size), 0)
            logs[at] += value(choose(token < size, unigram, _NEVER))
            orders[at] *= token < size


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
