"""Everything that a page shows, each part worked out when it is first asked for."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.estimate.descent.run import Run
from gradgram.model.model import Model
from gradgram.options.estimating import MAX_ORDER
from gradgram.report import passages, rows, trials
from gradgram.report.passages import Tokens, Word
from gradgram.report.rows import ShownRows
from gradgram.report.trials import Orders, Trials
from gradgram.runtime.files import PathLike

_READ = 10_000  # tokens of held-out text that are looked at one by one


class ScoredText(NamedTuple):
    """One model's way through the held-out text."""

    passage: list[Word]  # its start
    excerpt: list[Word]  # the start of that
    loss: float | None  # of all of it


class Findings:
    """A part that does not apply is None or empty: a model has no steps, and a run that diverged has no model."""

    def __init__(
        self,
        subject: Run | Model,
        compared: Sequence[Run] = (),
        valid: PathLike | None = None,
        step: int | None = None,
    ) -> None:
        self.run = run = subject if isinstance(subject, Run) else None
        if run and valid is not None:
            raise GradgramError("A run has its own held-out text. Give valid to train, or report on run.model.")
        if not run and (compared or step is not None):
            raise GradgramError("A model keeps no steps to show or compare. Give the run that made it.")
        self._subject, self._compared, self._valid, self._step = subject, compared, valid, step
        self.order = subject.options.order if isinstance(subject, Run) else subject.order
        self.vocabulary = subject.vocabulary
        self.text = (subject.experiment.training if isinstance(subject, Run) else subject.table).tokenizer.options

    @property
    def model(self) -> Model | None:
        if isinstance(self._subject, Model):
            return self._subject
        return None if self._subject.diverged else self._subject.model

    @cached_property
    def rows(self) -> ShownRows:
        subject = self._subject
        return rows.of_run(subject, self._step) if isinstance(subject, Run) else rows.of_model(subject)

    @cached_property
    def trials(self) -> list[Trials]:
        if not self.run:
            return []
        return trials.compared([self.run, *self._compared]) if self._compared else trials.around(self.run)

    @cached_property
    def orders(self) -> Orders | None:
        return trials.orders(self.run) if self.run else None

    @cached_property
    def longer(self) -> Model | None:
        """The count table with one more token of memory. It lists exactly the n-grams of the training text."""
        if not self.run or self.order == MAX_ORDER:
            return None
        experiment = self.run.experiment
        too_short = self.text.stream and len(experiment.training) <= self.order
        return None if too_short else experiment.counted("add-k", self.order + 1)

    @cached_property
    def readings(self) -> list[ScoredText]:
        """The model's, and then that of the longer count table if there is one."""
        model, run = self.model, self.run
        if model and run and (held_out := run.experiment.held_out):
            ids = np.concatenate([chunk[:_READ] for chunk in held_out.chunks])
            rivals = [(model, run.history[-1].valid_loss)]
            if self.longer:
                rivals.append((self.longer, run.experiment.held_out_loss("add-k", self.order + 1)))
        elif model and self._valid is not None:
            rivals = [(model, model.score(Path(self._valid)).loss)]
            if rivals[0][1] is None:
                raise GradgramError(f"There is no text to score in {self._valid}. Give some that has words.")
            ids = passages.first_ids(model, model.table.tokenizer.blocks(self._valid))
        else:
            return []
        read = [(passages.words(rival, ids[:_READ]), loss) for rival, loss in rivals]
        return [ScoredText(passage, passages.excerpt(model, passage), loss) for passage, loss in read]

    @property
    def gains(self) -> list[Tokens]:
        return passages.gains(*(reading.passage for reading in self.readings))

    @property
    def darkest(self) -> float:
        """The surprise that gets the full shade: a few tokens reach it, so the others are told apart."""
        surprises = sorted(word.surprise or 0 for reading in self.readings for word in reading.excerpt)
        finite = [0.0, *filter(math.isfinite, surprises)]
        return max(finite[len(finite) * 19 // 20], 0.5)

    @cached_property
    def samples(self) -> list[list[Word]]:
        """A run's are judged by the longer count table, and a model's by its own n-grams."""
        judge = self.longer if self.run else self.model
        seed = self.run.options.seed if self.run else 0
        return passages.samples(self.model, judge, seed) if self.model and judge else []
