"""Interpolate models, p(w | h) = sum of weight * p(w | h), and merge them into one back-off table."""

from gradgram.estimate.mix.mixed import mix as mix
