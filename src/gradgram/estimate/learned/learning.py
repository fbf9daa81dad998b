"""Learn the classes and the networks from held-out text, and keep each only if it wins on text outside its fit."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.classes import Classes, bytes_needed, refitted
from gradgram.estimate.learned.features import FeatureExtractor
from gradgram.estimate.learned.fit import fit, losses
from gradgram.estimate.learned.held_out import FIT, Examples, folds, never_held_out, plan, tuning
from gradgram.estimate.learned.minibatches import Minibatch, gather
from gradgram.estimate.learned.network import Network
from gradgram.runtime.arrays import Float64s
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.text.runs import duplicated

FEWEST_EXAMPLES = 2_000
_MOST_DUPLICATED = 0.5  # past this, held-out text is mostly no test: its copies are counted
_LEAST_GAIN = 0.005  # nats; less than this is easily lost on text that differs a little from the training text
_FIRST_ROUNDS, _FOLD_ROUNDS, _LAST_ROUNDS = 7, 1, 3  # of fitting the classes
_NGRAM_BYTES = 130  # in a minibatch
_HEAVY_BYTES = 220  # for each n-gram of a heavy context: its counts, its features, its probability and its cell


class Fitted(NamedTuple):
    networks: list[Network]
    classes: Classes | None
    gains: dict[str, float]  # of each part that is kept, in nats for each token that was left out of the fit


def _require(size: float, work: Workspace) -> None:
    work.require(size, "Learned smoothing", "Use `smoothing='kneser-ney'`", 3 * work.quarter)


def require_heavy_rows(counts: Counts) -> None:
    _require(_HEAVY_BYTES * sum(len(row.word) for row in counts.rows.values()), counts.work)


def _gain(saved: Float64s, minibatches: list[Minibatch]) -> float:
    """The mean of the nats that a part `saved`; or 0, unless it wins clearly on each kind of example left unfitted."""
    roles = np.concatenate([minibatch.roles for minibatch in minibatches])
    kinds = [saved[roles == role] for role in np.unique(roles) if role != FIT]
    wins = kinds and all(kind.mean() > kind.std() / len(kind) ** 0.5 for kind in kinds)
    return float(mean) if wins and (mean := saved[roles != FIT].mean()) > _LEAST_GAIN else 0


def _without_ratios(minibatch: Minibatch) -> Minibatch:
    return minibatch._replace(levels=[level._replace(ratio=np.ones_like(level.ratio)) for level in minibatch.levels])


def _unfit(corpus: Corpus, tune: Corpus | None, work: Workspace) -> str | None:
    """Why nothing can be learned from a text, if that is so."""
    count, each = plan(corpus, tune)
    if count * each < FEWEST_EXAMPLES:
        text = "The text" if tune is None else "The `tune` text"
        return f"{text} is too small to fit learned smoothing on, so this model is Kneser-Ney."
    if tune is None and duplicated(corpus, work) > _MOST_DUPLICATED:
        return (
            "Most of this text occurs twice or more, which would mislead learned smoothing, so this model is "
            "Kneser-Ney. Remove the duplicates, or give fresh text to `tune`."
        )
    return None


def _bytes_needed(corpus: Corpus, order: int, tune: Corpus | None) -> float:
    count, each = plan(corpus, tune)
    held = (count + 1.5) * each  # a fold takes more while it is being gathered
    ngrams = held * (order + 2 * min(order, 5)) / 2  # the rows of short contexts are the long ones
    return (
        ngrams * _NGRAM_BYTES + 2 * len(corpus.vocabulary) * _HEAVY_BYTES + (bytes_needed(corpus) if order > 1 else 0)
    )


def learn(corpus: Corpus, order: int, grow: bool, tune: Corpus | None, work: Workspace) -> tuple[Counts, Fitted | None]:
    """The counts of the whole corpus, and what to smooth them with, unless Kneser-Ney should do it."""
    if reason := _unfit(corpus, tune, work):
        note(reason)
        return Counts(corpus, order, work), None
    _require(_bytes_needed(corpus, order, tune), work)
    size, silent = len(corpus.vocabulary), [Network.silent()] * order

    def gathered(classes: Classes | None) -> list[Minibatch]:
        def of_fold(text: Corpus, examples: Examples) -> list[Minibatch]:
            counts = Counts(text, order, work)
            own = classes and (refitted(classes, text, _FOLD_ROUNDS, work) if plan(corpus, tune)[0] > 1 else classes)
            return gather(counts, FeatureExtractor.of(counts, own, grow), examples)

        parts = folds(corpus, order, work) if tune is None else [(corpus, tuning(tune, order))]
        return [minibatch for part in parts for minibatch in of_fold(*part)]

    classes = None
    if order > 1:  # they start from text that no fold holds out, so they have never seen an example
        text = never_held_out(corpus, order, work) if tune is None else corpus
        classes = refitted(Classes.random(corpus), text, _FIRST_ROUNDS, work)
    minibatches = gathered(classes)
    plain, before = losses(silent, [*map(_without_ratios, minibatches)], size), losses(silent, minibatches, size)
    gains = {"classes": _gain(plain - before, minibatches)}
    if classes and not gains["classes"]:
        minibatches.clear()
        classes, minibatches, before = None, gathered(None), plain

    with ThreadPoolExecutor(1) as aside:  # the descent keeps only one core busy
        descent = aside.submit(fit, minibatches, order, size)
        if work.threads == 1:
            descent.result()
        classes = classes and refitted(classes, corpus, _LAST_ROUNDS, work)
        counts, networks = Counts(corpus, order, work), descent.result()
    gains["networks"] = _gain(before - losses(networks, minibatches, size), minibatches)
    if kept := {part: gain for part, gain in gains.items() if gain}:
        return counts, Fitted(networks if "networks" in kept else silent, classes, kept)
    note("Learned smoothing does no better on text that was kept out of its fit, so this model is Kneser-Ney.")
    return counts, None
