"""Add-k: the count table of the lesson, with `k` added to every cell."""

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.smoother import CountPruning, SmoothedLevel, Smoother
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Mask
from gradgram.tree.levels import CountedLevel


def whole_contexts(level: CountedLevel, order: int, start: int) -> Mask:
    """Which contexts are rows of the table: those of full length, and those that `<s>` cuts short."""
    whole: Mask = ((level.token == start) & (level.depth > 0)) | (level.depth == order - 1)
    return whole


class AddK(Smoother):
    """Shorter contexts are uniform. They list their n-grams all the same, since an ARPA file must."""

    def __init__(self, counts: Counts, options: Counting) -> None:
        self.k, self.order, self.start = options.k, counts.order, counts.corpus.vocabulary.start
        self.about, self.zeros = {"method": "add-k", "k": self.k}, self.k == 0
        self.size = np.count_nonzero(CountPruning.of(counts.corpus, options.thresholds).tokens)

    def __call__(self, level: CountedLevel, listed: Mask, shorter: SmoothedLevel) -> SmoothedLevel:
        """p(w | h) = (c(hw) + k) / (c(h) + k V). A pruned n-gram counts as unseen, and an unseen context is uniform."""
        count = level.count * (listed & whole_contexts(level, self.order, self.start)[level.context])
        seen = level.sum(count)
        k = np.where(seen > 0, self.k, 1.0)
        total = seen + k * self.size
        return SmoothedLevel((count + k[level.context]) / total[level.context], k * self.size / total, listed)
