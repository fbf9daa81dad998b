"""Score a run of ids on a compact table, an order at a time.

The n-gram that ends at a position has two parents, which the pass before has found: its prefix, which ends one
position earlier and gives the row to search, and its suffix, which ends here and gives the key. So there is a search
only where both are listed. A search waits on memory, so a few hundred take each step together.
"""

from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.options.estimating import MAX_ORDER
from gradgram.runtime.arrays import Bytes, Float64s, Ids, Int64s
from gradgram.runtime.kernels import choose, inline, kernel, prefetch
from gradgram.table.compact.records import (
    BLOCK,
    BLOCK_BITS,
    COLUMNS,
    FIRST_KEY,
    KEY,
    ROW,
    CompactArrays,
    bit_of,
    block_at,
    fields_of,
    read_bits,
)

LANES = 256  # positions that are scored together
# The scratch array has these parts, at fixed places so that they share one register. Each has an item for each turn:
# a position that is still at work. It wants `_KEY` among the records from `_LOW` up to `_HIGH`, and has `_LEFT` blocks
# from `_BLOCK` on, or records from `_RECORD` on, still to search. `_WAITING` lists the turns that lack their block.
# `_BIT` is where `_RECORD` starts, and the widths are its block's.
_PARTS = 11
_POSITION, _KEY, _LOW, _HIGH, _LEFT, _BLOCK, _RECORD, _WAITING, _BIT, _WIDTH, _KEY_WIDTH = range(_PARTS)
_ROOM = LANES + MAX_ORDER + 8  # with the positions that lead up to the first, and a few to spare
_NOWHERE = _ROOM - 2  # a position that no id has, nor the next


class Walk(NamedTuple):
    """What the passes over the orders have found so far."""

    # For each position that is being scored:
    logs: Float64s
    orders: Bytes
    # For each length of context, from 1, that ends with the last id; zeros where it is not listed:
    lows: Int64s  # the range of records that is its row
    highs: Int64s
    backoffs: Float64s


@inline
def _get(scratch: Int64s, part: int, turn: int) -> int:
    return scratch[np.uint64(part * _ROOM + turn)]  # type: ignore[no-any-return]


@inline
def _set(scratch: Int64s, part: int, turn: int, value: int) -> None:
    scratch[np.uint64(part * _ROOM + turn)] = value


@inline
def _find_blocks(arrays: CompactArrays, turns: int, scratch: Int64s) -> None:
    """A binary search of the directory for the last block of each row whose first key is not past the wanted one."""
    waiting = 0
    for turn in range(turns):
        block = _get(scratch, _LOW, turn) >> BLOCK_BITS
        left = ((_get(scratch, _HIGH, turn) - 1) >> BLOCK_BITS) - block + 1
        prefetch(arrays.directory, COLUMNS * (block + (left >> 1)))
        _set(scratch, _BLOCK, turn, block)
        _set(scratch, _LEFT, waiting, left)
        _set(scratch, _WAITING, waiting, turn)
        waiting += left > 1  # here and below, a test moves an index on, since a processor could not guess it
    while waiting:
        searching, waiting = waiting, 0
        for index in range(searching):
            turn, left = _get(scratch, _WAITING, index), _get(scratch, _LEFT, index)
            block, half = _get(scratch, _BLOCK, turn), left >> 1
            first_key = arrays.directory[np.uint64(block + half), FIRST_KEY]
            block = choose(first_key <= _get(scratch, _KEY, turn), block + half, block)
            prefetch(arrays.directory, COLUMNS * (block + ((left - half) >> 1)))
            _set(scratch, _BLOCK, turn, block)
            _set(scratch, _LEFT, waiting, left - half)
            _set(scratch, _WAITING, waiting, turn)
            waiting += left - half > 1


@inline
def _find_records(arrays: CompactArrays, turns: int, scratch: Int64s) -> int:
    """Search each turn's block. Those that find their key stay, with their record and, as the next key, its place."""
    for turn in range(turns):
        number = _get(scratch, _BLOCK, turn)
        block, first = block_at(arrays, number), max(_get(scratch, _LOW, turn), number * BLOCK)
        left = min(_get(scratch, _HIGH, turn), (number + 1) * BLOCK) - first
        start, length = bit_of(block, first), (left + 1) * block.width  # the next record holds where a row ends
        prefetch(arrays.records, start >> 5)
        prefetch(arrays.records, (start + (length >> 1)) >> 5)
        prefetch(arrays.records, (start + length) >> 5)
        _set(scratch, _RECORD, turn, first)
        _set(scratch, _LEFT, turn, left)
        _set(scratch, _BIT, turn, start)
        _set(scratch, _WIDTH, turn, block.width)
        _set(scratch, _KEY_WIDTH, turn, block.widths[KEY])
    found = 0
    for turn in range(turns):
        record, left, key = _get(scratch, _RECORD, turn), _get(scratch, _LEFT, turn), _get(scratch, _KEY, turn)
        bit, width, key_width = _get(scratch, _BIT, turn), _get(scratch, _WIDTH, turn), _get(scratch, _KEY_WIDTH, turn)
        for _ in range(BLOCK_BITS):
            half = left >> 1
            onwards = read_bits(arrays.records, bit + half * width, key_width) <= key
            record, bit = choose(onwards, record + half, record), choose(onwards, bit + half * width, bit)
            left -= half
        _set(scratch, _POSITION, found, _get(scratch, _POSITION, turn))
        _set(scratch, _KEY, found, record - _get(scratch, _LOW, turn))
        _set(scratch, _RECORD, found, record)
        found += read_bits(arrays.records, bit, key_width) == key
    return found


@inline
def _decoded(arrays: CompactArrays, start: int, code: int) -> float:
    return np.float64(arrays.codebooks[min(np.uint64(start + code), np.uint64(len(arrays.codebooks) - 1))])


@inline
def _take_records(arrays: CompactArrays, order: int, turns: int, last: int, scratch: Int64s, walk: Walk) -> int:
    """Each n-gram found sets the score at its position, and adds its back-off weight to that at the next.

    It returns how many searches the next order needs: one for each n-gram that comes straight after another.
    """
    log_start, backoff_start = arrays.codebook_starts[order - 1]
    searches, before, backoff, low, high = 0, _NOWHERE, 0.0, 0, 0  # the last four are of the turn before
    for turn in range(turns):
        position, record = _get(scratch, _POSITION, turn), _get(scratch, _RECORD, turn)
        _, row, log_code, backoff_code = fields_of(arrays, record)
        walk.logs[np.uint64(position)], walk.orders[np.uint64(position)] = _decoded(arrays, log_start, log_code), order
        if order <= len(walk.backoffs):
            walk.logs[np.uint64(before + 1)] += backoff  # a turn late, since this n-gram may have just set that score
            _set(scratch, _POSITION, searches, position)
            _set(scratch, _KEY, searches, _get(scratch, _KEY, turn))
            _set(scratch, _LOW, searches, low)
            _set(scratch, _HIGH, searches, high)
            searches += (position == before + 1) & (low < high)
            before, backoff = position, _decoded(arrays, backoff_start, backoff_code)
            low, high = row, fields_of(arrays, record + 1)[ROW]
            if high >= BLOCK * len(arrays.directory):
                raise DamagedModelError
    walk.logs[np.uint64(before + 1)] += backoff
    if before == last and before != _NOWHERE:
        walk.lows[order - 1], walk.highs[order - 1], walk.backoffs[order - 1] = low, high, backoff
    return searches


@kernel
def _score(
    arrays: CompactArrays, size: int, ids: Ids, scratch: Int64s, walk: Walk, logs: Float64s, orders: Bytes
) -> None:
    for low in range(0, len(ids), LANES):
        start, high, turns = max(low - len(walk.backoffs), 0), min(low + LANES, len(ids)), 0
        for position in range(high - start):
            token = ids[np.uint64(start + position)]
            _set(scratch, _POSITION, turns, position)
            _set(scratch, _KEY, turns, token)
            _set(scratch, _RECORD, turns, token)
            turns += (token >= 0) & (token <= size)
        for order in range(1, len(walk.backoffs) + 2):
            turns = _take_records(arrays, order, turns, len(ids) - 1 - start, scratch, walk)
            if not turns:
                break
            _find_blocks(arrays, turns, scratch)
            turns = _find_records(arrays, turns, scratch)
        for position in range(low - start, high - start):
            at, found = np.uint64(start + position), np.uint64(position)
            logs[at] = walk.logs[found] if 0 <= ids[at] < size else -np.inf
            orders[at] = walk.orders[found] if 0 <= ids[at] < size else 0


def score(arrays: CompactArrays, size: int, ids: Ids, longest: int) -> tuple[Float64s, Bytes, Walk]:
    """The log10 probability of each id and the order that matched, and where the walk ended."""
    lows, highs = np.zeros((2, longest - 1), np.int64)
    walk = Walk(np.zeros(_ROOM), np.zeros(_ROOM, np.uint8), lows, highs, np.zeros(longest - 1))
    logs, orders = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    _score(arrays, size, ids, np.empty(_PARTS * _ROOM, np.int64), walk, logs, orders)
    return logs, orders, walk
