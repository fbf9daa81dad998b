"""Everything that a page shows, each part worked out when it is first asked for."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradgram.errors import GradgramError
from gradgram.estimate.descent.run import Run
from gradgram.model.model import Model
from gradgram.options.estimating import MAX_ORDER
from gradgram.report import passages, rows, trials
from gradgram.report.passages import Tokens, Word
from gradgram.report.rows import CloseUp, Grid
from gradgram.report.trials import Orders, Trials
from gradgram.runtime.files import PathLike
from gradgram.text.vocabulary import UNKNOWN

_READ = 10_000  # tokens of held-out text that are looked at one by one
_FRAMES = 30  # about how many steps a page replays
_LISTED = 10  # surprising words


class ScoredText(NamedTuple):
    """One model's way through the held-out text."""

    words: list[Word]  # its start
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
        if not all(isinstance(other, Run) for other in compared):
            raise GradgramError("`compared` is a list of runs. Give some from run.again.")
        self._subject, self._compared, self._valid, self._step = subject, compared, valid, step
        self.order = subject.options.order if isinstance(subject, Run) else subject.order
        self.vocabulary = subject.vocabulary
        tokenizer = (subject.experiment.training if isinstance(subject, Run) else subject.table).tokenizer
        self.text, self.framing = tokenizer.options, tokenizer.framing

    @property
    def model(self) -> Model | None:
        """A run's is the one that it kept."""
        if isinstance(self._subject, Model):
            return self._subject
        return None if self._subject.diverged else self._subject.model

    @cached_property
    def steps(self) -> list[int]:
        if not self.run:
            return [0]
        last = max(len(self.run.history) - 1 - (self.run.stopped == "overflow"), 0)  # an overflow has nothing to draw
        printed = (step for step in self.run.shown_steps if step <= last)
        return sorted({*rows.spaced_steps(last, _FRAMES), *printed, self._step or 0})

    @cached_property
    def _common(self) -> Counter[Tokens]:
        return rows.common_contexts(self._subject)

    @cached_property
    def grid(self) -> Grid:
        if isinstance(self._subject, Run):
            return rows.grid_of_run(self._subject, self._common, self.steps)
        return rows.grid_of_model(self._subject, self._common)

    @cached_property
    def searchable(self) -> list[Tokens]:
        return rows.searchable(self._subject, self._common)

    @cached_property
    def needed(self) -> list[Tokens]:
        """The contexts that a click can choose, starting with the grid's; then the last ones to fall back on."""
        words = [*(self.scored[0].excerpt if self.scored else []), *(word for _, word in self.surprising)]
        words += [word for sample in self.samples for word in sample]
        unknown = [(UNKNOWN,)] if self.order > 1 and UNKNOWN in self.vocabulary else []
        return list(dict.fromkeys([*self.grid.contexts, *map(self.row_of, words), *unknown, ()]))

    def row_of(self, word: Word) -> Tokens:
        """The part of a word's context that this model remembers."""
        return passages.ending(word.context, self.order - 1)

    def close_ups(self, contexts: list[Tokens]) -> list[CloseUp]:
        """A run's table has no row for a shorter context, so a smoothed model of the same text answers for those."""
        if isinstance(run := self._subject, Model):
            return rows.close_ups_of_model(run, contexts)
        found, opener = dict[Tokens, CloseUp](), self.framing.opening
        if whole := [each for each in contexts if len(each) == self.order - 1 or (opener and each[:1] == opener)]:
            found |= zip(whole, rows.close_ups_of_run(run, whole, self.steps), strict=True)
        if shorter := [each for each in contexts if each not in found]:
            smoothed = run.better or run.experiment.counted("kneser-ney", self.order)
            found |= zip(shorter, rows.close_ups_of_model(smoothed, shorter), strict=True)
        return [found[context] for context in contexts]

    @cached_property
    def trials(self) -> list[Trials]:
        if not self.run:
            return []
        return trials.compared([self.run, *self._compared]) if self._compared else trials.around(self.run)

    @cached_property
    def orders(self) -> Orders | None:
        return trials.orders(self.run) if self.run else None

    @property
    def has_ladder(self) -> bool:
        return bool(self.run and self.run.best and not self.run.diverged)

    @property
    def alike(self) -> dict[str, list[str]]:
        """A few common words, each with those that the model finds most alike. A file's `about` can hold anything."""
        alike = self.model.info()["about"].get("alike") if self.model else None
        if not isinstance(alike, dict):
            return {}
        return {word: list(map(str, others)) for word, others in alike.items() if isinstance(others, list)}

    @cached_property
    def longer(self) -> Model | None:
        """The count table with one more token of memory. It lists exactly the n-grams of the training text."""
        if not self.run or self.order == MAX_ORDER:
            return None
        experiment = self.run.experiment
        too_short = len(experiment.training) <= self.framing.context_only(self.order + 1)
        return None if too_short else experiment.counted("add-k", self.order + 1)

    @cached_property
    def scored(self) -> list[ScoredText]:
        """A model's; or a run's table's, and then that of the model that it kept or else of the longer count table."""
        model, run = self.model, self.run
        if model and run and (held_out := run.experiment.held_out_as_read):
            read = [(passages.explained(run.plain, held_out, _READ), run.ladder["model"])]
            if run.better:
                read.append((passages.explained(run.better, held_out, _READ), run.ladder["learned"]))
            elif self.longer and (words := passages.explained(self.longer, held_out, _READ)):
                skipped = 0 if self.framing.opening else 2  # a stream's words start later for a longer memory
                own = read[0][0][skipped:][: len(words)]
                read = [(own, run.ladder["model"]), (words[: len(own)], run.ladder["longer_count_table"])]
        elif model and self._valid is not None:
            if (loss := model.score(Path(self._valid)).loss) is None:
                raise GradgramError(f"There is no text to score in {self._valid}. Give some that has words.")
            read = [(passages.explained(model, Path(self._valid), _READ), loss)]
        else:
            return []
        return [ScoredText(words, passages.excerpt(model, words), loss) for words, loss in read if words]

    @property
    def _read_by_model(self) -> list[Word]:
        return self.scored[1 if self.run and self.run.better else 0].words if self.scored else []

    @cached_property
    def surprising(self) -> list[tuple[Tokens, Word]]:
        return passages.most_surprising(self._read_by_model, _LISTED)

    @cached_property
    def unknown(self) -> Counter[str]:
        """The held-out tokens that the model lacks, as the text spells them."""
        return Counter(word.token for word in self._read_by_model if word.unknown)

    @property
    def gains(self) -> list[Tokens]:
        return passages.gains(*(scored.words for scored in self.scored))

    @property
    def darkest(self) -> float:
        """The surprise that gets the full shade: a few tokens reach it, so the others are told apart."""
        surprises = sorted(word.surprise for scored in self.scored for word in scored.excerpt)
        finite = [0.0, *filter(math.isfinite, surprises)]
        return max(finite[len(finite) * 19 // 20], 0.5)

    @cached_property
    def samples(self) -> list[list[Word]]:
        """A run's are judged by the longer count table, and a model's by its own n-grams."""
        judge = self.longer if self.run else self.model
        seed = self.run.options.seed if self.run else 0
        return passages.samples(self.model, judge, seed) if self.model and judge else []
