"""The part of a table that fits on a page: its commonest rows and columns, at some steps."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.estimate.descent.run import Run
from gradgram.model.model import Model
from gradgram.report import passages
from gradgram.report.passages import Tokens
from gradgram.runtime.arrays import Float64s, Ids, Int64s
from gradgram.text import sources, visible
from gradgram.text.vocabulary import START, Vocabulary

OTHER = "all others"  # no token can look like this, since a token's own spaces are spelled out
_WHOLE, _CUT = 36, 24  # up to the first many rows or columns are all shown; of more, the second many
_LIKELY = 12  # tokens in the close-up of a row
_FRAMES = 32


class Grid(NamedTuple):
    """Some columns of the rows. Where they are not the whole vocabulary, the last one adds up the rest."""

    names: list[list[str]]  # (rows, columns)
    learned: Float64s  # (steps, rows, columns)
    counted: Float64s | None = None  # (rows, columns)
    gradient: Float64s | None = None  # (steps, rows, columns)


@dataclass(frozen=True)
class ShownRows:
    steps: list[int]
    contexts: list[Tokens]
    seen: list[int]  # how often each context occurs
    total: int  # how often any does
    common: Grid  # the same columns for every row: the commonest tokens
    likely: Grid  # each row's own likeliest tokens

    @property
    def names(self) -> list[str]:
        return list(map(name, self.contexts))


def name(context: Tokens) -> str:
    return " ".join(map(visible.token, context)) or "no context"


def _fitting(size: int) -> int:
    return size if size <= _WHOLE else _CUT


def _commonest(counts: Int64s) -> Int64s:
    return np.argsort(-counts, kind="stable")[: _fitting(len(counts))]


def _likeliest(model: Model, contexts: list[Tokens]) -> Ids:
    """Each context's likeliest ids. `predict` is quick for a few of them, however large the vocabulary."""
    rows = ([token for token, _ in model.predict(context, _LIKELY)] for context in contexts)
    return np.array([model.vocabulary.ids(tokens) for tokens in rows])


def _grid(
    vocabulary: Vocabulary,
    ids: Ids | Int64s,
    learned: Float64s,
    counted: Float64s | None = None,
    gradient: Float64s | None = None,
) -> Grid:
    names = [[visible.token(vocabulary[at]) for at in row] for row in ids.tolist()]
    if ids.shape[1] == len(vocabulary):
        return Grid(names, learned, counted, gradient)

    def with_rest(values: Float64s, whole: float) -> Float64s:
        rest = whole - values.sum(axis=-1, keepdims=True)
        return np.concatenate([values, np.maximum(rest, 0) if whole else rest], axis=-1)

    return Grid(  # a row's probabilities add up to 1, and its gradient to 0
        [[*row, OTHER] for row in names],
        with_rest(learned, 1),
        None if counted is None else with_rest(counted, 1),
        None if gradient is None else with_rest(gradient, 0),
    )


def spaced_steps(last: int, n: int) -> list[int]:
    """About `n` steps from 0 to `last`, closest together at the start, where most happens."""
    rounded = {int(float(f"{step:.2g}")) for step in np.geomspace(1, max(last, 1), n)}
    return sorted({0, last} | {step for step in rounded if step < last})


def of_run(run: Run, also: int | None = None) -> ShownRows:
    """`also` is a step to record besides the usual ones."""
    last = max(len(run.history) - 1 - (run.stopped == "overflow"), 0)  # there is nothing to draw once it overflows
    steps = sorted({*spaced_steps(last, _FRAMES), also or 0})
    ranked = run.commonest(_WHOLE + 1)
    contexts, seen = (list(column) for column in zip(*ranked[: _fitting(len(ranked))], strict=True))
    common = np.tile(_commonest(run.experiment.training.counts), (len(contexts), 1))
    likely = _likeliest(run.experiment.counted("add-k", run.options.order) if run.diverged else run.model, contexts)
    replay = run.replay(contexts, steps, np.hstack([common, likely]))
    figures = replay.probabilities, replay.counts / np.array(seen)[:, None], replay.gradient
    left, right = zip(*(np.split(values, [common.shape[1]], axis=-1) for values in figures), strict=True)
    grids = _grid(run.vocabulary, common, *left), _grid(run.vocabulary, likely, *right)
    return ShownRows(steps, contexts, seen, run.pairs, *grids)


def of_model(model: Model) -> ShownRows:
    """A model keeps no counts, so its own samples say what is common."""
    length = max(50, 2 * model.order)
    ids = passages.first_ids(model, sources.from_texts(passages.drawn(model, 1000, length, seed=0)))[:50_000]
    counts = Counter(word.context for word in passages.words(model, ids) if word.surprise is not None)
    opening = () if model.table.tokenizer.options.stream or model.order == 1 else (START,)
    ranked = counts.most_common(_fitting(len(counts))) or [(opening, 0)]
    contexts, seen, size = [context for context, _ in ranked], [count for _, count in ranked], len(model.vocabulary)
    common = np.tile(_commonest(np.bincount(ids, minlength=size)[:size]), (len(contexts), 1))
    likely = _likeliest(model, contexts)
    columns = zip(contexts, np.hstack([common, likely]), strict=True)
    learned = np.array([[model.distribution(context)[row] for context, row in columns]])
    left, right = np.split(learned, [common.shape[1]], axis=-1)
    grids = _grid(model.vocabulary, common, left), _grid(model.vocabulary, likely, right)
    return ShownRows([0], contexts, seen, max(counts.total(), 1), *grids)


def index_of(rows: ShownRows, context: str | None) -> int:
    if context is not None and context not in rows.names:
        some = ", ".join(map(repr, rows.names[:3]))
        raise GradgramError(f"The charts show only the commonest contexts, and not {context!r}. Give one like {some}.")
    return 0 if context is None else rows.names.index(context)
