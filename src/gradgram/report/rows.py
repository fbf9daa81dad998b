"""The rows of a table that a page holds: a grid of the commonest, and close-ups of thousands more."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradgram.estimate.descent.run import Run
from gradgram.model.context import ContextReader
from gradgram.model.model import Model
from gradgram.report.passages import Tokens, Word, drawn, ending, explained, name, opening, spelling
from gradgram.runtime.arrays import Float64s, Int64s
from gradgram.text.vocabulary import STOP, Vocabulary

OTHER = "all others"  # no token can look like this, since a token's own spaces are spelled out
LIKELY = 12  # tokens in the close-up of a row
_WHOLE, _CUT = 36, 24  # a grid shows up to the first many rows or columns whole; of more, the second many
_SEARCHED = 3000  # whole contexts that can be looked up, and as many shorter ones
_SAMPLED = 100_000  # tokens that say what is common in a model


class Grid(NamedTuple):
    """The commonest rows and columns. Where those are not the whole vocabulary, the last column adds up the rest."""

    contexts: list[Tokens]
    seen: list[int]  # how often each context occurs
    columns: list[str]
    learned: Float64s  # (steps, rows, columns)
    counted: Float64s | None = None  # (rows, columns)

    @property
    def names(self) -> list[str]:
        return list(map(name, self.contexts))


class CloseUp(NamedTuple):
    """A context's likeliest tokens. Only a row of a run's table has counts, and more than one step."""

    context: list[str]
    tokens: list[str]
    learned: list[list[float]]  # (tokens, steps)
    counts: list[int] | None = None
    seen: int | None = None


def spaced_steps(last: int, n: int) -> list[int]:
    """About `n` steps from 0 to `last`, closest together at the start, where most happens."""
    rounded = {int(float(f"{step:.2g}")) for step in np.geomspace(1, max(last, 1), n)}
    return sorted({0, last} | {step for step in rounded if step < last})


def common_contexts(subject: Run | Model) -> Counter[Tokens]:
    """Whole contexts, and how often each occurs. A model keeps no counts, so its own samples say what is common."""
    if isinstance(subject, Run):
        return Counter(dict(subject.commonest(_SEARCHED)))
    words = explained(subject, drawn(subject, _SAMPLED // 10, 50, seed=0), _SAMPLED)
    return Counter(word.context for word in words) or Counter({opening(subject): 0})


def searchable(subject: Run | Model, whole: Counter[Tokens]) -> list[Tokens]:
    """The contexts to look up, commonest first: whole ones, and the shorter ones to fall back on."""
    shorter, vocabulary = Counter[Tokens](), subject.vocabulary
    for context, seen in whole.items():
        for length in range(1, len(context)):
            shorter[ending(context, length)] += seen
    if isinstance(subject, Run) and subject.options.order > 2:
        counts = subject.experiment.training.counts
        shorter |= Counter({(vocabulary[at],): int(counts[at]) for at in _largest(counts, _SEARCHED).tolist()})
        del shorter[STOP,]
    ranked = Counter(dict(whole.most_common(_SEARCHED) + shorter.most_common(_SEARCHED)))
    return [context for context, _ in ranked.most_common()]


def _fitting(size: int) -> int:
    return size if size <= _WHOLE else _CUT


def _largest(values: Int64s | Float64s, n: int) -> Int64s:
    return np.argsort(-values, kind="stable")[:n]


def _grid(vocabulary: Vocabulary, ranked: Sequence[tuple[Tokens, int]], ids: Int64s, *tables: Float64s) -> Grid:
    columns = [spelling(vocabulary[at]) for at in ids.tolist()]
    if len(ids) < len(vocabulary):
        columns.append(OTHER)
        rests = (np.maximum(1 - table.sum(axis=-1, keepdims=True), 0) for table in tables)
        tables = tuple(np.concatenate(parts, axis=-1) for parts in zip(tables, rests, strict=True))
    return Grid([context for context, _ in ranked], [seen for _, seen in ranked], columns, *tables)


def grid_of_run(run: Run, whole: Counter[Tokens], steps: list[int]) -> Grid:
    ranked = whole.most_common(_fitting(len(whole)))
    ids = _largest(run.experiment.training.counts, _fitting(len(run.vocabulary)))
    replay = run.replay([context for context, _ in ranked], steps, np.tile(ids, (len(ranked), 1)))
    return _grid(run.vocabulary, ranked, ids, replay.probabilities, replay.counts / replay.totals[:, None])


def grid_of_model(model: Model, whole: Counter[Tokens]) -> Grid:
    """The columns are the tokens that these rows expect most. Each row's likeliest is among them, even <unk>."""
    ranked, expected = whole.most_common(_fitting(len(whole))), np.zeros(len(model.vocabulary))
    likeliest = np.zeros(len(expected), bool)
    for context, seen in ranked:
        row = model.distribution(context)
        expected += max(seen, 1) * row
        likeliest[row.argmax()] = True
    ids = np.lexsort([-expected, ~likeliest])[: max(_fitting(len(expected)), int(likeliest.sum()))]
    ids = ids[_largest(expected[ids], len(ids))]
    return _grid(model.vocabulary, ranked, ids, np.array([[model.distribution(context)[ids] for context, _ in ranked]]))


def _short(learned: Float64s, counted: Float64s | float = 0) -> Float64s:
    """Probabilities with few digits: four decimals, and three digits of each and of its distance from the counts.

    The gradient is worked out from that distance. Each ends in 5, so rounding it again rounds as the original does.
    """
    least = np.minimum(learned, np.abs(learned - counted))
    scale = 10.0 ** np.maximum(2 - np.floor(np.log10(np.maximum(least, 1e-300))), 4)
    return np.where(least > 0, (np.floor(learned * scale) + 0.5) / scale, learned)


def _likeliest(model: Model, contexts: list[Tokens]) -> list[tuple[Int64s, Float64s]]:
    """Ids and log10 probabilities. Unlike `predict`, this does not take a short context for a sequence's start."""
    reader = ContextReader(model.table.tokenizer, model.vocabulary)
    read = ((reader.ids(context), len(context)) for context in contexts)
    return [model.table.layout.top(ids[len(ids) - length :], LIKELY) for ids, length in read]


def _spelled(vocabulary: Vocabulary, ids: Int64s) -> list[str]:
    return [spelling(vocabulary[at]) for at in ids.tolist()]


def close_ups_of_model(model: Model, contexts: list[Tokens]) -> list[CloseUp]:
    return [
        CloseUp(list(map(spelling, context)), _spelled(model.vocabulary, ids), _short(10 ** logs[:, None]).tolist())
        for context, (ids, logs) in zip(contexts, _likeliest(model, contexts), strict=True)
    ]


def close_ups_of_run(run: Run, contexts: list[Tokens], steps: list[int]) -> list[CloseUp]:
    """The tokens are those that follow each context most often."""
    ids = np.array([ids for ids, _ in _likeliest(run.experiment.counted("add-k", run.options.order), contexts)])
    replay = run.replay(contexts, steps, ids)
    learned = _short(replay.probabilities, replay.counts / np.maximum(replay.totals, 1)[:, None]).transpose(1, 2, 0)
    figures = learned.tolist(), replay.counts.astype(int).tolist(), replay.totals.astype(int).tolist()
    return [
        CloseUp(list(map(spelling, context)), _spelled(run.vocabulary, tokens), *rest)
        for context, tokens, *rest in zip(contexts, ids, *figures, strict=True)
    ]


def surprises_by_step(run: Run, words: list[Word], steps: list[int]) -> list[list[float]]:
    """What each word costs the table at each step."""
    ids = run.vocabulary.ids([word.token for word in words], run.experiment.training.tokenizer.unknown(run.vocabulary))
    replay = run.replay([word.context for word in words], steps, ids[:, None])
    with np.errstate(divide="ignore"):
        surprises: list[list[float]] = (0 - np.log(replay.probabilities[:, :, 0].T)).round(2).tolist()
    return surprises
