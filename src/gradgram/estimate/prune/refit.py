"""Give a pruned model the probabilities that are nearest to the full model's, in relative entropy.

That is maximum likelihood with the full model's frequencies as counts. A row is asked directly, or by a longer context
that backs off to it and so rules out its own words. Each step sets a probability to how often it is used over how
often it could have been, which never lowers the likelihood. The levels do not affect each other.
"""

from itertools import pairwise

import numpy as np

from gradgram.estimate.mix.merge import FULL
from gradgram.estimate.prune.frequencies import UsedLevel, sums
from gradgram.runtime.arrays import Float64s
from gradgram.runtime.workspace import Workspace

_STEPS = 3


def _room(level: UsedLevel, above: UsedLevel) -> Float64s:
    return 1 - sums(above.prefix, level.probability[above.suffix], len(level.word))


def _ratio(part: Float64s, whole: Float64s) -> Float64s:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _fit_rows(level: UsedLevel, backed_off: Float64s, above: UsedLevel | None) -> Float64s:
    """Fit one level, given how often each of its rows is backed off from. Returns the mass that each row leaves."""
    rows = len(backed_off)
    seen = sums(level.prefix, level.used, rows) + backed_off
    if above is None:
        level.probability = _ratio(level.used, seen[level.prefix])
        return _ratio(backed_off, seen)
    for _ in range(_STEPS):
        draws = level.backed_off / np.maximum(_room(level, above), FULL)  # until one is of a word that it does not list
        asked = seen + sums(level.suffix, draws - level.backed_off, rows)
        chances = asked[level.prefix] - sums(above.suffix, draws[above.prefix], len(level.word))
        probability, left = _ratio(level.used, np.maximum(chances, level.used)), _ratio(backed_off, asked)
        total = sums(level.prefix, probability, rows) + left
        level.probability = _ratio(probability, total[level.prefix])
    return _ratio(left, total)


def refit(levels: list[UsedLevel], work: Workspace) -> None:
    """Set every `probability`, `room` and `backoff` from `used` and `backed_off`, so that every context sums to 1."""
    jobs = zip(levels, [np.zeros(1), *(level.backed_off for level in levels[:-1])], [*levels[1:], None], strict=True)
    lefts = list(work.local_map(lambda job: _fit_rows(*job), jobs))
    for (level, above), left in zip(pairwise(levels), lefts[1:], strict=True):
        level.room = _room(level, above)
        full = level.room < FULL
        level.room[full] = 0
        empty = (level.room == 1) & (left == 0)
        level.backoff = np.where(full | empty, 1, _ratio(left, level.room))
        if full.any():  # what such a row leaves has nowhere to go
            total = np.where(full, sums(above.prefix, above.probability, len(full)), 1)
            above.probability = _ratio(above.probability, total[above.prefix])
