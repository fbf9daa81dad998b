"""Draw whole samples from a table: run the kernel that the controls call for, and do what it leaves to Python."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Float64s, Ids, Int32s, Int64s
from gradgram.table import draw, nucleus, predict, top_k
from gradgram.table.cells import LN10, TOKEN_SHIFT, row_slots
from gradgram.table.lanes import (
    BUSY,
    DRAWN,
    FAILED,
    LANE_FIELDS,
    LANES,
    LEVEL,
    SAMPLE,
    STARTED,
    TOKEN,
    USED,
    WRITTEN,
    Job,
    Rules,
    advance,
    banned,
)
from gradgram.table.lookup import scratch_for
from gradgram.table.ranked import Ranked, place
from gradgram.table.sums import empty_sums
from gradgram.table.table import Table

_TRIES = 200  # refused draws, after which a token comes from the whole distribution
_DEAD_ENDS = 5000  # in a row, after which no sample is taken to be possible


class Controls(NamedTuple):
    never: tuple[int, ...]  # the tokens that are not drawn
    ends: tuple[int, ...]  # those that end a sample
    shortest: int
    longest: int
    seen_only: int  # this many of a sample's first tokens come from the longest listed context alone
    temperature: float
    top_k: int | None
    top_p: float
    plainly: bool = False  # take each token from its whole distribution, which for a few is sooner than to compile


def longest_row(table: Table, context: Ids) -> tuple[int, Int64s]:
    """The length of the longest context that lists any token, and the tokens that it lists."""
    cells, size, path = table.cells, len(table.vocabulary), table.hashed.path(context)
    depth = len(path) - 1
    while depth and not row_slots(cells, path[depth])[1]:
        depth -= 1
    base, slots = row_slots(cells, path[depth])
    tokens = cells[base : base + slots] >> TOKEN_SHIFT
    return depth, tokens[(tokens >= 0) & (tokens < size)]


def root_is_flat(table: Table) -> bool:
    logs = predict.unigram_logs(table.cells, len(table.vocabulary))
    return bool(logs.max() <= logs.min() + 1e-6)


class Drawer:
    """It remembers the rows that it has met, so one thread uses it at a time."""

    def __init__(self, table: Table, controls: Controls, last: "Drawer | None" = None) -> None:
        """`last` is an earlier one for the same table, whose sums and sorted rows it takes over if they serve."""
        self.controls, self._table, self._cells = controls, table, table.cells
        size, special = len(table.vocabulary), np.array([*controls.never, *controls.ends], np.int32)
        self._k = min(controls.top_k or size, size) if controls.temperature else 1
        truncated = self._k < size or not controls.temperature
        lengths = controls.shortest, controls.longest, controls.seen_only
        power, tries = LN10 / (controls.temperature or 1), _TRIES
        if controls.plainly or (truncated and self._k > top_k.MOST):
            tries = 0
        shaping = power, float(controls.top_p), tries
        self._rules = Rules(
            size, table.tokenizer.stop(table.vocabulary), special, len(controls.never), *lengths, *shaping
        )
        self._shortlists = top_k.Shortlists.empty(self._k, self._rules, table.order) if truncated and tries else None
        self._kind: tuple[float, bool] = power, truncated
        self._sums: Float64s = last._sums if last and last._kind == self._kind else empty_sums(self._cells)
        self._ranked: Ranked = last._ranked if last and last._kind == self._kind else Ranked.empty(self._cells)
        self._spare = np.empty((2, table.order))
        self._choices = lru_cache(maxsize=(1 << 22) // self._k + 1)(self._choices_after)

    def draw(self, opening: Ids, samples: int, rng: np.random.Generator) -> tuple[Int32s, Ids]:
        """Each new token, in the order drawn, with the number of its sample. `opening` is the context of them all."""
        order, padding = self._table.order, self._table.vocabulary.padding
        opening = np.concatenate([[padding] * order, opening, [0]]).astype(np.int32)[-order:]
        lanes = np.zeros((min(samples, LANES), LANE_FIELDS), np.int64)
        lanes[:, SAMPLE], lanes[:, TOKEN] = np.arange(len(lanes)), -1
        progress, none = np.zeros(4, np.int64), np.empty(0, np.int32)
        progress[BUSY] = progress[STARTED] = len(lanes)
        recent, paths = np.tile(opening, len(lanes)), np.empty((len(lanes), order), np.int64)
        job = Job(samples, opening, recent, lanes, paths, scratch_for(order), progress, np.empty(0), none, none)
        begun = np.zeros(samples, np.int64)  # how many tokens had been written when each sample last began
        dead_ends = finished = 0
        while progress[BUSY]:
            job = _with_room(job, rng)
            if finished < progress[STARTED] - progress[BUSY]:
                dead_ends, finished = 0, progress[STARTED] - progress[BUSY]
            for index in np.flatnonzero(lanes[: progress[BUSY], FAILED] >= self._rules.tries):
                lane, context = lanes[index], recent[index * order : (index + 1) * order]
                tokens, running = self._choices(context[:-1].tobytes(), *self._state(lane[DRAWN]))
                if len(tokens):
                    lane[TOKEN] = tokens[running.searchsorted(job.uniforms[progress[USED]] * running[-1], "right")]
                    progress[USED] += 1
                elif lane[DRAWN] and (dead_ends := dead_ends + 1) < _DEAD_ENDS:
                    context[:], lane[DRAWN], lane[FAILED], begun[lane[SAMPLE]] = opening, 0, 0, progress[WRITTEN]
                else:
                    raise GradgramError(
                        "The model allows no token at some point of every sample that was tried. "
                        "Lower `min_length`, change the prompt, or draw from a smoothed model."
                    )
            while self._extend(job):
                self._sort_rows(job)
        owners, drawn = job.owners[: progress[WRITTEN]], job.tokens[: progress[WRITTEN]]
        kept = np.arange(len(owners)) >= begun[owners] if begun.any() else slice(None)
        return owners[kept], drawn[kept]

    def _extend(self, job: Job) -> bool:
        if self.controls.plainly:
            advance(self._rules, job)
            return False
        if self._shortlists:
            return top_k.extend(self._cells, self._rules, job, self._ranked, self._shortlists)
        if self._rules.top_p < 1:
            return nucleus.extend(self._cells, self._rules, job, self._ranked, self._sums, self._spare)
        draw.extend(self._cells, self._rules, job, self._sums, self._spare)
        return False

    def _sort_rows(self, job: Job) -> None:
        for index, level in enumerate(job.lanes[: job.progress[BUSY], LEVEL].tolist()):
            if level < 0:
                continue
            path = job.paths[index, : level + 1]
            if self._ranked.starts[at := place(row_slots(self._cells, path[-1])[0], level)]:
                continue
            if self._shortlists:
                self._ranked = self._ranked.with_row(at, predict.sorted_row(self._cells, path[-1]), np.empty(0))
            else:
                self._ranked = self._ranked.with_row(at, *nucleus.sorted_row(self._cells, self._rules, path))

    def _state(self, drawn: int) -> tuple[tuple[int, ...], bool]:
        return tuple(self._rules.special[: banned(self._rules, drawn)].tolist()), bool(drawn < self._rules.seen_only)

    def _choices_after(self, context: bytes, refused: tuple[int, ...], seen_only: bool) -> tuple[Int64s, Float64s]:
        """The tokens that the controls leave, and their running sum: the plain way, from the whole distribution."""
        ids = np.frombuffer(context, np.int32).copy()
        weights = self._table.layout.row(ids)
        weights[list(refused)] = 0
        tokens = longest_row(self._table, ids)[1] if seen_only else np.flatnonzero(weights)
        tokens = np.sort(tokens[weights[tokens] > 0])
        if not len(tokens) or not (top := weights[tokens].max()) < np.inf:
            return tokens[:0], weights[:0]
        if self._k < len(tokens) or self._rules.top_p < 1:  # equals from different rows differ in a last bit
            tokens = tokens[np.argsort(-(weights[tokens] / top).astype(np.float32), kind="stable")[: self._k]]
        running = ((weights[tokens] / top) ** (self._rules.power / LN10)).cumsum()
        kept = int(running.searchsorted(self._rules.top_p * running[-1])) + 1
        return tokens[:kept], running[:kept]


def _with_room(job: Job, rng: np.random.Generator) -> Job:
    """The same job, with uniform numbers and places for tokens enough for a turn at least."""
    progress, lanes = job.progress, len(job.lanes)
    if progress[USED] + lanes > len(job.uniforms):
        job = job._replace(uniforms=np.append(job.uniforms[progress[USED] :], rng.random(len(job.tokens) // 4 + 256)))
        progress[USED] = 0
    if progress[WRITTEN] + 2 * lanes > len(job.tokens):
        more = np.empty(len(job.tokens) + 32 * job.samples, np.int32)
        job = job._replace(owners=np.append(job.owners, more), tokens=np.append(job.tokens, more))
    return job
