"""Draw tokens exactly from any back-off table, without a pass over the vocabulary.

Choose one of the context's rows by its mass times the back-off weights above it, and then a token from that row. If a
longer context lists that token too, it has had its chance there, so start again. Raising every number to a power gives
another back-off table, so a temperature costs nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from gradgram.model.score import LN10
from gradgram.runtime.kernels import Array, allocating_kernel, inline
from gradgram.table.cells import SHORT, TOKEN_SHIFT, chain, in_row, tables, value
from gradgram.table.table import Table

_KEPT = 1 << 22  # slots of running sums, past which they are all forgotten
AT, DRAWN, FINISHED = range(3)  # a job's state: ids written, new tokens in this sample, samples finished


class Sums(NamedTuple):
    """Running sums of the long rows that have been met, at one temperature. One thread uses it at a time."""

    power: float  # ln 10 over the temperature
    places: Array  # by an eighth of a header's index, which no two long rows share: where its sums are, or 0
    sums: Array  # a row's mass and length; then for each slot the sum up to it, and where to start a search

    @classmethod
    def empty(cls, table: Table, temperature: float) -> "Sums":
        room = min(len(table.cells), _KEPT + table.order * (len(table.vocabulary) + 1026)) + 1
        sums = np.empty((room, 2))
        sums[0, 0] = 1  # how many are in use
        return cls(LN10 / (temperature or 1), np.zeros(len(table.cells) // 8 + 1, np.int32), sums)


@inline
def _weight(cell: int, size: int, power: float) -> Any:
    return np.exp(value(cell) * power) if 0 <= cell >> TOKEN_SHIFT < size else 0.0


@inline
def _mass(cells: Array, size: int, node: int, power: float, places: Array, sums: Array) -> tuple[float, int]:
    """A row's total weight, and how many tokens it lists."""
    _, _, base, slots = tables(cells, node)
    mass, listed, place = 0.0, 0, places[node >> 3] if slots > SHORT else 0
    if place:
        return sums[place, 0], int(sums[place, 1])
    place = int(sums[0, 0])
    keep = slots > SHORT and place + slots < len(sums)
    for slot in range(slots):
        mass += _weight(cells[base + slot], size, power)
        listed += cells[base + slot] >> TOKEN_SHIFT < size
        if keep:
            sums[place + 1 + slot, 0] = mass
    if keep:
        slot = 0
        for part in range(slots):
            while slot < slots - 1 and sums[place + 1 + slot, 0] <= part / slots * mass * (1 - 1e-12):
                slot += 1
            sums[place + 1 + part, 1] = slot
        sums[place, 0], sums[place, 1], places[node >> 3], sums[0, 0] = mass, listed, place, place + 1 + slots
    return mass, listed


@inline
def _pick(cells: Array, size: int, node: int, point: float, power: float, places: Array, sums: Array) -> int:
    """The token at which a row's running sum passes a point, or -1."""
    _, _, base, slots = tables(cells, node)
    slot, place = 0, places[node >> 3] if slots > SHORT else 0
    if place and 0 <= point < sums[place, 0] and place + slots < len(sums):
        slot = max(0, int(sums[place + 1 + min(int(point / sums[place, 0] * slots), slots - 1), 1]))
        while slot < slots and sums[place + 1 + slot, 0] <= point:
            slot += 1
    else:
        while slot < slots and (point := point - _weight(cells[base + slot], size, power)) >= 0:
            slot += 1
    token = cells[base + slot] >> TOKEN_SHIFT if slot < slots else -1
    return token if token < size else -1


@allocating_kernel
def extend(
    cells: Array,
    limits: tuple[int, int, int, int, int, int, int, int],
    cache: tuple[float, Array, Array],
    rng: np.random.Generator,
    prompt: Array,
    given: int,
    state: Array,
    ids: Array,
) -> bool:
    """Write samples to `ids`, each as the prompt, its new tokens and `nothing`, until it is full or they are done.

    Returns True if it needs its caller to choose the next token, and to pass that back as `given`: that is when
    `tries` draws have failed.
    """
    size, order, unknown, stop, shortest, longest, samples, tries = limits
    power, places, sums = cache
    path, masses, weights = np.empty(order, np.int64), np.empty(order), np.empty(order)
    at, drawn, finished = state[AT], state[DRAWN], state[FINISHED]
    while finished < samples and at + len(prompt) + 2 < len(ids):
        if drawn < 0:
            for index in range(len(prompt)):
                ids[at + index] = prompt[index]
            at, drawn = at + len(prompt), 0
        token, given = given, -1
        if token < 0 and tries:
            if sums[0, 0] > _KEPT:
                places.fill(0)
                sums[0, 0] = 1
            depth, total = chain(cells, size, ids, at, path), 0.0
            for level in range(depth + 1):
                masses[level], listed = _mass(cells, size, path[level], power, places, sums)
                weights[level] = np.exp(value(cells[path[level]]) * power) if listed < size else 0.0
                total = masses[level] + weights[level] * total
            for _ in range(tries if 1e-200 < total < 1e200 else 0):
                point, level = rng.random() * total, depth
                while level and point >= masses[level]:
                    point, level = (point - masses[level]) / weights[level], level - 1
                token = _pick(cells, size, path[level], point, power, places, sums)
                refused = token < 0 or token == unknown or (token == stop and drawn < shortest)
                for longer in range(level + 1, depth + 1):
                    refused = refused or in_row(cells, path[longer], token, size) >= 0
                if not refused:
                    break
                token = -1
        if token < 0:
            break
        ids[at] = token
        at, drawn = at + (token != stop), drawn + 1
        if token == stop or drawn == longest:
            ids[at] = size + 1
            at, drawn, finished = at + 1, -1, finished + 1
    state[AT], state[DRAWN], state[FINISHED] = at, drawn, finished
    return bool(finished < samples and at + len(prompt) + 2 < len(ids))
