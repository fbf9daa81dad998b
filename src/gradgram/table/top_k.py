"""Draw from the k likeliest tokens, which are found by merging the tops of a context's sorted rows."""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Float64s, Ids, Int64s
from gradgram.runtime.kernels import inline, kernel, scramble
from gradgram.table.cells import row_slots
from gradgram.table.lanes import DRAWN, FAILED, LENGTH, TOKEN, USED, Job, Rules, among, banned, next_turn
from gradgram.table.predict import likeliest
from gradgram.table.ranked import LONG, Ranked, any_unranked, place

MOST = 1000  # tokens; to keep a longer list sorted is no quicker than a pass over the vocabulary


class Shortlists(NamedTuple):
    """The choices after the contexts met lately. Text that is drawn this way keeps coming back to the same ones."""

    tags: Int64s  # which context each list is for
    tokens: Ids  # (lists, k)
    running: Float64s  # (lists, k): the sum of their weights so far, as a share of all
    best: Int64s  # this and the rest: scratch
    logs: Float64s
    starts: Int64s

    @classmethod
    def empty(cls, k: int, rules: Rules, order: int) -> "Shortlists":
        lists, room = min(1 << 16, (1 << 21) // k), k + len(rules.special) + 1
        scratch = np.empty(room, np.int64), np.empty(room), np.empty(order, np.int64)
        return cls(np.zeros(lists, np.int64), np.empty((lists, k), np.int32), np.empty((lists, k)), *scratch)


@inline
def _fill(cells: Int64s, rules: Rules, path: Int64s, refused: Ids, ranked: Ranked, lists: Shortlists, at: int) -> None:
    tokens, running, kept, total, top = lists.tokens[at], lists.running[at], 0, 0.0, 0.0
    for level in range(len(path)):
        base, slots = row_slots(cells, path[level])
        lists.starts[level] = ranked.starts[place(base, level)] if slots > LONG else -1
    for rank in range(likeliest(cells, rules.size, path, ranked.entries, lists.starts, lists.best, lists.logs)):
        if kept < len(tokens) and not among(refused, lists.best[rank]):
            top = top if kept else lists.logs[rank]
            total += np.exp((lists.logs[rank] - top) * rules.power)
            tokens[kept], running[kept], kept = lists.best[rank], total, kept + 1
    last = 0  # of the nucleus
    while last < kept - 1 and running[last] < rules.top_p * total:
        last += 1
    for rank in range(len(tokens)):
        running[rank] = running[rank] / running[last] if rank < last else 1.0
    if not total > 0:  # no token is possible
        tokens[0], running[0] = -1, 1.0


@kernel
def extend(cells: Int64s, rules: Rules, job: Job, ranked: Ranked, lists: Shortlists) -> bool:
    """Draw until the caller is needed. Returns whether that is to sort rows."""
    while True:
        busy = next_turn(cells, rules, job)
        if not busy:
            return False
        if any_unranked(cells, job, busy, ranked):
            return True
        for index in range(busy):
            lane, path = job.lanes[index], job.paths[index, : job.lanes[index, LENGTH]]
            tag = 4 * path[-1] + 2 * (len(path) > 1) + (lane[DRAWN] < rules.shortest)
            at, rank = (scramble(tag) * len(lists.tags)) >> 32, 0
            if lists.tags[at] != tag:
                _fill(cells, rules, path, rules.special[: banned(rules, lane[DRAWN])], ranked, lists, at)
                lists.tags[at] = tag
            while lists.running[at, rank] <= job.uniforms[job.progress[USED] + index]:
                rank += 1
            lane[TOKEN] = lists.tokens[at, rank]
            lane[FAILED] = rules.tries if lane[TOKEN] < 0 else 0
        job.progress[USED] += busy
