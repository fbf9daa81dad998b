"""Text with a figure on each token: held-out text with its surprise, and samples with the places that are new."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.model import Model
from gradgram.model.score import LN10, Scorer
from gradgram.options import Resources
from gradgram.runtime.kernels import Array
from gradgram.runtime.workspace import Workspace
from gradgram.table.lookup import log_probabilities
from gradgram.text import sources
from gradgram.text.sources import Block
from gradgram.text.vocabulary import START, UNKNOWN, Vocabulary

Tokens = tuple[str, ...]


class Word(NamedTuple):
    """One token of a passage."""

    token: str
    context: Tokens  # what the model saw before it
    surprise: float | None  # None where the token is only context
    new: bool  # the model does not list this token after this whole context


def spelled(vocabulary: Vocabulary, ids: Iterable[int]) -> Tokens:
    size = len(vocabulary)
    return tuple(vocabulary[at] if at < size else START if at == vocabulary.start else UNKNOWN for at in ids)


def first_ids(model: Model, blocks: Iterable[Block]) -> Array:
    """The start of a text, read by a model's rules."""
    with Workspace(Resources(threads=1)) as work:
        chunks = Scorer(model.table).running_ids(blocks, work)
        return next((ids for ids in chunks if len(ids)), np.empty(0, np.int32))


def words(model: Model, ids: Array) -> list[Word]:
    """Each token of some running text, as a model finds it."""
    logs, orders = log_probabilities(model.table, np.array(ids))
    stream, found, context = model.table.tokenizer.options.stream, [], Tokens()
    for at, token in enumerate(spelled(model.vocabulary, ids.tolist())):
        if ids[at] == model.vocabulary.start:
            context = ()
        elif stream and at < model.order - 1:
            found.append(Word(token, context, None, False))
        else:
            found.append(Word(token, context, 0.0 - float(logs[at]) * LN10, bool(orders[at] <= len(context))))
        context = (*context, token)[max(len(context) + 2 - model.order, 0) :]
    return found


def by_characters(model: Model) -> bool:
    return model.table.tokenizer.options.tokens == "char"


def excerpt(model: Model, ids: Array) -> Array:
    """As much of a text as is pleasant to read, up to the end of a sequence if one ends near there."""
    ids = ids[: 330 if by_characters(model) else 130]
    ends = np.flatnonzero(ids == model.vocabulary.stop) + 1
    return ids[: ends[-1]] if len(ends) and ends[-1] > len(ids) / 2 else ids


def drawn(model: Model, n: int, length: int, seed: int) -> list[str]:
    """Samples; none from a model that has nothing but <unk> to say."""
    try:
        return model.sample(n, length=length, seed=seed)
    except GradgramError:
        return []


def samples(model: Model, judge: Model, seed: int) -> list[list[Word]]:
    """About a paragraph of a model's samples, as `judge` finds them."""
    length, found = 80 if by_characters(model) else 30, list[list[Word]]()
    for text in drawn(model, 30, length, seed):
        ids = first_ids(model, sources.from_texts([text]))
        if sum(map(len, found)) < 4 * length:
            found.append(words(judge, ids[ids != model.vocabulary.stop]))  # a sample that is cut short has no </s>
    return found


def mean_surprise(passage: list[Word]) -> float | None:
    surprises = [word.surprise for word in passage if word.surprise is not None]
    return math.fsum(surprises) / len(surprises) if surprises else None
