"""`train`: from text to a run of gradient descent."""

from typing import Any

from gradgram.estimate.descent.experiment import Experiment
from gradgram.estimate.descent.run import Run
from gradgram.options.estimating import Descent, Optimizer
from gradgram.runtime.progress import note
from gradgram.text.corpus import Source


def train(
    source: Source,
    order: int = Descent.order,
    *,
    optimizer: Optimizer = Descent.optimizer,
    lr: float | None = None,
    steps: int | None = None,
    init_scale: float = Descent.init_scale,
    weight_decay: float = Descent.weight_decay,
    seed: int = Descent.seed,
    valid: Source | None = None,
    **options: Any,
) -> Run:
    """Learn a table from a `Corpus`, or files, by full-batch gradient descent.

    Unless `valid` gives held-out text, a tenth is held out. Without `steps`, it runs until the training loss is within
    0.01 of its floor or stops improving, for at most 10,000 steps. The other options are those of `read`, and
    `threads`, `memory` and `work_dir`.
    """
    descent = Descent(order, optimizer, lr, steps, init_scale, weight_decay, seed)
    run = Run(Experiment(source, valid, order, seed, options), descent)
    for warning in run.warnings():
        note(warning)
    return run
