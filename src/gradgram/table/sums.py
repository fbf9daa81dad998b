"""Weigh one row of a table, and find the token at a point of its running sum.

A long row keeps a pair of numbers for every eight slots, at an eighth of its own place in the cells, and fills them
in when it is first met. The first pair is its mass and how many tokens it lists. Each other is the sum before its
eight slots, and a guide: the pair from which to search for a point that is that far through the mass.
"""

from typing import Any

import numpy as np

from gradgram.runtime.arrays import Float64s, Int64s
from gradgram.runtime.kernels import inline, prefetch
from gradgram.table.cells import SHORT, TOKEN_SHIFT, value

_MASS, _INDEX = range(2)  # of a pair


def empty_sums(cells: Int64s) -> Float64s:
    """Room for those pairs, at one temperature. One thread uses it at a time."""
    return np.zeros((len(cells) // 8 + 1, 2))


@inline
def raised(cell: int, power: float) -> Any:
    """A cell's number to a power, which is given times ln 10. It is as exact as the float32 that it comes from."""
    return np.float64(np.exp(np.float32(value(cell) * power)))


@inline
def _weight(cell: int, size: int, power: float) -> Any:
    used = (cell >> TOKEN_SHIFT) < size
    return raised(cell if used else 0, power) * used  # an empty slot holds NaN


@inline
def weigh(cells: Int64s, base: int, slots: int, size: int, power: float, sums: Float64s) -> tuple[float, int]:
    """A row's total weight, and how many tokens it lists."""
    first, pairs = base >> 3, (slots >> 3) * (slots > SHORT)
    if pairs and sums[first, _INDEX]:
        return sums[first, _MASS], int(sums[first, _INDEX])
    mass, listed = 0.0, 0
    for slot in range(slots):
        if (slot >> 3) < pairs and (slot & 7) == 0:
            sums[first + (slot >> 3), _MASS] = mass
        mass += _weight(cells[np.uint64(base + slot)], size, power)
        listed += (cells[np.uint64(base + slot)] >> TOKEN_SHIFT) < size
    pair = 0
    for part in range(1, pairs):
        while pair + 1 < pairs and sums[first + pair + 1, _MASS] < part / pairs * mass * (1 - 1e-12):
            pair += 1
        sums[first + part, _INDEX] = pair
    if pairs:
        sums[first, _MASS], sums[first, _INDEX] = mass, listed
    return mass, listed


@inline
def aim(base: int, slots: int, share: float, sums: Float64s) -> int:
    """The pair whose guide serves a point this far through the mass."""
    part = max(min(int(share * (slots >> 3)), (slots >> 3) - 1), 0) if 0 <= share < 1 else 0
    prefetch(sums, 2 * ((base >> 3) + part))
    return part


@inline
def guided(cells: Int64s, base: int, slots: int, part: int, sums: Float64s) -> int:
    pair = max(0, min(int(sums[np.uint64((base >> 3) + part), _INDEX]), (slots >> 3) - 1)) * (part > 0)
    prefetch(sums, 2 * ((base >> 3) + pair + 1))
    prefetch(cells, base + 8 * pair)
    prefetch(cells, base + 8 * pair + 8)
    return pair


@inline
def pick(cells: Int64s, base: int, slots: int, pair: int, point: float, size: int, power: float, sums: Float64s) -> int:
    """The token at which the running sum passes a point, searching from a pair on; or -1."""
    while pair + 1 < (slots >> 3) and sums[np.uint64((base >> 3) + pair + 1), _MASS] <= point:
        pair += 1
    point -= sums[np.uint64((base >> 3) + pair), _MASS] if pair else 0.0
    for slot in range(base + 8 * pair, base + slots):
        cell = cells[np.uint64(slot)]
        point -= _weight(cell, size, power)
        if point < 0:
            return cell >> TOKEN_SHIFT if (cell >> TOKEN_SHIFT) < size else -1
    return -1
