"""Witten-Bell (1991): a context backs off as often as it has met a new token."""

from gradgram.estimate.smoother import SmoothedLevel, Smoother, interpolate
from gradgram.runtime.arrays import Mask
from gradgram.tree.levels import CountedLevel


class WittenBell(Smoother):
    def __call__(self, level: CountedLevel, listed: Mask, shorter: SmoothedLevel) -> SmoothedLevel:
        """p(w | h) = (c(hw) + T(h) p(w | h less its oldest token)) / (c(h) + T(h)); T counts the distinct tokens."""
        total = level.sum(level.count) + level.sum(level.count > 0)
        return interpolate(level, listed, level.count, total, shorter)
