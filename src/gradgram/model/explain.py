"""Score text token by token: as `Token`s, or as columns that can be printed in bulk."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.model.score import Scorer
from gradgram.runtime.arrays import Bytes, Float64s, Ids
from gradgram.table.cells import LN10
from gradgram.text.blocks import Block
from gradgram.text.corpus import Corpus
from gradgram.text.parts import Map
from gradgram.text.spans import OPEN, Spans
from gradgram.text.vocabulary import STOP, Vocabulary


class Token(NamedTuple):
    """One prediction."""

    token: str  # as the text has it, even if it is unknown
    surprise: float  # in nats
    order: int  # of the longest n-gram that the model lists for it
    unknown: bool

    @property
    def probability(self) -> float:
        return math.exp(min(-self.surprise, 709))  # another tool's back-off weights can be of any size


class Columns(NamedTuple):
    """A run of predictions. The lists have an item for each distinct token, and the arrays one for each row."""

    names: list[str]
    unknown: list[bool]
    name: Ids
    surprise: Float64s
    order: Bytes

    def tokens(self) -> Iterator[Token]:
        index = self.name.tolist()
        names, unknown = map(self.names.__getitem__, index), map(self.unknown.__getitem__, index)
        rows = zip(names, self.surprise.tolist(), self.order.tolist(), unknown, strict=True)
        return map(tuple.__new__, repeat(Token), rows)  # a named tuple's constructor would take twice as long


class _Run(NamedTuple):
    """A run of a text's tokens and markers."""

    ids: Ids
    distinct: Vocabulary
    name: Ids  # each one's index among the distinct tokens; negative for a marker
    first: int = 0  # the ids before this index are only context


def _run(scorer: Scorer, tokens: Spans) -> _Run:
    distinct, name = Vocabulary.intern(tokens, expected=1 << 15)
    markers = np.array([scorer.vocabulary.stop, scorer.opener], np.int32)  # CLOSE and OPEN index from the end
    return _Run(np.append(scorer.ids(distinct.spans()), markers).take(name), distinct, name)


def _runs(scorer: Scorer, text: Iterable[Block] | Corpus, each: Map) -> Iterator[_Run]:
    if not isinstance(text, Corpus):
        return each(lambda piece: _run(scorer, scorer.tokenizer.running(piece).tokens), scorer.tokenizer.pieces(text))
    scorer.checked(text).check_against(scorer.vocabulary)
    data, starts, ends = text.vocabulary.spans()
    starts, ends = (np.append(edges, np.int32(OPEN)) for edges in (starts, ends))  # <s> has the next id
    return each(lambda chunk: _run(scorer, Spans(data, starts[chunk[:]], ends[chunk[:]])), text.chunks)


def _in_context(scorer: Scorer, runs: Iterable[_Run]) -> Iterator[_Run]:
    ids = np.empty(0, np.int32)
    for run in runs:
        ids, first = scorer.after(ids, run.ids)
        yield run._replace(ids=ids, first=first)


def _columns(scorer: Scorer, run: _Run) -> Columns:
    logs, orders = scorer.table.score(run.ids, run.first)
    if np.isnan(logs).any():
        raise DamagedModelError
    predicted = run.ids[run.first :] != scorer.opener
    name = run.name[len(run.name) - len(logs) :][predicted]
    name[name < 0] = len(run.distinct)
    unknown = (scorer.ids(run.distinct.spans()) == scorer.unknown).tolist()
    return Columns([*run.distinct, STOP], [*unknown, False], name, 0.0 - logs[predicted] * LN10, orders[predicted])


def explain(scorer: Scorer, text: Iterable[Block] | Corpus, each: Map = map) -> Iterator[Columns]:
    """`each` is the `map` to work with."""
    return each(partial(_columns, scorer), _in_context(scorer, _runs(scorer, text, each)))
