"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), estimated as KenLM does (Heafield et al., 2013)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.counts.levels import CountedLevel
from gradgram.estimate.build import SmoothedLevel, kept_tokens
from gradgram.runtime.arrays import Array

FALLBACK = (0.5, 1.0, 1.5)


def discounts_for(tally: Array) -> list[float] | None:
    """What to take from adjusted counts of 1, 2, and 3 or more, given how many n-grams have each count.

    None if the text is too small or too regular to say. A discount of 0 would leave nothing for unseen tokens.
    """
    t = tally.tolist()
    if not (t[1] and t[2] and t[3]):
        return None
    y = t[1] / (t[1] + 2 * t[2])
    found = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
    return found if min(found) > 0 else None


def interpolate(level: CountedLevel, left: Array, total: Array, below: SmoothedLevel, listed: Array) -> SmoothedLevel:
    """Each n-gram has what is `left` of its row's `total`, and the rest is shared out as in the shorter context."""
    gamma = (total - level.sum(left)) / total
    probability = left / total[level.context] + gamma[level.context] * below.probability[level.suffix]
    return SmoothedLevel(probability, gamma, listed)


@dataclass(frozen=True)
class KneserNey:
    discounts: Array  # for each order and each adjusted count from 0 to 3
    fallen_back: list[int]  # the orders whose discounts could not be estimated
    thresholds: list[int]
    kept: Array  # the unigrams that survive pruning

    @classmethod
    def of(cls, counts: Counts, thresholds: list[int]) -> Self:
        estimates = [discounts_for(tally) for tally in counts.tallies]
        failed = [order for order, found in enumerate(estimates, 1) if not found and counts.tallies[order - 1].any()]
        discounts = np.array([[0, *(found or FALLBACK)] for found in estimates])
        return cls(discounts, failed, thresholds, kept_tokens(counts, thresholds[0]))

    def discount(self, level: CountedLevel) -> Array:
        return np.asarray(self.discounts[level.depth].take(level.adjusted, mode="clip"))

    def __call__(self, level: CountedLevel, below: SmoothedLevel) -> SmoothedLevel:
        """p(w | h) = (a(hw) - D) / a(h) + gamma(h) p(w | h less its oldest token); gamma is the share taken away."""
        listed = level.count > self.thresholds[level.depth] if level.depth else self.kept
        left = level.adjusted - self.discount(level)
        if self.thresholds[level.depth]:
            left *= listed  # a pruned n-gram gives up its whole count
        return interpolate(level, left, np.maximum(level.sum(level.adjusted), 1), below, listed)
