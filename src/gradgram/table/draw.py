"""Draw tokens exactly from any back-off table, without a pass over the vocabulary.

Choose one of the context's rows by its mass times the back-off weights above it, and then a token from that row. If a
longer context lists that token too, it has had its chance there, so start again. Raising every number to a power gives
another back-off table, so a temperature costs nothing. Many samples, each in a lane, take every step together, so
that they wait on memory together.
"""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import inline, kernel, prefetch
from gradgram.table.cells import home, in_row, tables
from gradgram.table.lookup import BLOCK, DEPTH, PATH, descend
from gradgram.table.sums import aim, guided, pick, raised, weigh

LANES = 48
# What a lane holds: its sample's number, the new tokens so far, the failed draws, and its next token or -1.
SAMPLE, DRAWN, FAILED, TOKEN, _LEVEL, _BASE, _SLOTS, _PAIR, LANE_FIELDS = range(9)
BUSY, STARTED, WRITTEN, USED = range(4)  # a job's progress: lanes, samples, tokens and random numbers


class Limits(NamedTuple):
    size: int  # of the vocabulary
    unknown: int
    stop: int
    shortest: int
    longest: int
    samples: int
    tries: int  # after this many failed draws, the caller chooses the token


@inline
def _choose_row(
    cells: Array, size: int, power: float, sums: Array, path: Array, share: float, spare: Array, lane: Array
) -> float:
    """Returns the point within the row that it chooses, or infinity if the weights are too extreme to trust."""
    total = 0.0
    for level in range(len(path)):
        _, _, base, slots = tables(cells, path[level])
        spare[level, 0], listed = weigh(cells, base, slots, size, power, sums)
        spare[level, 1] = raised(cells[np.uint64(base + slots)], power) if level and listed < size else 0.0
        total = spare[level, 0] + spare[level, 1] * total
    point, level = share * total, len(path) - 1
    while level and point >= spare[level, 0]:
        point, level = (point - spare[level, 0]) / spare[level, 1], level - 1
    _, _, lane[_BASE], lane[_SLOTS] = tables(cells, path[level])
    lane[_LEVEL], lane[_PAIR] = level, aim(lane[_BASE], lane[_SLOTS], point / spare[level, 0], sums)
    return point if 1e-20 < total < 1e20 else np.inf


@inline
def _propose(
    cells: Array, limits: Limits, power: float, sums: Array, paths: Array, points: Array, spare: Array, lanes: Array
) -> None:
    """One draw for each lane, from its uniform number in `points`. A draw that is refused leaves the token at -1."""
    size = limits.size
    for index in range(len(lanes)):
        for level in range(1, paths[DEPTH + index] + 1):
            prefetch(sums, 2 * (tables(cells, paths[PATH + level * BLOCK + index])[2] >> 3))
    for index in range(len(lanes)):
        path = paths[PATH + index :: BLOCK][: paths[DEPTH + index] + 1]
        points[index] = _choose_row(cells, size, power, sums, path, points[index], spare, lanes[index])
    for index in range(len(lanes)):
        lanes[index, _PAIR] = guided(cells, lanes[index, _BASE], lanes[index, _SLOTS], lanes[index, _PAIR], sums)
    for index in range(len(lanes)):
        lane = lanes[index]
        lane[TOKEN] = pick(cells, lane[_BASE], lane[_SLOTS], lane[_PAIR], points[index], size, power, sums)
        for level in range(lane[_LEVEL] + 1, paths[DEPTH + index] + 1):
            _, _, base, slots = tables(cells, paths[PATH + level * BLOCK + index])
            prefetch(cells, base + home(lane[TOKEN], slots, size))
    for index in range(len(lanes)):
        lane, token = lanes[index], lanes[index, TOKEN]
        refused = (token < 0) | (token == limits.unknown) | (token == limits.stop) & (lane[DRAWN] < limits.shortest)
        for level in range(lane[_LEVEL] + 1, paths[DEPTH + index] + 1):
            refused |= in_row(cells, paths[PATH + level * BLOCK + index], max(token, 0), size) >= 0
        lane[TOKEN], lane[FAILED] = token | -int(refused), (lane[FAILED] + 1) * refused


@inline
def _advance(limits: Limits, opening: Array, recent: Array, lanes: Array, progress: Array, out: Array) -> None:
    """Write down each lane's token. A lane whose sample ends takes the next sample, or the last busy lane's."""
    order = len(opening)
    for index in range(progress[BUSY] - 1, -1, -1):
        lane, token, at = lanes[index], lanes[index, TOKEN], index * order
        if token < 0:
            continue
        out[0, progress[WRITTEN]], out[1, progress[WRITTEN]] = lane[SAMPLE], token
        progress[WRITTEN] += token != limits.stop
        lane[DRAWN], lane[FAILED], lane[TOKEN] = lane[DRAWN] + 1, 0, -1
        if token != limits.stop and lane[DRAWN] < limits.longest:
            for offset in range(order - 1):
                recent[at + offset] = recent[at + offset + 1] if offset < order - 2 else token
        elif progress[STARTED] < limits.samples:
            lane[SAMPLE], lane[DRAWN] = progress[STARTED], 0
            progress[STARTED] += 1
            for offset in range(order):
                recent[at + offset] = opening[offset]
        else:
            progress[BUSY] = last = progress[BUSY] - 1
            for field in range(LANE_FIELDS):
                lane[field] = lanes[last, field]
            for offset in range(order):
                recent[at + offset] = recent[last * order + offset]


@kernel
def extend(
    cells: Array,
    limits: Limits,
    power: float,
    sums: Array,
    contexts: tuple[Array, Array],
    scratch: tuple[Array, Array],
    uniforms: Array,
    lanes: Array,
    progress: Array,
    out: Array,
) -> None:
    """Draw until the samples are done, `uniforms` or `out` run short, or a lane is out of tries.

    `power` is ln 10 over the temperature. `contexts` holds the one that samples open with, and each lane's: `order`
    ids, of which the last is spare. A column of `out` is a sample's number and a token.
    """
    (opening, recent), (paths, spare) = contexts, scratch
    while True:
        _advance(limits, opening, recent, lanes, progress, out)
        busy, used = progress[BUSY], progress[USED]
        for index in range(busy):
            if lanes[index, FAILED] >= limits.tries:
                return
        if not busy or used + busy > len(uniforms) or progress[WRITTEN] + 2 * busy > out.shape[1]:
            return
        descend(cells, limits.size, recent, len(opening) - 1, len(opening), busy, paths)
        _propose(cells, limits, power, sums, paths, uniforms[used : used + busy], spare, lanes[:busy])
        progress[USED] += busy
