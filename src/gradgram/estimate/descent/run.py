"""A `Run`: the record of one descent. Its methods only ask the modules beside it."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradgram.estimate.descent import advice, compare, replay
from gradgram.estimate.descent.descend import Trajectory, descend
from gradgram.estimate.descent.experiment import Experiment
from gradgram.estimate.descent.replay import Replay
from gradgram.estimate.descent.steps import TRAIN, VALID, rises
from gradgram.estimate.descent.table import learned_table
from gradgram.model.context import Context
from gradgram.model.model import Model
from gradgram.options.checked import checked, given
from gradgram.options.declare import require
from gradgram.options.estimating import Descent, Optimizer
from gradgram.runtime.arrays import Array, Float64s
from gradgram.runtime.notebook import as_html
from gradgram.text.vocabulary import Vocabulary

_ROUND_STEPS = (0, 1, 10, 50, 100, 200, 500, 1000, 3000, 10_000, 100_000)


class Step(NamedTuple):
    """The losses after this many updates."""

    step: int
    train_loss: float
    valid_loss: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `train` did and found. It is plain data, and pickles."""

    experiment: Experiment
    path: Trajectory
    better: Model | None  # what it went on to learn, if the table lost to Kneser-Ney
    options: Descent
    vocabulary: Vocabulary
    lr: float
    stopped: str  # at the "floor", a "plateau", the "cap", its "steps" or "overflow"
    diverged: bool
    rises: int  # on how many steps the training loss, with any weight decay, went up
    train_floor: float
    gradient_error: float
    pairs: int  # N: how many predictions the training loss averages over

    @cached_property
    def plain(self) -> Model:
        """The table of the last step."""
        return Model(learned_table(self.experiment, self.path))

    @property
    def model(self) -> Model:
        """The model to use: the one that `kept` names."""
        return self.better or self.plain

    @property
    def kept(self) -> str:
        """Which that is: "plain", "learned", or "kneser-ney" where learned smoothing found nothing to gain."""
        return str(self.better.table.about["method"]) if self.better else "plain"

    @cached_property
    def history(self) -> list[Step]:
        """The losses at every step."""
        losses = self.path.losses
        valid = losses[:, VALID].tolist() if self.experiment.held_out else [None] * len(losses)
        return list(map(Step, range(len(valid)), losses[:, TRAIN].tolist(), valid))

    @property
    def best(self) -> Step | None:
        """The step at which the held-out loss was lowest."""
        return self.history[int(np.nanargmin(self.path.losses[:, VALID]))] if self.experiment.held_out else None

    @property
    def overfits(self) -> bool:
        """Whether, after the best step, it got better at its training text and worse at held-out text."""
        best, last = self.path.losses[[(self.best or self.history[-1]).step, -1]]
        return bool(last[VALID] > best[VALID] + 0.01 and last[TRAIN] < best[TRAIN])

    @property
    def shown_steps(self) -> list[int]:
        """The steps that the command prints: round numbers, the best and the last."""
        last = self.path.steps
        return sorted({*(step for step in _ROUND_STEPS if step < last), (self.best or self.history[0]).step, last})

    @cached_property
    def count_table(self) -> compare.Losses:
        """The losses of the lesson's count table, which adds 0.01 to each cell."""
        return compare.count_table(self.experiment, self.path)

    @cached_property
    def ladder(self) -> dict[str, float | None]:
        """Held-out losses, from no knowledge to more memory than this table has."""
        return compare.ladder(self.experiment, self.path, self.better)

    @checked
    def gap(self, k: float = compare.K) -> float:
        """The largest gap between a learned probability and the count table's with `k` added, over the rows seen."""
        require(0 <= k < 1e100, "k", k, "a finite number, 0 or more")
        return compare.largest_gap(self.path, k)

    def warnings(self) -> list[str]:
        """What went wrong, if anything did, with the cure."""
        return advice.warnings(self.path)

    @checked
    def commonest(self, n: int) -> list[tuple[tuple[str, ...], int]]:
        """The `n` contexts that the training text has most often, as tokens, each with its count."""
        require(n >= 1, "n", n, "1 or more")
        return self.path.layout.pairs.commonest(n, self.vocabulary)

    @checked
    def replay(self, contexts: Collection[Context], steps: Collection[int], tokens: Array | None = None) -> Replay:
        """Some rows at some steps, in rising order. `tokens`, a row of ids for each context, picks the columns."""
        return replay.replay(self.path, replay.windows(self.experiment, contexts), list(steps), tokens)

    @checked
    def logits(self, context: Context, step: int | None = None) -> Float64s:
        """A context's row of the table, over `vocabulary`, at any step: by default, the last."""
        return self.replay([context], [self.path.steps if step is None else step]).logits.ravel()

    @checked
    def gradient(self, context: Context, step: int | None = None) -> Float64s:
        """The gradient of the training loss for that row, without the weight decay."""
        return self.replay([context], [self.path.steps if step is None else step]).gradient.ravel()

    @checked
    def matrix(self, step: int | None = None) -> Float64s:
        """All the logits, W, with an axis of ids for each token of an n-gram. In a context, `</s>` stands for `<s>`."""
        return replay.matrix(self.experiment, self.path, self.path.steps if step is None else step)

    @checked
    def again(
        self,
        *,
        optimizer: Optimizer | None = None,
        lr: float | None = None,
        steps: int | None = None,
        init_scale: float | None = None,
        weight_decay: float | None = None,
        seed: int | None = None,
        order: int | None = None,
        plain: bool | None = None,
    ) -> "Run":
        """Another run with some options changed. It has the same split, unless a new `seed` chooses another."""
        options, old = self.options.changed(**given(Descent)), self.experiment
        if old.text is None or (options.order, options.seed) == (old.order, old.seed):
            return run_on(old, options)
        return run_on(Experiment.of(old.text, old.valid, options, old.work, old.names), options)

    def as_dict(self) -> dict[str, Any]:
        """What `gradgram train --json` prints."""
        settings = dataclasses.asdict(self.options) | {"lr": self.lr, "steps": self.path.steps}
        return settings | {
            "kept": self.kept,
            "stopped": self.stopped,
            "diverged": self.diverged,
            "vocabulary": len(self.vocabulary),
            "train_pairs": self.pairs,
            "gradient_error": self.gradient_error,
            "train_floor": self.train_floor,
            "count_table": self.count_table._asdict(),
            "max_gap": self.gap(),
            "max_gap_raw": self.gap(0),
            "best_step": self.best and self.best.step,
            "ladder": dict(self.ladder),
            "alike": self.better and self.better.info()["about"].get("alike"),
            "history": [step._asdict() for step in self.history],
        }

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        last = self.history[-1]
        held_out = "" if last.valid_loss is None else f", held-out {last.valid_loss:.3f}"
        kept = f"; kept {self.kept} smoothing" if self.better else ""
        method = f"{self.options.optimizer} at {self.lr:g}"
        return f"<Run of {last.step:,} steps, {method}: loss {last.train_loss:.3f}{held_out}{kept}>"


def run_on(experiment: Experiment, options: Descent) -> Run:
    path = descend(experiment.dense if options.init_scale else experiment.tied, options)
    return Run(
        experiment,
        path,
        better=None if options.plain else compare.better_model(experiment, path),
        options=options,
        vocabulary=experiment.vocabulary,
        lr=path.lr,
        stopped=path.stopped,
        diverged=path.diverged,
        rises=rises(path.losses),
        train_floor=path.floor,
        gradient_error=path.gradient_error,
        pairs=int(path.layout.cells.pairs),
    )
