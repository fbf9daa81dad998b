"""Learn the classes and the networks from held-out text, and keep each only if it wins on text outside its fit."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.classes import Classes, bytes_needed, first_classes, refitted
from gradgram.estimate.learned.features import FeatureExtractor
from gradgram.estimate.learned.fit import fit, losses, unfitted_losses
from gradgram.estimate.learned.held_out import FIT, folds, never_held_out, plan, tuning
from gradgram.estimate.learned.minibatches import Minibatch, gather
from gradgram.estimate.learned.network import Network
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Float64s
from gradgram.runtime.progress import note, track
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.text.runs import duplicated

FEWEST_EXAMPLES = 2_000
_MOST_DUPLICATED = 0.5  # past this, held-out text is mostly no test: its copies are counted
_LEAST_GAIN = 0.005  # nats; less than this is easily lost on text that differs a little from the training text
_FOLD_ROUNDS, _LAST_ROUNDS = 1, 3  # of refitting the classes
_FEWEST_EPOCHS, _MOST_EPOCHS, _EPOCH_TOKENS = 3, 10, 150_000  # a longer text is worth a longer descent
_NGRAM_BYTES = 130  # in a minibatch
_HEAVY_BYTES = 220  # for each n-gram of a heavy context: its counts, its features, its probability and its cell


class Fitted(NamedTuple):
    networks: list[Network]
    classes: Classes | None
    gains: dict[str, float]  # of each part that is kept, in nats for each token that was left out of the fit


def _require(size: float, work: Workspace) -> None:
    work.require(size, "Learned smoothing", "Count with Kneser-Ney, train with `plain`", 3 * work.quarter)


def require_heavy_rows(counts: Counts) -> None:
    _require(_HEAVY_BYTES * sum(len(row.word) for row in counts.rows.values()), counts.work)


def _gain(saved: Float64s, minibatches: list[Minibatch]) -> float:
    """The mean of the nats that a part `saved`; or 0, unless it wins clearly on each kind of example left unfitted."""
    roles = np.concatenate([minibatch.roles for minibatch in minibatches])
    kinds = [saved[roles == role] for role in np.unique(roles) if role != FIT]
    wins = kinds and all(kind.mean() > kind.std() / len(kind) ** 0.5 for kind in kinds)
    mean = float(saved[roles != FIT].mean()) if wins else 0
    return mean if mean > _LEAST_GAIN else 0


def _obstacle(corpus: Corpus, tune: Corpus | None, work: Workspace) -> str | None:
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
    return ngrams * _NGRAM_BYTES + 2 * len(corpus.vocabulary) * _HEAVY_BYTES


def _minibatches(
    corpus: Corpus, order: int, classes: Classes | None, tune: Corpus | None, work: Workspace
) -> tuple[list[Minibatch], Classes | None]:
    """The examples of every fold, with the rows that score them; and the classes of the last fold's text."""
    count, found, own = plan(corpus, tune)[0], [], None
    parts = folds(corpus, order, work) if tune is None else [(corpus, tuning(tune, order))]
    alone = count == 1  # then progress is shown within the fold
    rounds = _LAST_ROUNDS if alone else _FOLD_ROUNDS
    for text, examples in track(parts, None if alone else "Holding out text", count):
        own = classes and refitted(classes, text, rounds, work, "Placing words in classes" if alone else None)
        counts = Counts(text, order, work)
        found += gather(counts, FeatureExtractor.of(counts, own), examples, "Holding out text" if alone else None)
        counts.release()
    return found, own


def _completed(classes: Classes | None, corpus: Corpus, work: Workspace) -> Classes | None:
    """The classes take in the text that was held out, unless that was only a small part of a large corpus."""
    is_large = plan(corpus)[0] == 1
    return classes if classes is None or is_large else refitted(classes, corpus, _LAST_ROUNDS, work)


def learn(corpus: Corpus, options: Counting, tune: Corpus | None, work: Workspace) -> Fitted | None:
    """What to smooth a corpus with, unless Kneser-Ney should do it."""
    if reason := _obstacle(corpus, tune, work):
        note(reason)
        return None
    order, size, classes = options.order, len(corpus.vocabulary), None
    shared = order > 1 and not any(options.thresholds)  # classes gain by listing more n-grams, and pruning wants fewer
    _require(_bytes_needed(corpus, order, tune) + (bytes_needed(corpus) if shared else 0), work)
    if shared:  # they start from text that no fold holds out, so they have never seen an example
        classes = first_classes(never_held_out(corpus, order, work) if tune is None else corpus, work)
    minibatches, classes = _minibatches(corpus, order, classes, tune, work)
    plain, before = (unfitted_losses(minibatches, size, ratios) for ratios in (False, True))
    gains = {"classes": _gain(plain - before, minibatches)}
    if classes and not gains["classes"]:
        minibatches.clear()
        (minibatches, classes), before = _minibatches(corpus, order, None, tune, work), plain
    epochs = min(max(len(corpus) // _EPOCH_TOKENS, _FEWEST_EPOCHS), _MOST_EPOCHS)
    with ThreadPoolExecutor(1) as aside:  # the descent keeps only one core busy
        completed = aside.submit(_completed, classes, corpus, work)
        if work.threads == 1:
            completed.result()
        networks = fit(minibatches, order, size, epochs)
    gains["networks"] = _gain(before - losses(networks, minibatches, size), minibatches)
    if kept := {part: gain for part, gain in gains.items() if gain}:
        return Fitted(networks if "networks" in kept else [Network.silent()] * order, completed.result(), kept)
    note("Learned smoothing does no better on text that was kept out of its fit, so this model is Kneser-Ney.")
    return None
