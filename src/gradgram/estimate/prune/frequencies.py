"""How often a model uses each n-gram and each back-off weight, in the text that it would itself write.

The lower orders of a Kneser-Ney model are not estimates of frequency, so the chain rule cannot give this. The model is
a Markov chain whose state is the longest listed context, and power iteration finds its stationary distribution.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array, Float32s, Float64s, Ids, Int32s
from gradgram.runtime.kernels import kernel, prefetch
from gradgram.runtime.progress import track
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.trie import TrieLevel

_SWEEPS = 14  # beyond one for each order; each leaves about three quarters of the error
_RARE = 1e-15  # every context is met this often, so that one which the model never reaches keeps its probabilities
_ROUNDING = 1e-13  # of a sum of probabilities
_AHEAD = 32  # how many turns before its use an item is prefetched
_FLOW = np.dtype([("declined", np.float64), ("arrived", np.float64)])


@dataclass
class UsedLevel:
    """A `TrieLevel` with frequencies, for each token of the text. The last three fields are empty in the top level."""

    prefix: Int32s
    suffix: Int32s
    word: Ids
    probability: Float64s
    used: Float64s  # how often it is the longest n-gram that matches
    # Of each n-gram as a context:
    backoff: Float64s
    backed_off: Float64s  # how often a token that its row does not list comes after it
    room: Float64s  # what the next shorter context gives to all those tokens


def sums(index: Int32s, values: Float64s, length: int) -> Float64s:
    """The total of the values that have each index."""
    totals = np.zeros(length)
    _add(totals, index, values)
    return totals


@kernel
def _add(totals: Float64s, index: Int32s, values: Float64s) -> None:
    """Unlike `np.bincount`, it makes no copy of the indices and lets other threads run."""
    for at in range(len(index)):
        totals[np.uint64(index[at])] += values[at]


def _powers(logs: Float32s) -> Float64s:
    powers = np.multiply(logs, LN10, dtype=np.float64)
    with np.errstate(over="ignore"):
        return np.exp(powers, out=powers)


def _unlogged(level: TrieLevel, top: bool) -> UsedLevel:
    none = np.empty(0)
    backoff = none if top else _powers(level.backoff)
    return UsedLevel(level.prefix, level.suffix, level.word, _powers(level.log), none, backoff, none, none)


def weighed(trie: list[TrieLevel], work: Workspace) -> list[UsedLevel]:
    """The levels with their probabilities and room, and no frequencies yet."""
    levels = list(work.local_map(lambda level: _unlogged(level, level is trie[-1]), trie))
    total = levels[0].probability.sum(keepdims=True)  # after each context; another tool's model may not sum to 1
    for level, above in pairwise(levels):
        level.room = total[level.suffix] - sums(above.prefix, level.probability[above.suffix], len(level.word))
        level.room[level.room < _ROUNDING] = 0
        with np.errstate(invalid="ignore", over="ignore"):
            total = sums(above.prefix, above.probability, len(level.word)) + level.backoff * level.room
        if not total.max(initial=0) < 1e3:
            raise GradgramError("After some contexts, this model's probabilities sum to over 1,000. Build it again.")
    return levels


class _Visits(NamedTuple):
    """The state of the iteration, for the n-grams of one level. The top level has none."""

    backoff: Float64s
    reached: Float64s  # how often a draw comes to this context: as the longest, or by backing off
    # "declined": how much of what reaches its prefix has met a longer context that lists its word already.
    # "arrived": what the longer n-grams that end in it pass down to it, for the next sweep. They share a cache line.
    flow: Array


@kernel
def _sweep(
    ngrams: tuple[Int32s, Int32s, Ids, Float64s], stop: int, below: _Visits, own: _Visits, used: Float64s
) -> None:
    """Draw one more token from the rows of one level, after the levels above it. Any `used` is filled in."""
    prefix, suffix, word, probability = ngrams
    for at in range(len(word)):
        prefetch(below.flow, suffix[min(at + _AHEAD, len(word) - 1)])
        context, shorter = np.uint64(prefix[at]), below.flow[np.uint64(suffix[at])]
        declined = own.flow[at].declined if len(own.flow) else 0.0
        passed = max(below.reached[context] - declined, _RARE) * probability[at]
        if len(used):
            used[at] = passed
        if len(own.flow):
            passed += own.flow[at].arrived
            own.flow[at].declined = own.flow[at].arrived = 0.0
            if word[at] != stop:  # the end of a sequence is passed down whole, and comes back as <s>
                own.reached[at] = passed + _RARE
                passed = own.reached[at] * own.backoff[at]
        shorter.declined += below.reached[context] * below.backoff[context]
        shorter.arrived += passed


def _draw_unigrams(level: UsedLevel, visits: _Visits, stop: int) -> None:
    reached = (visits.reached * visits.backoff).sum()
    level.used = np.maximum(reached - visits.flow["declined"], _RARE) * level.probability
    _arrive(visits, level.used + visits.flow["arrived"], stop)
    visits.flow[:] = 0


def _arrive(unigrams: _Visits, arrived: Float64s, stop: int) -> None:
    unigrams.reached[:] = arrived + _RARE
    if stop >= 0:
        unigrams.reached[[stop, -1]] = _RARE, arrived[stop] + _RARE  # <s> comes last


def find_frequencies(levels: list[UsedLevel], stop: int, work: Workspace) -> None:
    """Fill in `used` and `backed_off`. `stop` is the token after which a sequence starts again, or -1 in a stream."""
    visits = [
        _Visits(level.backoff, np.full(len(level.backoff), _RARE), np.zeros(len(level.backoff), _FLOW))
        for level in levels
    ]
    _arrive(visits[0], levels[0].probability, stop)
    sweeps = len(levels) + _SWEEPS

    def draw(task: tuple[int, int]) -> None:
        sweep, depth = task
        level, own = levels[depth], visits[depth]
        if sweep == sweeps:
            level.backed_off, level.used = own.reached * level.backoff * level.room, np.empty(len(level.word))
        if depth:
            ngrams = level.prefix, level.suffix, level.word, level.probability
            _sweep(ngrams, stop, visits[depth - 1], own, level.used)
        else:
            _draw_unigrams(level, own, stop)

    # A sweep goes down from the longest contexts that anything has reached. It touches two levels at a time, so the
    # next sweep can follow two levels behind it, on another thread.
    turns = defaultdict(list)
    for sweep in range(1, sweeps + 1):
        for depth in reversed(range(min(sweep + 1, len(levels)))):
            turns[2 * sweep - depth].append((sweep, depth))
    for turn in track(sorted(turns), "Weighing", len(turns)):
        list(work.local_map(draw, turns[turn]))
    total = sum(level.used.sum() for level in levels)
    for level in levels:
        level.used /= total
        level.backed_off /= total
