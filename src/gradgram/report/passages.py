"""Text with a figure on each token: held-out text with its surprise, and samples with the places that are new."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.model import Model
from gradgram.model.score import Scorer
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Ids
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.text import sources
from gradgram.text.sources import Block
from gradgram.text.vocabulary import START, STOP, UNKNOWN, Vocabulary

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


def first_ids(model: Model, blocks: Iterable[Block]) -> Ids:
    """The start of a text, read by a model's rules."""
    with Workspace(Resources(threads=1)) as work:
        chunks = Scorer(model.table).running_ids(blocks, work)
        return next((ids for ids in chunks if len(ids)), np.empty(0, np.int32))


def words(model: Model, ids: Ids) -> list[Word]:
    """Each token of some running text, as a model finds it."""
    logs, orders = model.table.score(np.array(ids))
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


def excerpt(model: Model, passage: list[Word]) -> list[Word]:
    """As much of a text as is pleasant to read, up to the end of a sequence if one ends near there."""
    passage = passage[: 330 if by_characters(model) else 130]
    end = max((at + 1 for at, word in enumerate(passage) if word.token == STOP), default=0)
    return passage[:end] if end > len(passage) / 2 else passage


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
        if sum(map(len, found)) >= 4 * length:
            break
        ids = first_ids(model, sources.from_texts([text]))
        found.append(words(judge, ids[ids != model.vocabulary.stop]))  # a sample that is cut short has no </s>
    return found


def gains(shorter: list[Word], longer: list[Word]) -> list[Tokens]:
    """The two contexts after which a longer memory saves the most surprise."""
    saved = defaultdict[Tokens, float](float)
    for before, after in zip(shorter, longer, strict=True):
        if before.surprise is not None and after.surprise is not None:
            saved[before.context] += before.surprise - after.surprise
    return sorted((context for context in saved if saved[context] > 0), key=saved.__getitem__, reverse=True)[:2]
