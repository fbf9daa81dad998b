"""Keep many samples going at once, each in a lane, so that they wait on memory together."""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Float64s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import inline
from gradgram.table.cells import row_slots, value
from gradgram.table.lookup import BLOCK, DEPTH, PATH, descend

LANES = 48
# What a lane holds: its sample's number, the new tokens so far, the failed draws, and its next token or -1. Then the
# length of its path, and where a draw has got to: a level, that level's row, and a pair of that row's sums.
SAMPLE, DRAWN, FAILED, TOKEN, LENGTH, LEVEL, BASE, SLOTS, PAIR, LANE_FIELDS = range(10)
BUSY, STARTED, WRITTEN, USED = range(4)  # a job's progress: lanes, samples, tokens and random numbers


class Rules(NamedTuple):
    size: int  # of the vocabulary
    stop: int  # the id of </s>, which is not written down
    special: Ids  # the tokens that are never drawn, and then those that end a sample
    never: int  # how many are of the first kind
    shortest: int
    longest: int
    seen_only: int  # this many of a sample's first tokens come from the longest listed context alone
    power: float  # ln 10 over the temperature
    top_p: float
    tries: int  # after this many failed draws, the caller chooses the token


class Job(NamedTuple):
    samples: int
    opening: Ids  # the context that a sample starts with: `order` ids, of which the last is spare
    recent: Ids  # the same for each lane, as it is now
    lanes: Int64s
    paths: Int64s  # for each lane: the contexts that it draws from, shortest first
    scratch: Int64s  # `descend`'s
    progress: Int64s
    uniforms: Float64s
    owners: Int32s  # of each token that has been drawn: its sample's number
    tokens: Ids


@inline
def banned(rules: Rules, drawn: int) -> int:
    """How many of the special tokens cannot come next."""
    return len(rules.special) if drawn < rules.shortest else rules.never


@inline
def among(tokens: Ids, token: int) -> bool:
    found = False
    for at in range(len(tokens)):
        found |= tokens[at] == token
    return found


@inline
def advance(rules: Rules, job: Job) -> None:
    """Write down each lane's token. A lane whose sample ends takes the next sample, or the last busy lane's."""
    order, recent, progress = len(job.opening), job.recent, job.progress
    for index in range(progress[BUSY] - 1, -1, -1):
        lane, token, at = job.lanes[index], job.lanes[index, TOKEN], index * order
        if token < 0:
            continue
        job.owners[progress[WRITTEN]], job.tokens[progress[WRITTEN]] = lane[SAMPLE], token
        progress[WRITTEN] += token != rules.stop
        lane[DRAWN], lane[FAILED], lane[TOKEN] = lane[DRAWN] + 1, 0, -1
        if lane[DRAWN] < rules.longest and not among(rules.special, token):
            for offset in range(order - 1):
                recent[at + offset] = recent[at + offset + 1] if offset < order - 2 else token
        elif progress[STARTED] < job.samples:
            lane[SAMPLE], lane[DRAWN] = progress[STARTED], 0
            progress[STARTED] += 1
            for offset in range(order):
                recent[at + offset] = job.opening[offset]
        else:
            progress[BUSY] = last = progress[BUSY] - 1
            for field in range(LANE_FIELDS):
                lane[field] = job.lanes[last, field]
            for offset in range(order):
                recent[at + offset] = recent[last * order + offset]


@inline
def _choose_path(cells: Int64s, found: Int64s, last: int, seen_only: bool, path: Int64s) -> int:
    """Of the listed contexts, copy to `path` those that a draw can back off to. Returns how many there are."""
    while seen_only and last and not row_slots(cells, found[last * BLOCK])[1]:
        last -= 1
    first = last
    while first and not seen_only and value(cells[np.uint64(found[first * BLOCK])]) > -np.inf:
        first -= 1
    for level in range(last - first + 1):
        path[level] = found[(first + level) * BLOCK]
    return last - first + 1


@inline
def next_turn(cells: Int64s, rules: Rules, job: Job) -> int:
    """Move the lanes on and find their contexts. Returns how many must draw, or 0 if the caller is needed.

    That is when the samples are done, the uniform numbers or the room for tokens run short, or a lane is out of tries.
    """
    advance(rules, job)
    busy, order = job.progress[BUSY], len(job.opening)
    for index in range(busy):
        if job.lanes[index, FAILED] >= rules.tries:
            return 0
    if job.progress[USED] + busy > len(job.uniforms) or job.progress[WRITTEN] + 2 * busy > len(job.tokens):
        return 0
    descend(cells, rules.size, job.recent, order - 1, order, busy, job.scratch)
    for index in range(busy):
        lane, found, depth = job.lanes[index], job.scratch[PATH + index :], job.scratch[DEPTH + index]
        lane[LENGTH] = _choose_path(cells, found, depth, lane[DRAWN] < rules.seen_only, job.paths[index])
    return int(busy)
