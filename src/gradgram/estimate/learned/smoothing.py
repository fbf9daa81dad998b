"""The smoother that applies what was learned to the counts of all the text."""

from dataclasses import dataclass

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.alike import alike
from gradgram.estimate.learned.classes import pair
from gradgram.estimate.learned.features import FeatureExtractor, Features
from gradgram.estimate.learned.learning import Fitted, learn, require_heavy_rows
from gradgram.estimate.learned.sharing import MOST_UNSEEN, back_off
from gradgram.estimate.smoother import SmoothedLevel, Smoother, last_use
from gradgram.estimate.smoothers.kneser_ney import KneserNey
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Float64s, Int64s, Mask
from gradgram.runtime.workspace import Workspace
from gradgram.table.table import Draft
from gradgram.text.corpus import Corpus
from gradgram.tree.levels import CountedLevel


@dataclass
class _LearnedLevel(SmoothedLevel):
    """Its `probability` goes on past the seen n-grams, to the unseen ones that the classes list."""

    features: Features

    def ngrams(self, level: CountedLevel) -> tuple[Int64s, Int64s, Float64s, Mask]:
        if (added := self.features.ratios) is None:
            return super().ngrams(level)
        context, word = np.append(level.context, added.context), np.append(level.word, added.word)
        order = np.argsort(pair(context, word), kind="stable")  # it merges the two sorted runs
        listed = np.append(self.listed, np.ones(len(added.word), bool))
        return context[order], word[order], self.probability[order], listed[order]


class Learned(Smoother):
    def __init__(self, counts: Counts, fitted: Fitted) -> None:
        require_heavy_rows(counts)
        self.extract, self.networks = FeatureExtractor.of(counts, fitted.classes), fitted.networks
        gains = {part: round(gain, 4) for part, gain in fitted.gains.items()}
        self.about = {"method": "learned", "gain_over_kneser_ney": round(sum(gains.values()), 4), "gains": gains}
        if fitted.classes is not None:
            self.about["alike"] = alike(fitted.classes, counts.corpus)

    def blind(self, size: int) -> _LearnedLevel:
        return _LearnedLevel(**vars(super().blind(size)), features=self.extract.blind)

    def __call__(self, level: CountedLevel, listed: Mask, shorter: _LearnedLevel) -> _LearnedLevel:
        """Kneser-Ney's interpolation, with what each n-gram keeps and gives scaled by the network."""
        features = self.extract(level, shorter.features)
        factors = np.exp(self.networks[level.depth].forward(features.matrix))
        kept, given = (features.split * factors).astype(np.float64)
        smoothed = back_off(level, listed, kept, level.sum(kept + given), shorter, features.ratios)
        return _LearnedLevel(**vars(smoothed), features=features)

    @classmethod
    def estimate(cls, corpus: Corpus, options: Counting, tune: Corpus | None, work: Workspace) -> Draft:
        fitted = learn(corpus, options, tune, work)
        counts = Counts(corpus, options.order, work)
        smoother = cls(counts, fitted) if fitted else KneserNey(counts, options)
        draft = smoother.smooth(counts, options.thresholds)
        if fitted and fitted.classes:
            draft = draft._replace(entries=draft.entries + min(draft.entries, MOST_UNSEEN))
        return last_use(counts, draft)
