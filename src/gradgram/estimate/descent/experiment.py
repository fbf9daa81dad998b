"""What all the runs on one text share: its split, its counts, and the models to compare with."""

import math
import shutil
import weakref
from functools import cached_property
from typing import Any, NamedTuple

from gradgram.counts.counts import Counts
from gradgram.errors import GradgramError
from gradgram.estimate.counted import smoothed
from gradgram.estimate.descent.cells import Cells, Dense, Tied
from gradgram.estimate.descent.pairs import Pairs, pairs_of
from gradgram.model.model import Model
from gradgram.options.declare import take
from gradgram.options.estimating import Counting, Smoothing
from gradgram.options.resources import Resources
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Source, as_corpus

K = Counting.k  # the lesson's count table adds this to each cell
_DENSE_BYTES = 150  # for each cell of a random start: its constants, its state and its place in the model


class Losses(NamedTuple):
    train_loss: float
    valid_loss: float | None  # None where no text is held out


class Experiment:
    def __init__(self, source: Source, valid: Source | None, order: int, seed: int, options: dict[str, Any]) -> None:
        self.order, self.work = order, Workspace(Resources(**take(Resources, options)))
        # Runs read spilled text for as long as they live. The pool's threads end by themselves once it is dropped;
        # to wait for them here would deadlock when the collector runs inside a thread that is starting.
        weakref.finalize(self, shutil.rmtree, self.work.store.folder, ignore_errors=True)
        corpus = as_corpus(source, options, self.work)
        self.training, held_out = corpus.split(seed, self.work) if valid is None else corpus.beside(valid, self.work)
        self.stream = corpus.tokenizer.options.stream
        enough = len(self.training) > 0 and len(held_out) > (order - 1) * self.stream
        self.held_out = held_out if enough else None
        if not enough and valid is None:
            self.training = corpus
            note("There is too little text to hold any out, so there is no held-out loss. Add text, or give `valid`.")
        elif not enough:
            raise GradgramError(f"The held-out text holds no {order}-gram. Lower `order`, or give `valid` more text.")
        self.vocabulary = self.training.vocabulary
        self._counts: dict[int, Counts] = {}
        self._models: dict[tuple[str, int], Model] = {}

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
        return Dense(*self._pairs, self.vocabulary)

    def counted_losses(self, cells: Cells, k: float) -> Losses:
        train_loss, valid_loss = cells.losses(cells.counted(k))
        return Losses(train_loss, valid_loss if self.held_out else None)

    def counted(self, smoothing: Smoothing, order: int) -> Model:
        """The "add-k" or "kneser-ney" model of the training text."""
        if (smoothing, order) not in self._models:
            self._models[smoothing, order] = smoothed(self.counts(order), smoothing)
        return self._models[smoothing, order]

    def held_out_loss(self, smoothing: Smoothing, order: int) -> float | None:
        """None where the text is too short for this order."""
        if self.held_out is None or (self.stream and min(len(self.training), len(self.held_out)) < order):
            return None
        return self.counted(smoothing, order).score(self.held_out, threads=self.work.threads).loss

    @property
    def blind_loss(self) -> float:
        return math.log(len(self.vocabulary))
