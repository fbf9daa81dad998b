"""Draw from the nucleus: draw as usual, and refuse a token if the likelier ones already hold `top_p` of the mass.

After a context, the mass of the tokens likelier than some token is a sum over its rows. Each row adds its own entries,
and takes away what its tokens would have had by backing off. With a row's entries of both signs sorted together, its
part is one binary search. An entry is one number, which sorts by cost, then by token:

    cost: -log10 of its probability in whole units, so that sums are exact (37 bits); token (25); 1 to take away (1)
"""

import numpy as np

from gradgram.runtime.arrays import Float64s, Int64s
from gradgram.runtime.kernels import inline, kernel
from gradgram.table.cells import TOKEN_SHIFT, in_row, row_slots, value
from gradgram.table.draw import propose
from gradgram.table.lanes import DRAWN, FAILED, LENGTH, TOKEN, Job, Rules, banned, next_turn
from gradgram.table.ranked import LONG, Ranked, any_unranked, place

_UNIT, _COST_SHIFT = 1 << 24, 26  # units in a log10 of 1; bits below the cost
_NEVER = 1000 * _UNIT  # the cost of probability 0


@inline
def _cost(cell: int) -> int:
    return int(-value(cell) * _UNIT) if -30 < value(cell) < 30 else _NEVER


@inline
def _entry(cost: int, token: int, negative: int) -> int:
    return (min(cost, _NEVER) << _COST_SHIFT) | (token << 1) | negative


@inline
def _mass(entry: int, power: float) -> float:
    cost = entry >> _COST_SHIFT
    return (1 - 2 * (entry & 1)) * float(np.exp(-cost / _UNIT * power)) if cost < _NEVER else 0.0


@inline
def _cost_after(cells: Int64s, size: int, path: Int64s, token: int) -> int:
    cost = 0
    for level in range(len(path) - 1, -1, -1):
        cell = in_row(cells, path[level], token, size)
        if cell >= 0:
            return cost + _cost(cell)
        cost += _cost(cells[np.uint64(path[level])])
    return _NEVER


@inline
def _entries(cells: Int64s, size: int, path: Int64s, slot: int) -> tuple[int, int]:
    """The two entries of a slot in the row of the path's last context."""
    cell, token = cells[np.uint64(slot)], cells[np.uint64(slot)] >> TOKEN_SHIFT
    if not 0 <= token < size:
        return _entry(_NEVER, 0, 0), _entry(_NEVER, 0, 0)
    backed_off = _cost(cells[np.uint64(path[-1])]) + _cost_after(cells, size, path[:-1], token)
    return _entry(_cost(cell), token, 0), _entry(backed_off if len(path) > 1 else _NEVER, token, 1)


@kernel
def _list(cells: Int64s, size: int, path: Int64s, base: int, out: Int64s) -> None:
    for slot in range(len(out) // 2):
        out[2 * slot], out[2 * slot + 1] = _entries(cells, size, path, base + slot)


@kernel
def _accumulate(entries: Int64s, power: float, masses: Float64s) -> None:
    total = 0.0
    for at in range(len(entries)):
        masses[at] = total = total + _mass(entries[at], power)


def sorted_row(cells: Int64s, rules: Rules, path: Int64s) -> tuple[Int64s, Float64s]:
    base, slots = row_slots(cells, path[-1])
    entries, masses = np.empty(2 * slots, np.int64), np.empty(2 * slots)
    _list(cells, rules.size, path, base, entries)
    entries.sort()
    _accumulate(entries, rules.power, masses)
    return entries, masses


@inline
def _row_masses(cells: Int64s, rules: Rules, path: Int64s, ranked: Ranked, bound: int) -> tuple[float, float]:
    """Of the last row's entries: the mass of those that sort before `bound`, and of them all."""
    base, slots = row_slots(cells, path[-1])
    before = total = 0.0
    if slots <= LONG:
        for slot in range(base, base + slots):
            for entry in _entries(cells, rules.size, path, slot):
                mass = _mass(entry, rules.power)
                before, total = before + mass * (entry < bound), total + mass
        return before, total
    low = start = ranked.starts[place(base, len(path) - 1)]
    high = start + 2 * slots
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ranked.entries[middle] < bound else (low, middle)
    return ranked.masses[low - 1] if low > start else 0.0, ranked.masses[start + 2 * slots - 1]


@inline
def _in_nucleus(cells: Int64s, rules: Rules, path: Int64s, ranked: Ranked, lane: Int64s) -> bool:
    cost, refused = _cost_after(cells, rules.size, path, lane[TOKEN]), rules.special[: banned(rules, lane[DRAWN])]
    likelier, total, backoff = 0.0, 0.0, 0
    for length in range(len(path), 0, -1):
        before, mass = _row_masses(cells, rules, path[:length], ranked, _entry(cost - backoff, lane[TOKEN], 0))
        weight = _mass(_entry(backoff, 0, 0), rules.power)
        likelier, total = likelier + weight * before, total + weight * mass
        backoff = min(backoff + _cost(cells[np.uint64(path[length - 1])]), _NEVER)
    for at in range(len(refused)):
        entry = _entry(_cost_after(cells, rules.size, path, refused[at]), refused[at], 0)
        mass = _mass(entry, rules.power)
        likelier, total = likelier - mass * (entry < _entry(cost, lane[TOKEN], 0)), total - mass
    return likelier < rules.top_p * total


@kernel
def extend(cells: Int64s, rules: Rules, job: Job, ranked: Ranked, sums: Float64s, spare: Float64s) -> bool:
    """Draw until the caller is needed. Returns whether that is to sort rows."""
    while True:
        busy = next_turn(cells, rules, job)
        if not busy:
            return False
        if any_unranked(cells, job, busy, ranked):
            return True
        propose(cells, rules, job, busy, sums, spare)
        for index in range(busy):
            lane = job.lanes[index]
            if lane[TOKEN] >= 0 and not _in_nucleus(
                cells, rules, job.paths[index, : job.lanes[index, LENGTH]], ranked, lane
            ):
                lane[TOKEN], lane[FAILED] = -1, lane[FAILED] + 1
