"""Draw tokens exactly from any back-off table, without a pass over the vocabulary.

Choose one of the context's rows by its mass times the back-off weights above it, and then a token from that row. If a
longer context lists that token too, it has had its chance there, so start again. Raising every number to a power gives
another back-off table, so a temperature costs nothing.
"""

from typing import Any

import numpy as np

from gradgram.runtime.kernels import Array, allocating_kernel, inline, prefetch
from gradgram.table.cells import SHORT, TOKEN_SHIFT, chain, in_row, tables, value

AT, DRAWN, FINISHED = range(3)  # a job's state: ids written, new tokens in this sample, samples finished


def empty_sums(cells: Array) -> Array:
    """Room for the running sums of long rows, at one temperature: a pair of numbers for every eight slots.

    A row's pairs start at an eighth of its own place in the cells, and are filled in when it is first met. The first
    holds its mass and how many tokens it lists. Each other holds the sum before its eight slots, and a guide: the
    pair from which to search for a point that is that far through the mass.
    """
    return np.zeros((len(cells) // 8 + 1, 2))


@inline
def _weight(cell: int, size: int, power: float) -> Any:
    return np.exp(value(cell) * power) if 0 <= cell >> TOKEN_SHIFT < size else 0.0


@inline
def _mass(cells: Array, size: int, node: int, power: float, sums: Array) -> tuple[float, int]:
    """A row's total weight, and how many tokens it lists."""
    _, _, base, slots = tables(cells, node)
    first, pairs = base >> 3, (slots >> 3) * (slots > SHORT)
    if pairs and sums[first, 1]:
        return sums[first, 0], int(sums[first, 1])
    mass, listed = 0.0, 0
    for slot in range(slots):
        if slot & 7 == 0 and slot >> 3 < pairs:
            sums[first + (slot >> 3), 0] = mass
        mass += _weight(cells[base + slot], size, power)
        listed += cells[base + slot] >> TOKEN_SHIFT < size
    pair = 0
    for part in range(1, pairs):
        while pair + 1 < pairs and sums[first + pair + 1, 0] < part / pairs * mass * (1 - 1e-12):
            pair += 1
        sums[first + part, 1] = pair
    if pairs:
        sums[first, 0], sums[first, 1] = mass, listed
    return mass, listed


@inline
def _pick(cells: Array, size: int, node: int, point: float, power: float, sums: Array) -> int:
    """The token at which a row's running sum passes a point, or -1."""
    _, _, base, slots = tables(cells, node)
    first, pairs, pair = base >> 3, slots >> 3, 0
    if pairs > 1 and 0 <= point < sums[first, 0]:
        part = min(int(point / sums[first, 0] * pairs), pairs - 1)
        pair = max(0, min(int(sums[first + part, 1]), pairs - 1)) if part > 0 else 0
        prefetch(cells, base + 8 * pair + 7)
        while pair + 1 < pairs and sums[first + pair + 1, 0] <= point:
            pair += 1
        point -= sums[first + pair, 0] if pair else 0.0
    for slot in range(base + 8 * pair, base + slots):
        point -= _weight(cells[slot], size, power)
        if point < 0:
            return cells[slot] >> TOKEN_SHIFT if cells[slot] >> TOKEN_SHIFT < size else -1
    return -1


@allocating_kernel
def extend(
    cells: Array,
    limits: tuple[int, int, int, int, int, int, int, int],
    power: float,
    sums: Array,
    rng: np.random.Generator,
    prompt: Array,
    given: int,
    state: Array,
    ids: Array,
) -> bool:
    """Write samples to `ids`, each as the prompt, its new tokens and `nothing`, until it is full or they are done.

    Returns True if it needs its caller to choose the next token, and to pass that back as `given`: that is when
    `tries` draws have failed. `power` is ln 10 over the temperature.
    """
    size, order, unknown, stop, shortest, longest, samples, tries = limits
    path, masses, weights = np.empty(order, np.int64), np.empty(order), np.empty(order)
    at, drawn, finished = state[AT], state[DRAWN], state[FINISHED]
    while finished < samples and at + len(prompt) + 2 < len(ids):
        if drawn < 0:
            for index in range(len(prompt)):
                ids[at + index] = prompt[index]
            at, drawn = at + len(prompt), 0
        token, given = given, -1
        if token < 0 and tries:
            depth, total = chain(cells, size, ids, at, path), 0.0
            for level in range(depth + 1):
                masses[level], listed = _mass(cells, size, path[level], power, sums)
                weights[level] = np.exp(value(cells[path[level]]) * power) if listed < size else 0.0
                total = masses[level] + weights[level] * total
            for _ in range(tries if 1e-200 < total < 1e200 else 0):
                point, level = rng.random() * total, depth
                while level and point >= masses[level]:
                    point, level = (point - masses[level]) / weights[level], level - 1
                token = _pick(cells, size, path[level], point, power, sums)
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
