"""The extra experiments of a page: other settings of the knobs, and other orders. A large text costs no more."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradgram.estimate.descent.advice import working_rate
from gradgram.estimate.descent.experiment import Experiment
from gradgram.estimate.descent.run import Run, run_on
from gradgram.options.estimating import MAX_ORDER
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.text.vocabulary import UNKNOWN

_STEPS, _WORK = 200, 12_000_000  # a trial's most steps, and its most updates of one logit
_SMALL_TABLE = 15_000  # cells, each of which a random start has to move on its own
_SAMPLE = 300_000  # tokens


class Trials(NamedTuple):
    """Runs to draw together."""

    knob: str  # the option that they turn, or "compared" for runs that the user chose
    runs: dict[str, Run]  # by their labels
    miniature: bool = False  # they are of a smaller table than the page's run


class Orders(NamedTuple):
    """Held-out losses by order and smoothing."""

    losses: dict[int, dict[str, float | None]]
    tokens: int  # that were counted for them


def _sample(corpus: Corpus, size: int, work: Workspace) -> Corpus:
    """About `size` tokens: sequences at random, or the start of a stream."""
    if len(corpus) <= size:
        return corpus
    if not corpus.tokenizer.framing.opening:
        return corpus.parts(size, work)[0]
    return corpus.parts(
        np.random.default_rng(0).permutation(corpus.sequences) < corpus.sequences * size / len(corpus), work
    )[1]


def _samples(whole: Experiment) -> tuple[Corpus, Corpus]:
    """Training and held-out text. Where none is held out, the training text stands in."""
    held_out = whole.held_out or whole.training
    return _sample(whole.training, _SAMPLE, whole.work), _sample(held_out, _SAMPLE // 4, whole.work)


def _miniature(run: Run) -> Run:
    """A bigram over the commonest tokens of a sample, which is small enough for a random start."""
    whole, work = run.experiment, run.experiment.work
    commonest = np.argsort(-whole.training.counts, kind="stable")[: math.isqrt(_SMALL_TABLE) - 2].tolist()
    tokenizer = whole.training.tokenizer
    vocabulary = tokenizer.vocabulary([*(run.vocabulary[at] for at in commonest), *tokenizer.markers, UNKNOWN])
    training, held_out = (text.recoded(vocabulary, work, vocabulary.find(UNKNOWN)) for text in _samples(whole))
    options = dataclasses.replace(run.options, order=2, lr=None, steps=_STEPS, init_scale=0, weight_decay=0, plain=True)
    return run_on(Experiment(training, held_out, 2, work), options)


def _settings(run: Run) -> dict[str, str]:
    """How a run was made, as a label says it."""
    options = run.options
    return {
        "optimizer": options.optimizer,
        "lr": f"rate {run.lr:g}",
        "init_scale": f"scale {options.init_scale:g}",
        "weight_decay": f"decay {options.weight_decay:g}",
        "order": f"order {options.order}",
        "seed": f"seed {options.seed}",
    }


def _labelled(runs: Sequence[Run]) -> dict[str, Run]:
    """Each run by the settings in which they differ, and by its number where those do not tell it apart."""
    settings = list(map(_settings, runs))
    differing = [name for name in settings[0] if len({each[name] for each in settings}) > 1] or ["lr"]
    labels = [", ".join(each[name] for name in differing) for each in settings]
    if len(set(labels)) < len(labels):
        labels = [f"run {number}: {label}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, runs, strict=True))


def compared(runs: Sequence[Run]) -> list[Trials]:
    return [Trials("compared", _labelled(runs))]


def around(run: Run) -> list[Trials]:
    """Turn each knob in turn. The rate goes up until a run fails."""
    options, cells = run.options, len(run.vocabulary) ** run.options.order
    small = cells <= _SMALL_TABLE
    steps = min(_STEPS, max(_WORK // (cells if small else len(run.experiment.tied.cells.count)), 20))
    rate = working_rate(run.path) if run.diverged else run.lr
    usual = {"lr": rate, "steps": steps, "init_scale": options.init_scale * small}

    def turned(base: Run, knob: str, values: Sequence[float]) -> list[Run]:
        settings = usual if base is run else {"lr": base.lr}
        return [base.again(**settings | {knob: float(f"{value:.3g}")}) for value in values]

    rates = turned(run, "lr", [rate / 10, rate, rate * 5])
    for factor in (30, 300, 3000):
        if (wild := turned(run, "lr", [rate * factor])[0]).diverged:
            break
    scales = turned(run if small else _miniature(run), "init_scale", [0, 1, 3])
    slight = 10 ** math.floor(-math.log10(run.pairs))  # just under the gradient that one pair gives
    decays = turned(run, "weight_decay", [0, slight, 100 * slight, 1000 * slight])
    return [
        Trials("lr", _labelled([*rates, wild])),
        Trials("init_scale", _labelled(scales), not small),
        Trials("weight_decay", _labelled(decays)),
    ]


def orders(run: Run) -> Orders | None:
    """Count the text at orders from 1 to past the run's own."""
    whole, order = run.experiment, run.options.order
    if whole.held_out is None:
        return None
    experiment = Experiment(*_samples(whole), 1, whole.work)
    tried = sorted({1, 2, 3, 4, 5, order, min(order + 1, MAX_ORDER)})
    losses = {n: {kind: experiment.held_out_loss(kind, n) for kind in ("add-k", "kneser-ney")} for n in tried}
    return Orders(losses, len(experiment.training))
