"""A `Run`: one descent, what it found, and any of its rows at any step."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradgram.counts.windows import windows_at
from gradgram.errors import GradgramError
from gradgram.estimate.descent.experiment import Experiment, K, Losses
from gradgram.estimate.descent.steps import (
    OBJECTIVE,
    TRAIN,
    VALID,
    Stepper,
    gradient_error,
    largest_steady_rate,
    log_softmax,
    rises,
)
from gradgram.estimate.descent.table import learned_table
from gradgram.model.context import Context, ContextReader
from gradgram.model.model import Model
from gradgram.options.estimating import MAX_ORDER, Descent
from gradgram.runtime.arrays import Array
from gradgram.runtime.notebook import as_html
from gradgram.runtime.progress import track
from gradgram.text.vocabulary import START

ADAM_RATE = 0.1
MOST_STEPS = 10_000  # unless `steps` says otherwise
NEAR_FLOOR = 0.01  # nats
_PATIENCE, _LEAST_GAIN = 100, 1e-4  # it has stopped improving when this many steps gain less than this
_FAR = 0.1  # nats above ln V at the start, or above the start at the end


class Step(NamedTuple):
    """The losses after this many updates."""

    step: int
    train_loss: float
    valid_loss: float | None


class Replay(NamedTuple):
    """Some rows at some steps. The last axis runs over the vocabulary, or the tokens asked for."""

    counts: Array  # (contexts, V), in the training text
    logits: Array  # (steps, contexts, V)
    gradient: Array  # of the loss, without the weight decay
    probabilities: Array


class Run:
    """Get one from `train`. Its model is that of its last step."""

    def __init__(self, experiment: Experiment, options: Descent) -> None:
        self.experiment, self.options, self.vocabulary = experiment, options, experiment.vocabulary
        self._layout = experiment.dense if options.init_scale else experiment.tied
        self._cells = cells = self._layout.cells
        self._start = np.zeros(len(cells.count))
        if options.init_scale:
            self._start = np.random.default_rng(options.seed).standard_normal(len(cells.count)) * options.init_scale
        self.gradient_error = gradient_error(cells, self._start)
        self.train_floor = experiment.counted_losses(cells, 0).train_loss
        self.lr = options.lr or self._default_rate
        stepper = Stepper(cells, self._start, options.optimizer, self.lr, options.weight_decay)
        self._losses, self.stopped = self._descend(stepper)
        self._logits = stepper.logits.copy()

    @property
    def _last_step(self) -> int:
        return MOST_STEPS if self.options.steps is None else self.options.steps

    def _descend(self, stepper: Stepper) -> tuple[Array, str]:
        """Each step's losses, and why it stopped: at the "floor", a "plateau", the "cap", its "steps" or "overflow"."""
        open_ended = self.options.steps is None
        target = self.train_floor + NEAR_FLOOR if open_ended else -np.inf
        marks = list(stepper.marks(self._last_step, _PATIENCE if open_ended else self._last_step))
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

    def again(self, **changes: Any) -> "Run":
        """Another run on the same split, with other `optimizer`, `lr`, `steps`, `init_scale` or `weight_decay`."""
        if changes.get("order", self.options.order) != self.options.order:
            raise GradgramError("Another order needs other counts. Call train again.")
        return Run(self.experiment, dataclasses.replace(self.options, **changes))

    @cached_property
    def history(self) -> list[Step]:
        valid = self._losses[:, VALID].tolist() if self.experiment.held_out else [None] * len(self._losses)
        return list(map(Step, range(len(valid)), self._losses[:, TRAIN].tolist(), valid))

    @property
    def best(self) -> Step | None:
        """The step at which the held-out loss was lowest."""
        return self.history[int(np.nanargmin(self._losses[:, VALID]))] if self.experiment.held_out else None

    @property
    def pairs(self) -> int:
        """N: how many predictions the training loss averages over."""
        return int(self._cells.pairs)

    @property
    def rises(self) -> int:
        """On how many steps the training loss, with any weight decay, went up."""
        return rises(self._losses)

    @property
    def diverged(self) -> bool:
        return not self._losses[-1, TRAIN] <= self._losses[0, TRAIN] + _FAR

    @property
    def _stalled(self) -> bool:
        """Whether the rate that was asked for, and not weight decay, kept the loss from its floor."""
        short = self.stopped == "plateau" and self._losses[-1, TRAIN] > self.train_floor + _FAR
        return bool(short and not self.options.weight_decay and self.lr != self._default_rate)

    @cached_property
    def steady_rate(self) -> float:
        """The largest rate at which plain descent from this start never raises the loss."""
        return largest_steady_rate(self._cells, self._start, self.options.weight_decay, self._last_step)

    @property
    def _default_rate(self) -> float:
        return ADAM_RATE if self.options.optimizer == "adam" else self.steady_rate

    def divergence(self) -> str:
        first, last = self._losses[[0, -1], TRAIN]
        end = f"{last:.4g}" if np.isfinite(last) else "infinity"
        return f"At rate {self.lr:g} the loss diverged, from {first:.3f} to {end}. Use `lr={self._default_rate:g}`."

    def warnings(self) -> list[str]:
        """What went wrong, if anything did, with the cure."""
        found, first, blind = [], self._losses[0, TRAIN], self.experiment.blind_loss
        if first > blind + _FAR:
            found.append(
                f"The loss starts at {first:.3f}, far above ln V = {blind:.3f}: the table is confidently wrong. "
                "Use `init_scale=0.1` or 0."
            )
        if self.gradient_error > 1e-5 * max(1, first):
            found.append(f"The gradient is {self.gradient_error:.1g} away from its estimate. Do not trust this run.")
        if self.diverged:
            found.append(self.divergence())
        elif self.options.optimizer == "gd" and self.rises:
            found.append(
                f"At rate {self.lr:g} the loss rose on {self.rises:,} of {len(self._losses) - 1:,} steps. "
                f"With `lr={self.steady_rate:g}` it only falls."
            )
        elif self._stalled:
            found.append(f"At rate {self.lr:g} the loss stalled far above its floor. Use `lr={self._default_rate:g}`.")
        return found

    @cached_property
    def count_table(self) -> Losses:
        """The losses of the lesson's count table, which adds 0.01 to each cell."""
        return self.experiment.counted_losses(self._cells, K)

    def gap(self, k: float = K) -> float:
        """The largest gap between a learned probability and the count table's with `k` added, over the rows seen."""
        cells = self._cells
        with np.errstate(invalid="ignore"):
            gaps = np.abs(np.exp(log_softmax(cells, self._logits)) - cells.counted(k))
        return float(gaps[(cells.spread(cells.totals) > 0) & (cells.width > 0)].max())

    @cached_property
    def ladder(self) -> dict[str, float | None]:
        """Held-out losses, from no knowledge to more memory than this model has."""
        experiment, order = self.experiment, self.options.order
        return {
            "blind_guess": experiment.blind_loss,
            "unigram": experiment.held_out_loss("add-k", 1),
            "model": self.history[-1].valid_loss,
            "count_table": self.count_table.valid_loss,
            "kneser_ney": experiment.held_out_loss("kneser-ney", order),
            "longer_count_table": experiment.held_out_loss("add-k", order + 1) if order < MAX_ORDER else None,
        }

    @cached_property
    def model(self) -> Model:
        if not np.abs(self._logits).max() < 1e6:
            raise GradgramError(self.divergence())
        about = dataclasses.asdict(self.options) | {"lr": self.lr, "steps": len(self._losses) - 1}
        about = {"method": "gradient descent", "training_tokens": len(self.experiment.training)} | about
        del about["order"]
        return Model(learned_table(self._layout, log_softmax(self._cells, self._logits), self.experiment, about))

    def commonest(self, n: int) -> list[tuple[tuple[str, ...], int]]:
        """The contexts that the training text has most often, as tokens, each with its count."""
        pairs = self._layout.pairs
        totals = np.add.reduceat(pairs.counts, pairs.sizes.cumsum() - pairs.sizes)
        near = np.flatnonzero(totals >= np.sort(totals)[-min(n, len(totals))])
        chosen = near[np.lexsort([*pairs.contexts[near].T, -totals[near]])[:n]]
        start = self.vocabulary.start
        contexts = (reversed([at for at in context if at <= start]) for context in pairs.contexts[chosen].tolist())
        names = (tuple(START if at == start else self.vocabulary[at] for at in context) for context in contexts)
        return list(zip(names, totals[chosen].tolist(), strict=True))

    @cached_property
    def _reader(self) -> ContextReader:
        """It reads a context as the model would, even where a run that diverged has no model."""
        return ContextReader(self.experiment.training.tokenizer, self.vocabulary)

    def _window(self, context: Context) -> Array:
        ids, order = self._reader.ids(context), self.options.order
        if self.experiment.stream and len(ids) < order - 1:
            raise GradgramError(f"A row of this table has a context of {order - 1} tokens. Give that many.")
        if self.vocabulary.out_of_vocabulary in ids[len(ids) - min(len(ids), order - 1) :]:
            raise GradgramError(f"{context!r} has a token outside the closed vocabulary, so it has no row.")
        return windows_at(np.append(ids, np.int32(0)), np.array([len(ids)]), order, self.vocabulary.start)[0, :-1]

    def replay(self, contexts: Sequence[Context], steps: Sequence[int], tokens: Array | None = None) -> Replay:
        """Some rows at some steps, in rising order. Rows move on their own, so only these are run again.

        `tokens`, with a row of ids for each context, keeps only those columns.
        """
        if not len(steps) or list(steps) != sorted(steps) or not 0 <= steps[0] <= steps[-1] < len(self._losses):
            raise GradgramError(f"This run has steps 0 to {len(self._losses) - 1}. Give some of those, in order.")
        rows, columns = self._layout.rows(np.array([self._window(context) for context in contexts]))
        cells, at = self._cells.only(rows)
        stepper = Stepper(cells, self._start[at], self.options.optimizer, self.lr, self.options.weight_decay)
        states = []
        for step in steps:
            stepper.advance(step)
            states.append([stepper.logits.copy(), stepper.gradient.copy(), np.exp(log_softmax(cells, stepper.logits))])
        columns = (columns if tokens is None else np.take_along_axis(columns, tokens, axis=1)) + cells.start[:-1, None]
        return Replay(cells.count[columns], *np.array(states).swapaxes(0, 1)[:, :, columns])

    def _row(self, context: Context, step: int | None) -> Replay:
        return self.replay([context], [len(self._losses) - 1 if step is None else step])

    def logits(self, context: Context, step: int | None = None) -> Array:
        """A context's row of the table, over `vocabulary`, at any step: by default, the last."""
        return self._row(context, step).logits.ravel()

    def gradient(self, context: Context, step: int | None = None) -> Array:
        """The gradient of the training loss for that row, without the weight decay."""
        return self._row(context, step).gradient.ravel()

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self.options) | {
            "lr": self.lr,
            "steps": len(self._losses) - 1,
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
            "ladder": self.ladder,
            "history": [step._asdict() for step in self.history],
        }

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        last = self.history[-1]
        held_out = "" if last.valid_loss is None else f", held-out {last.valid_loss:.3f}"
        method = f"{self.options.optimizer} at {self.lr:g}"
        return f"<Run of {last.step:,} steps, {method}: loss {last.train_loss:.3f}{held_out}>"
