"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), estimated as KenLM does (Heafield et al., 2013)."""

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.smoother import SmoothedLevel, Smoother, interpolate
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Float64s, Int64s, Mask
from gradgram.tree.levels import CountedLevel

FALLBACK = (0.5, 1.0, 1.5)


def discounts_for(tally: Int64s) -> list[float] | None:
    """What to take from adjusted counts of 1, 2, and 3 or more, given how many n-grams have each count.

    None if the text is too small or too regular to say. A discount of 0 would leave nothing for unseen tokens.
    """
    t = tally.tolist()
    if not (t[1] and t[2] and t[3]):
        return None
    y = t[1] / (t[1] + 2 * t[2])
    found = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
    return found if min(found) > 0 else None


class KneserNey(Smoother):
    def __init__(self, counts: Counts, options: Counting) -> None:
        estimates = [discounts_for(tally) for tally in counts.tallies]
        failed = [order for order, found in enumerate(estimates, 1) if not found and counts.tallies[order - 1].any()]
        self.discounts = np.array([[0, *(found or FALLBACK)] for found in estimates])  # by order and adjusted count
        self.about = {"method": "kneser-ney", "discounts": self.discounts[:, 1:].tolist(), "fallback_orders": failed}

    def discount(self, level: CountedLevel) -> Float64s:
        return np.asarray(self.discounts[level.depth].take(level.adjusted, mode="clip"))

    def __call__(self, level: CountedLevel, listed: Mask, shorter: SmoothedLevel) -> SmoothedLevel:
        """p(w | h) = (a(hw) - D) / a(h) + gamma(h) p(w | h less its oldest token), where a is the adjusted count."""
        total = np.maximum(level.sum(level.adjusted), 1)
        return interpolate(level, listed, level.adjusted - self.discount(level), total, shorter)
