"""The interface of the `kenlm` module, for `.gg` and ARPA files: scores in log10, of text that is split at spaces.

To give it to a program that imports `kenlm`, such as pyctcdecode, run this before importing that program:

    import sys, gradgram.kenlm; sys.modules["kenlm"] = gradgram.kenlm
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, total_ordering
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.formats.arpa import ZERO
from gradgram.model.model import load
from gradgram.table.hashed import Hashed
from gradgram.table.sentence import TAIL, SentenceScorer
from gradgram.table.table import Table
from gradgram.text.vocabulary import START, STOP

Word = str | bytes
_IMPOSSIBLE = -np.inf


class LoadMethod:
    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    ALL, EXPENSIVE, NONE = range(3)


@dataclass
class Config:
    """Accepted so that programs run unchanged. None of it alters a score, or how a file is opened."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


@total_ordering
class State:
    """The words so far. Two states are equal if their model remembers the same of them."""

    __slots__ = ("_ids", "_table")

    def __init__(self) -> None:
        self._ids: tuple[int, ...] = ()
        self._table: Table | None = None

    def _remembered(self) -> tuple[int, ...]:
        known = self._table.layout.remembered(np.array(self._ids, np.int32)) if self._table else 0
        return self._ids[len(self._ids) - known :]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._remembered() == other._remembered()

    def __lt__(self, other: "State") -> bool:
        return self._remembered() < other._remembered()

    def __hash__(self) -> int:
        return hash(self._remembered())

    def __copy__(self) -> "State":
        state = State()
        state._ids, state._table = self._ids, self._table
        return state

    def __deepcopy__(self, memo: object = None) -> "State":
        return self.__copy__()


class _LoadError(GradgramError, OSError):
    """`kenlm` raises an OSError for a file that it cannot load."""


class Model:
    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        try:
            self._table = table = load(os.fsdecode(path)).table
        except GradgramError as error:
            raise _LoadError(str(error)) from None
        self.path, self.order = os.path.abspath(os.fsencode(path)), table.order  # noqa: PTH100 (as kenlm has it)
        self._start, self._unknown = table.vocabulary.start, table.tokenizer.unknown(table.vocabulary)
        self._step = lru_cache(maxsize=1 << 16)(self._last_of)  # a beam search asks the same thing many times

    @cached_property
    def _whole(self) -> SentenceScorer | None:
        return SentenceScorer(self._table, self._unknown) if isinstance(self._table.layout, Hashed) else None

    @cached_property
    def _by_token(self) -> dict[Word, int]:
        return {token: index for index, token in enumerate([*self._table.vocabulary, START])}

    def _id(self, word: Word) -> int:
        return self._by_token.get(word.decode("utf-8", "replace") if isinstance(word, bytes) else word, self._unknown)

    def _last_of(self, ids: tuple[int, ...]) -> FullScoreReturn:
        """The last id's score, with probability 0 as ARPA writes it."""
        logs, orders = self._table.score(np.array(ids, np.int32), len(ids) - 1)
        if ids[-1] < self._start:
            log = logs.item()
            return FullScoreReturn(ZERO if log == _IMPOSSIBLE else log, orders.item(), ids[-1] == self._unknown)
        contexts = (np.array([ids[low:-1]]) for low in range(len(ids) - 1))  # no row lists this id, so all back off
        own = self._table.about.get("start_log10", ZERO) if ids[-1] == self._start else ZERO
        log = own + sum(max(self._table.backoffs(context).item(), ZERO) for context in contexts)
        return FullScoreReturn(log, 1, ids[-1] == self._unknown)

    def BeginSentenceWrite(self, state: State) -> None:
        state._ids, state._table = (self._start,)[: self.order - 1], self._table

    def NullContextWrite(self, state: State) -> None:
        state._ids, state._table = (), self._table

    def BaseFullScore(self, in_state: State, word: Word, out_state: State) -> FullScoreReturn:
        """A word's score after `in_state`. The state after it is written to `out_state`."""
        ids = (*in_state._ids, self._id(word))
        out_state._ids, out_state._table = ids[len(ids) == self.order :], self._table
        return self._step(ids)

    def BaseScore(self, in_state: State, word: Word, out_state: State) -> float:
        return self.BaseFullScore(in_state, word, out_state).log_prob

    def full_scores(self, sentence: Word, bos: bool = True, eos: bool = True) -> Iterator[tuple[float, int, bool]]:
        """Each word's log10 probability, the length of the n-gram that gave it, and whether it is out-of-vocabulary."""
        (self.BeginSentenceWrite if bos else self.NullContextWrite)(state := State())
        for word in _encoded(sentence).split():
            yield self.BaseFullScore(state, word, state)
        if eos:
            yield self.BaseFullScore(state, STOP, state)._replace(oov=False)

    def score(self, sentence: Word, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence. `bos` starts it after `<s>`, and `eos` adds the score of `</s>`."""
        data, whole = sentence if isinstance(sentence, bytes) else sentence.encode(), self._whole
        if whole is not None:
            if (total := whole.total(data + TAIL, bos, eos)) > _IMPOSSIBLE:
                return total
            if math.isnan(total) and whole.size < len(data):
                whole.make_room(len(data))
                return self.score(data, bos, eos)
        return sum((log for log, _, _ in self.full_scores(sentence, bos, eos)), 0.0)

    def perplexity(self, sentence: Word) -> float:
        return float(10.0 ** (-self.score(sentence) / (len(_encoded(sentence).split()) + 1)))

    def __contains__(self, word: Word) -> bool:
        return self._id(word) != self._unknown

    def __repr__(self) -> str:
        return f"<Model from {Path(os.fsdecode(self.path)).name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path,)


LanguageModel = Model


def _encoded(sentence: Word) -> bytes:
    return sentence if isinstance(sentence, bytes) else sentence.encode()
