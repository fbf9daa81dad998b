"""Interpolated absolute discounting (Ney, Essen and Kneser, 1994), with the textbook's discount."""

import numpy as np

from gradgram.estimate.smoother import SmoothedLevel, Smoother, interpolate
from gradgram.runtime.arrays import Mask
from gradgram.tree.levels import CountedLevel

DISCOUNT = 0.75


class AbsoluteDiscounting(Smoother):
    def __call__(self, level: CountedLevel, listed: Mask, shorter: SmoothedLevel) -> SmoothedLevel:
        """p(w | h) = max(c(hw) - D, 0) / c(h) + gamma(h) p(w | h less its oldest token)."""
        return interpolate(level, listed, np.maximum(level.count - DISCOUNT, 0), level.sum(level.count), shorter)
