"""Learned smoothing from end to end: hold out, fit, check, and then smooth the counts of all the text."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.features import FeatureExtractor, Features
from gradgram.estimate.learned.fit import fit, gains
from gradgram.estimate.learned.held_out import folds, plan, tuning
from gradgram.estimate.learned.minibatches import Minibatch, gather
from gradgram.estimate.learned.network import Network
from gradgram.estimate.smoother import SmoothedLevel, Smoother, interpolate, last_use
from gradgram.estimate.smoothers.kneser_ney import KneserNey
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Mask
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.table.table import Draft
from gradgram.text.corpus import Corpus
from gradgram.text.runs import duplicated
from gradgram.tree.levels import CountedLevel

FEWEST_EXAMPLES = 2_000
_MOST_DUPLICATED = 0.5  # past this, held-out text is mostly no test: its copies are counted
_NGRAM_BYTES = 120  # in a minibatch
_HEAVY_BYTES = 220  # for each n-gram of a heavy context: its counts, its features, its probability and its cell


def _require(size: float, work: Workspace) -> None:
    work.require(size, "Learned smoothing", "Use `smoothing='kneser-ney'`", 3 * work.quarter)


@dataclass
class _LearnedLevel(SmoothedLevel):
    features: Features


@dataclass(frozen=True)
class Fitted:
    networks: list[Network]
    gain: float  # over Kneser-Ney, in nats for each token that was kept out of the fit


class Learned(Smoother):
    def __init__(self, counts: Counts, fitted: Fitted) -> None:
        _require(_HEAVY_BYTES * sum(len(row.word) for row in counts.rows.values()), counts.work)
        self.extract, self.networks = FeatureExtractor.of(counts), fitted.networks
        self.about = {"method": "learned", "gain_over_kneser_ney": round(fitted.gain, 4)}

    def blind(self, size: int) -> _LearnedLevel:
        return _LearnedLevel(**vars(super().blind(size)), features=self.extract.blind)

    def __call__(self, level: CountedLevel, listed: Mask, shorter: _LearnedLevel) -> _LearnedLevel:
        """Kneser-Ney's interpolation, with what each n-gram keeps and gives scaled by the network."""
        features = self.extract(level, shorter.features)
        factors = np.exp(self.networks[level.depth].forward(features.matrix))
        kept, given = (features.split * factors).astype(np.float64)
        smoothed = interpolate(level, listed, kept, level.sum(kept + given), shorter)
        return _LearnedLevel(**vars(smoothed), features=features)

    @classmethod
    def estimate(cls, corpus: Corpus, options: Counting, tune: Corpus | None, work: Workspace) -> Draft:
        counts, fitted = learn(corpus, options.order, tune, work)
        smoother = cls(counts, fitted) if fitted else KneserNey(counts, options)
        return last_use(counts, smoother.smooth(counts, options.thresholds))


def _checked(minibatches: list[Minibatch], order: int, size: int) -> Fitted | None:
    networks = fit(minibatches, order, size)
    found = gains(networks, minibatches, size)
    if found and all(gain.mean() > gain.std() / len(gain) ** 0.5 for gain in found):
        return Fitted(networks, float(np.concatenate(found).mean()))
    note("Learned smoothing does no better on text that was kept out of its fit, so this model is Kneser-Ney.")
    return None


def learn(corpus: Corpus, order: int, tune: Corpus | None, work: Workspace) -> tuple[Counts, Fitted | None]:
    """The counts of the whole corpus, and networks to smooth them with, unless Kneser-Ney should do it."""
    (count, each), size = plan(corpus, tune), len(corpus.vocabulary)
    if count * each < FEWEST_EXAMPLES:
        text = "The text" if tune is None else "The `tune` text"
        note(f"{text} is too small to fit learned smoothing on, so this model is Kneser-Ney.")
        return Counts(corpus, order, work), None
    held = (count + 1.5) * each  # a fold takes more while it is being gathered
    ngrams = held * (order + 2 * min(order, 5)) / 2  # the rows of short contexts are the long ones
    _require(ngrams * _NGRAM_BYTES + 2 * size * _HEAVY_BYTES, work)
    if tune is not None:
        counts = Counts(corpus, order, work)
        return counts, _checked(gather(counts, tuning(tune, order)), order, size)
    if duplicated(corpus, work) > _MOST_DUPLICATED:
        note(
            "Most of this text occurs twice or more, which would mislead learned smoothing, so this model is "
            "Kneser-Ney. Remove the duplicates, or give fresh text to `tune`."
        )
        return Counts(corpus, order, work), None
    gathered = (gather(Counts(rest, order, work), examples) for rest, examples in folds(corpus, order, work))
    minibatches = [minibatch for fold in gathered for minibatch in fold]
    if work.threads == 1:
        return Counts(corpus, order, work), _checked(minibatches, order, size)
    with ThreadPoolExecutor(1) as aside:  # the fit keeps only one core busy
        fitted = aside.submit(_checked, minibatches, order, size)
        return Counts(corpus, order, work), fitted.result()
