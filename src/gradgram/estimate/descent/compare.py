"""Set a learned table beside what counting gives, and go on to a better model where it falls short."""

from typing import NamedTuple

import numpy as np

from gradgram.estimate.descent.descend import Trajectory
from gradgram.estimate.descent.experiment import Experiment
from gradgram.estimate.descent.steps import VALID, log_softmax
from gradgram.estimate.registry import smoother_named
from gradgram.model.model import Model
from gradgram.options.estimating import MAX_ORDER, Counting

K = Counting.k  # the lesson's count table adds this to each cell
MARGIN = 0.02  # nats by which a table may lose to Kneser-Ney, and still be kept


class Losses(NamedTuple):
    train_loss: float
    valid_loss: float | None  # None where no text is held out


def count_table(experiment: Experiment, path: Trajectory) -> Losses:
    cells = path.layout.cells
    train_loss, valid_loss = cells.losses(cells.counted(K))
    return Losses(train_loss, valid_loss if experiment.held_out else None)


def largest_gap(path: Trajectory, k: float) -> float:
    cells = path.layout.cells
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.exp(log_softmax(cells, path.end)) - cells.counted(k))
    return float(gaps[(cells.spread(cells.totals) > 0) & (cells.width > 0)].max())


def ladder(experiment: Experiment, path: Trajectory, better: Model | None) -> dict[str, float | None]:
    order = experiment.order
    return {
        "blind_guess": experiment.blind_loss,
        "unigram": experiment.held_out_loss("add-k", 1),
        "model": float(path.losses[-1, VALID]) if experiment.held_out else None,
        "count_table": count_table(experiment, path).valid_loss,
        "kneser_ney": experiment.held_out_loss("kneser-ney", order),
        "longer_count_table": experiment.held_out_loss("add-k", order + 1) if order < MAX_ORDER else None,
        "learned": experiment.loss_of(better) if better else None,
    }


def better_model(experiment: Experiment, path: Trajectory) -> Model | None:
    """Learned smoothing of the training text, if the table loses to Kneser-Ney. Held-out text decides only that."""
    counted = experiment.held_out_loss("kneser-ney", experiment.order)
    if counted is None or path.losses[-1, VALID] <= counted + MARGIN:
        return None
    options, work = Counting(experiment.order, "learned"), experiment.work
    return Model(smoother_named("learned").estimate(experiment.training, options, None, work).finished(work))
