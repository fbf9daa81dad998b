"""Descend from a start until a rule says to stop."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradgram.estimate.descent.cells import Cells, Dense, Tied
from gradgram.estimate.descent.steps import OBJECTIVE, TRAIN, Stepper, gradient_error, largest_steady_rate
from gradgram.options.estimating import Descent
from gradgram.runtime.arrays import Float64s
from gradgram.runtime.progress import track

ADAM_RATE = 0.1
MOST_STEPS = 10_000  # unless `steps` says otherwise
NEAR_FLOOR = 0.01  # nats
FAR = 0.1  # nats above ln V at the start, or above the start at the end
_PATIENCE, _LEAST_GAIN = 100, 1e-4  # it has stopped improving when this many steps gain less than this

Stop = Literal["floor", "plateau", "cap", "steps", "overflow"]


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Where a descent began and ended, and its losses on the way. Any step between can be run again from these."""

    layout: Tied | Dense
    options: Descent
    lr: float
    start: Float64s  # the logit of each class of cells
    end: Float64s
    losses: Float64s  # (steps + 1, 3): the columns TRAIN, VALID and OBJECTIVE
    stopped: Stop
    floor: float  # the training loss of the raw counts, which no table can beat
    gradient_error: float

    @property
    def steps(self) -> int:
        return len(self.losses) - 1

    @property
    def diverged(self) -> bool:
        return not self.losses[-1, TRAIN] <= self.losses[0, TRAIN] + FAR


def _last_step(options: Descent) -> int:
    return MOST_STEPS if options.steps is None else options.steps


def default_rate(cells: Cells, start: Float64s, options: Descent) -> float:
    """For plain descent, the largest rate that never raises the loss."""
    if options.optimizer == "adam":
        return ADAM_RATE
    return largest_steady_rate(cells, start, options.weight_decay, _last_step(options))


def _until_stopped(stepper: Stepper, floor: float, options: Descent) -> tuple[Float64s, Stop]:
    open_ended, last = options.steps is None, _last_step(options)
    target = floor + NEAR_FLOOR if open_ended else -np.inf
    marks = list(stepper.marks(last, _PATIENCE if open_ended else last))
    parts, best, improved = [], np.inf, 0
    for mark in track(marks, "Descending", None if open_ended else len(marks)):
        parts.append(losses := stepper.advance(mark, target))
        if not target < losses[-1, TRAIN] < np.inf:
            return np.vstack(parts), "floor" if np.isfinite(losses[-1, TRAIN]) else "overflow"
        if losses[:, OBJECTIVE].min() < best - _LEAST_GAIN:
            best, improved = losses[:, OBJECTIVE].min(), mark
        if open_ended and mark - improved >= _PATIENCE:
            return np.vstack(parts), "plateau"
    return np.vstack(parts), "cap" if open_ended else "steps"


def descend(layout: Tied | Dense, options: Descent) -> Trajectory:
    cells = layout.cells
    start = np.zeros(len(cells.count))
    if options.init_scale:
        start = np.random.default_rng(options.seed).standard_normal(len(start)) * options.init_scale
    floor, _ = cells.losses(cells.counted(0))
    lr = options.lr or default_rate(cells, start, options)
    stepper = Stepper(cells, start, options.optimizer, lr, options.weight_decay)
    losses, stopped = _until_stopped(stepper, floor, options)
    error = gradient_error(cells, start)
    return Trajectory(layout, options, lr, start, stepper.logits.copy(), losses, stopped, floor, error)
