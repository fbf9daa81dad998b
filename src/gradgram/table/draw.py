"""Draw tokens exactly from any back-off table, without a pass over the vocabulary.

Choose one of the context's rows by its mass times the back-off weights above it, and then a token from that row. If a
longer context lists that token too, it has had its chance there, so start again. Raising every number to a power gives
another back-off table, so a temperature costs nothing.
"""

import numpy as np

from gradgram.runtime.arrays import Float64s, Int64s
from gradgram.runtime.kernels import inline, kernel, prefetch
from gradgram.table.cells import home, in_row, row_slots
from gradgram.table.lanes import (
    BASE,
    DRAWN,
    FAILED,
    LENGTH,
    LEVEL,
    PAIR,
    SLOTS,
    TOKEN,
    USED,
    Job,
    Rules,
    among,
    banned,
    next_turn,
)
from gradgram.table.sums import aim, guided, pick, raised, weigh


@inline
def _choose_row(
    cells: Int64s, rules: Rules, sums: Float64s, path: Int64s, share: float, spare: Float64s, lane: Int64s
) -> float:
    """Returns the point within the row that it chooses, or infinity if the weights are too extreme to trust."""
    masses, backoffs, total = spare[0], spare[1], 0.0
    for level in range(len(path)):
        base, slots = row_slots(cells, path[level])
        masses[level], listed = weigh(cells, base, slots, rules.size, rules.power, sums)
        backoffs[level] = raised(cells[np.uint64(path[level])], rules.power) if level and listed < rules.size else 0.0
        total = masses[level] + backoffs[level] * total
    point, level = share * total, len(path) - 1
    while level and point >= masses[level]:
        point, level = (point - masses[level]) / backoffs[level], level - 1
    lane[BASE], lane[SLOTS] = row_slots(cells, path[level])
    lane[LEVEL], lane[PAIR] = level, aim(lane[BASE], lane[SLOTS], point / masses[level], sums)
    return point if 1e-20 < total < 1e20 else np.inf


@inline
def propose(cells: Int64s, rules: Rules, job: Job, busy: int, sums: Float64s, spare: Float64s) -> None:
    """One draw for each busy lane. A draw that is refused leaves the token at -1.

    Each loop starts to fetch what the next one reads.
    """
    size, lanes, points = rules.size, job.lanes, job.uniforms[job.progress[USED] :]
    job.progress[USED] += busy
    for index in range(busy):
        path = job.paths[index, : job.lanes[index, LENGTH]]
        for level in range(len(path)):
            prefetch(sums, 2 * (row_slots(cells, path[level])[0] // 8))
    for index in range(busy):
        points[index] = _choose_row(
            cells, rules, sums, job.paths[index, : job.lanes[index, LENGTH]], points[index], spare, lanes[index]
        )
    for index in range(busy):
        lanes[index, PAIR] = guided(cells, lanes[index, BASE], lanes[index, SLOTS], lanes[index, PAIR], sums)
    for index in range(busy):
        lane, path = lanes[index], job.paths[index, : job.lanes[index, LENGTH]]
        lane[TOKEN] = pick(cells, lane[BASE], lane[SLOTS], lane[PAIR], points[index], size, rules.power, sums)
        for level in range(lane[LEVEL] + 1, len(path)):
            base, slots = row_slots(cells, path[level])
            prefetch(cells, base + home(lane[TOKEN], slots, size))
    for index in range(busy):
        lane, path, token = lanes[index], job.paths[index, : job.lanes[index, LENGTH]], lanes[index, TOKEN]
        refused = (token < 0) | among(rules.special[: banned(rules, lane[DRAWN])], token)
        for level in range(lane[LEVEL] + 1, len(path)):
            refused |= in_row(cells, path[level], max(token, 0), size) >= 0
        lane[TOKEN], lane[FAILED] = (-1, lane[FAILED] + 1) if refused else (token, lane[FAILED])


@kernel
def extend(cells: Int64s, rules: Rules, job: Job, sums: Float64s, spare: Float64s) -> None:
    """Draw until the caller is needed. `spare` has two rows of a number for each order."""
    while True:
        busy = next_turn(cells, rules, job)
        if not busy:
            return
        propose(cells, rules, job, busy, sums, spare)
