"""What all the runs on one text share: its split, its counts, and the counted models to compare with."""

import math
import shutil
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from gradgram.counts.counts import Counts, holds_ngram
from gradgram.errors import GradgramError
from gradgram.estimate.counted import smoothed
from gradgram.estimate.descent.cells import Dense, Tied
from gradgram.estimate.descent.pairs import Pairs, pairs_of
from gradgram.model.model import Model
from gradgram.options.estimating import Descent, Smoothing
from gradgram.options.resources import Resources
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.text.vocabulary import Vocabulary

_DENSE_BYTES = 150  # for each cell of a random start: its constants, its state and its place in the model


def lasting_workspace(resources: Resources) -> Workspace:
    """A workspace that is cleaned up when it is dropped, since runs read spilled text for as long as they live."""
    work = Workspace(resources)
    # The pool's threads end by themselves. To wait for them would deadlock when the collector runs in a new thread.
    weakref.finalize(work, shutil.rmtree, work.store.folder, ignore_errors=True)
    return work


@dataclass(eq=False)
class Experiment:
    training: Corpus
    held_out: Corpus | None  # in the training text's vocabulary
    order: int
    work: Workspace
    text: Corpus | None = None  # this and the rest: what it was made from, with every token as it was read
    valid: Corpus | None = None
    seed: int = 0
    names: Sequence[str] = ()  # of the text's files

    def __post_init__(self) -> None:
        self._counts: dict[int, Counts] = {}
        self._models: dict[tuple[str, int], Model] = {}

    @classmethod
    def of(
        cls, text: Corpus, valid: Corpus | None, options: Descent, work: Workspace, names: Sequence[str] = ()
    ) -> "Experiment":
        """Without `valid`, a tenth of the text is held out."""
        order, origin = options.order, (text, valid, options.seed, names)
        training, held_out = text.split(options.seed, work) if valid is None else text.beside(valid, work)
        if len(training) and holds_ngram(held_out, order):
            return cls(training, held_out, order, work, *origin)
        if valid is not None:
            raise GradgramError(f"The held-out text holds no {order}-gram. Lower `order`, or give `valid` more text.")
        note("There is too little text to hold any out, so there is no held-out loss. Add text, or give `valid`.")
        return cls(text, None, order, work, *origin)

    def __getstate__(self) -> dict[str, Any]:
        """The texts come along, even if they were spilled. Counts and models are made again when they are needed."""
        state = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "work"}
        texts = {name: text for name, text in state.items() if isinstance(text, Corpus)}
        return state | {name: replace(text, chunks=[ids[:] for ids in text.chunks]) for name, text in texts.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, work=lasting_workspace(Resources()))
        self.__post_init__()

    @cached_property
    def held_out_as_read(self) -> Corpus | None:
        """The held-out text, with the spelling of the tokens that the training text lacks."""
        if self.valid or not (self.text and self.held_out):
            return self.valid or self.held_out
        closed = self.text.tokenizer.unlimited(closed_vocab=True)
        held_out = replace(self.text, tokenizer=closed).split(self.seed, self.work)[1]
        return replace(held_out, tokenizer=self.text.tokenizer)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.training.vocabulary

    @property
    def blind_loss(self) -> float:
        return math.log(len(self.vocabulary))

    def counts(self, order: int) -> Counts:
        if order not in self._counts:
            self._counts = {known: counts for known, counts in self._counts.items() if known == self.order}
            self._counts[order] = Counts(self.training, order, self.work)
        return self._counts[order]

    @cached_property
    def _pairs(self) -> tuple[Pairs, Pairs]:
        training = pairs_of(self.counts(self.order))
        held = pairs_of(Counts(self.held_out, self.order, self.work)) if self.held_out else Pairs.none(self.order)
        return training, held

    @cached_property
    def tied(self) -> Tied:
        return Tied(*self._pairs, self.vocabulary)

    @cached_property
    def dense(self) -> Dense:
        size = len(self.vocabulary)
        what = f"A random start for {size:,} tokens at order {self.order}"
        self.work.require(float(size) ** self.order * _DENSE_BYTES, what, "Use `init_scale=0` or `max_vocab`")
        return Dense(*self._pairs, self.vocabulary, self.training.tokenizer.stop(self.vocabulary))

    def counted(self, smoothing: Smoothing, order: int) -> Model:
        """A model of the training text, by one of the formulas."""
        if (smoothing, order) not in self._models:
            self._models[smoothing, order] = smoothed(self.counts(order), smoothing)
        return self._models[smoothing, order]

    def loss_of(self, model: Model) -> float | None:
        return model.score(self.held_out, threads=self.work.threads).loss if self.held_out else None

    def held_out_loss(self, smoothing: Smoothing, order: int) -> float | None:
        """None where the text is too short for this order."""
        enough = self.held_out and holds_ngram(self.training, order) and holds_ngram(self.held_out, order)
        return self.loss_of(self.counted(smoothing, order)) if enough else None
