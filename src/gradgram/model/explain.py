"""Score text token by token: as `Token`s, or as columns that can be printed in bulk."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.model.score import Scorer
from gradgram.runtime.arrays import Bytes, Float64s, Ids
from gradgram.table.cells import LN10
from gradgram.text.blocks import Block
from gradgram.text.corpus import Corpus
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
        return map(Token, names, self.surprise.tolist(), self.order.tolist(), unknown)


def _spelled(scorer: Scorer, text: Iterable[Block] | Corpus) -> Iterator[Spans]:
    """A text's tokens and markers, a run at a time."""
    if not isinstance(text, Corpus):
        return (scorer.tokenizer.running(piece).tokens for piece in scorer.tokenizer.pieces(text))
    scorer.checked(text).check_against(scorer.vocabulary)
    data, starts, ends = text.vocabulary.spans()
    starts, ends = (np.append(edges, np.int32(OPEN)) for edges in (starts, ends))  # <s> has the next id
    return (Spans(data, starts[chunk[:]], ends[chunk[:]]) for chunk in text.chunks)


def explain(scorer: Scorer, text: Iterable[Block] | Corpus) -> Iterator[Columns]:
    ids = np.empty(0, np.int32)
    for tokens in _spelled(scorer, text):
        distinct, name, _ = Vocabulary.intern(tokens, expected=1 << 15)
        ids, first = scorer.after(ids, scorer.ids(tokens))
        logs, orders = scorer.table.score(ids, first)
        if np.isnan(logs).any():
            raise DamagedModelError
        predicted = ids[first:] != scorer.opener
        name = name[len(name) - len(logs) :][predicted]
        unknown = (scorer.ids(distinct.spans()) == scorer.unknown).tolist()
        name[name < 0] = len(distinct)
        yield Columns([*distinct, STOP], [*unknown, False], name, 0.0 - logs[predicted] * LN10, orders[predicted])
