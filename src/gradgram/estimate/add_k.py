"""Add-k: the count table of the lesson, with `k` added to every cell."""

from dataclasses import dataclass

import numpy as np

from gradgram.counts.levels import CountedLevel
from gradgram.estimate.build import SmoothedLevel
from gradgram.runtime.arrays import Array


def whole_contexts(level: CountedLevel, order: int, start: int) -> Array:
    """Which contexts are rows of the table: those of full length, and those that `<s>` cuts short."""
    whole: Array = (level.token == start) & (level.depth > 0) | (level.depth == order - 1)
    return whole


@dataclass(frozen=True)
class AddK:
    """Shorter contexts are uniform. They list their n-grams all the same, since an ARPA file must."""

    k: float
    start: int  # the id of <s>
    thresholds: list[int]
    kept: Array  # the unigrams that survive pruning

    def __call__(self, level: CountedLevel, below: SmoothedLevel) -> SmoothedLevel:
        """p(w | h) = (c(hw) + k) / (c(h) + k V). A pruned n-gram counts as unseen, and an unseen context is uniform."""
        size = np.count_nonzero(self.kept)
        listed = level.count > self.thresholds[level.depth] if level.depth else self.kept
        count = level.count * (listed & whole_contexts(level, len(self.thresholds), self.start)[level.context])
        total = level.sum(count)
        k = np.where(total > 0, self.k, 1.0)
        total = total + k * size
        return SmoothedLevel((count + k[level.context]) / total[level.context], k * size / total, listed)
