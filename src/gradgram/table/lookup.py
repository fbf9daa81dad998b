"""Look up many n-grams at once. A lookup waits on memory, so a block of them takes each step together."""

import numpy as np

from gradgram.runtime.kernels import Array, inline, kernel, prefetch
from gradgram.table.cells import find, follow, home, root, tables, value
from gradgram.table.table import Table

BLOCK = 128
_ACTIVE, DEPTH, _BASE, _SLOTS, _SLOT, PATH = range(6)  # rows of the scratch array; a path takes one for each order


@inline
def _aim(cells: Array, base: int, slots: int, token: int, size: int, scratch: Array, lane: int) -> None:
    slot = home(token, slots, size)
    scratch[_BASE, lane], scratch[_SLOTS, lane], scratch[_SLOT, lane] = base, slots, slot
    prefetch(cells, base + slot)
    prefetch(cells, base + slot + 7)


@inline
def descend(cells: Array, size: int, ids: Array, first: int, stride: int, lanes: int, scratch: Array) -> None:
    """Find the listed contexts before each of `lanes` positions. The tests add up, rather than branch."""
    active = 0
    for index in range(lanes):
        lane = np.uint64(index)
        at = first + index * stride
        scratch[PATH, lane], scratch[DEPTH, lane], scratch[_ACTIVE, np.uint64(active)] = root(cells), 0, index
        active += (at > 0) & (ids[np.uint64(max(at - 1, 0))] <= size) & (ids[np.uint64(at)] != size)
    for depth in range(1, len(scratch) - PATH):
        for turn in range(active):
            lane = np.uint64(scratch[_ACTIVE, turn])
            base, slots, _, _ = tables(cells, scratch[PATH + depth - 1, lane])
            _aim(cells, base, slots, ids[np.uint64(first + np.int64(lane) * stride - depth)], size, scratch, turn)
        going_on = 0
        for turn in range(active):
            index = scratch[_ACTIVE, turn]
            lane, at = np.uint64(index), first + index * stride - depth
            token = ids[np.uint64(at)]
            cell = find(cells, scratch[_BASE, turn], scratch[_SLOTS, turn], scratch[_SLOT, turn], token)
            node = follow(scratch[PATH + depth - 1, lane] + (cell < 0), max(cell, 1))  # a miss stays where it is
            prefetch(cells, node)
            prefetch(cells, node - 7)
            scratch[PATH + depth, lane], scratch[_ACTIVE, np.uint64(going_on)] = node, index
            scratch[DEPTH, lane] += cell >= 0
            going_on += (cell >= 0) & (token != size) & (at > 0) & (ids[np.uint64(max(at - 1, 0))] <= size)
        active = going_on


@kernel
def score_ids(
    cells: Array, size: int, ids: Array, first: int, stride: int, scratch: Array, logs: Array, orders: Array
) -> None:
    """The log10 probability of `ids[first::stride]`, and the order of the n-gram that gave it.

    A token's score is that of the longest listed n-gram, plus the back-off weights of all longer listed contexts.
    """
    for low in range(0, len(logs), BLOCK):
        lanes, start = min(BLOCK, len(logs) - low), first + low * stride
        descend(cells, size, ids, start, stride, lanes, scratch)
        active = 0
        for index in range(lanes):
            listed = ids[np.uint64(start + index * stride)] < size
            logs[np.uint64(low + index)], orders[np.uint64(low + index)] = 0.0 if listed else -np.inf, 0
            scratch[_ACTIVE, np.uint64(active)] = index
            active += listed
        while active:
            for turn in range(active):
                index = scratch[_ACTIVE, turn]
                lane = np.uint64(index)
                _, _, base, slots = tables(cells, scratch[np.uint64(PATH + scratch[DEPTH, lane]), lane])
                _aim(cells, base, slots, ids[np.uint64(start + index * stride)], size, scratch, turn)
            going_on = 0
            for turn in range(active):
                index = scratch[_ACTIVE, turn]
                lane, at, token = np.uint64(index), np.uint64(low + index), ids[np.uint64(start + index * stride)]
                base, slots, depth = scratch[_BASE, turn], scratch[_SLOTS, turn], scratch[DEPTH, lane]
                cell = find(cells, base, slots, scratch[_SLOT, turn], token)
                header = cells[np.uint64(base + slots)]
                logs[at] += value(header if cell < 0 else cell)
                orders[at], scratch[DEPTH, lane], scratch[_ACTIVE, np.uint64(going_on)] = depth + 1, depth - 1, index
                going_on += (cell < 0) & (depth > 0)
            active = going_on


@kernel
def _backoffs(cells: Array, size: int, ids: Array, length: int, scratch: Array, logs: Array) -> None:
    for low in range(0, len(logs), BLOCK):
        lanes = min(BLOCK, len(logs) - low)
        descend(cells, size, ids, low * (length + 1) + length, length + 1, lanes, scratch)
        for lane in range(lanes):
            logs[low + lane] = value(cells[scratch[PATH + length, lane]]) if scratch[DEPTH, lane] == length else 0


def scratch_for(order: int) -> Array:
    return np.empty((PATH + order, BLOCK), np.int64)


def log_probabilities(table: Table, ids: Array, first: int = 0) -> tuple[Array, Array]:
    """For each id from `first` on: its log10 probability after those before it, and the order that matched."""
    logs, orders = np.empty(max(len(ids) - first, 0)), np.empty(max(len(ids) - first, 0), np.uint8)
    score_ids(table.cells, len(table.vocabulary), ids, first, 1, scratch_for(table.order), logs, orders)
    return logs, orders


def score_ngrams(table: Table, ngrams: Array) -> tuple[Array, Array]:
    """The same for the last id of each row of `ngrams`, after the others in that row."""
    count, length = ngrams.shape
    logs, orders, ids = np.empty(count), np.empty(count, np.uint8), np.array(ngrams, np.int32).ravel()
    scratch = scratch_for(min(length, table.order))
    score_ids(table.cells, len(table.vocabulary), ids, length - 1, length, scratch, logs, orders)
    return logs, orders


def backoffs(table: Table, contexts: Array) -> Array:
    """The log10 back-off weight of each row of `contexts`, which are in reading order; 0 for one that is not listed."""
    count, length = contexts.shape
    ids, logs = np.zeros((count, length + 1), np.int32), np.empty(count, np.float32)
    ids[:, :length] = contexts
    _backoffs(table.cells, len(table.vocabulary), ids.ravel(), length, scratch_for(length + 1), logs)
    return logs
