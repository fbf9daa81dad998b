"""Any rows of a table at any step. Rows move on their own, so only those asked for are run again."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gradgram.counts.windows import windows_at
from gradgram.errors import GradgramError
from gradgram.estimate.descent.cells import Cells, dense_rows
from gradgram.estimate.descent.descend import Trajectory
from gradgram.estimate.descent.experiment import Experiment
from gradgram.estimate.descent.steps import Stepper, log_softmax
from gradgram.model.context import Context, ContextReader
from gradgram.runtime.arrays import Array, Float64s, Ids


class Replay(NamedTuple):
    """Some rows at some steps. The last axis runs over the vocabulary, or the tokens asked for."""

    counts: Float64s  # (contexts, V), in the training text
    logits: Float64s  # (steps, contexts, V)
    gradient: Float64s  # of the loss, without the weight decay
    probabilities: Float64s
    totals: Float64s  # (contexts,): how often each occurs in the training text


def windows(experiment: Experiment, contexts: Collection[Context]) -> Ids:
    """Each context as the table keys it."""
    vocabulary, order, tokenizer = experiment.vocabulary, experiment.order, experiment.training.tokenizer
    if isinstance(contexts, str) or not len(contexts):
        raise GradgramError("`contexts` is a list of one context or more. Give one such as ['the'].")
    reader, found = ContextReader(tokenizer, vocabulary), []
    for context in contexts:
        ids = reader.ids(context)
        if len(ids) < tokenizer.framing.context_only(order):
            raise GradgramError(f"A row of this table has a context of {order - 1} tokens. Give that many.")
        found.append(windows_at(np.append(ids, np.int32(0)), np.array([len(ids)]), order, vocabulary.start)[0, :-1])
        if vocabulary.out_of_vocabulary in found[-1]:
            raise GradgramError(f"{context!r} has a token outside the closed vocabulary, so it has no row.")
    return np.array(found)


def _restarted(path: Trajectory, cells: Cells, start: Float64s, steps: Sequence[int]) -> Stepper:
    whole = all(isinstance(step, int | np.integer) for step in steps)
    if not (len(steps) and whole and list(steps) == sorted(steps) and 0 <= steps[0] <= steps[-1] <= path.steps):
        raise GradgramError(f"This run has steps 0 to {path.steps}. Give some of those, in order.")
    return Stepper(cells, start, path.options.optimizer, path.lr, path.options.weight_decay)


def replay(path: Trajectory, contexts: Ids, steps: Sequence[int], tokens: Array | None = None) -> Replay:
    size = path.layout.cells.size
    tokens = np.arange(size)[None] if tokens is None else tokens
    if tokens.dtype.kind not in "iu" or tokens.ndim != 2 or not np.all((tokens >= 0) & (tokens < size)):
        raise GradgramError(f"`tokens` holds a row of ids for each context. Give ids from 0 to {size - 1}.")
    rows, columns = path.layout.rows(contexts, tokens)
    cells, at = path.layout.cells.only(rows)
    stepper, states = _restarted(path, cells, path.start[at], steps), []
    for step in steps:
        stepper.advance(step)
        states.append([stepper.logits.copy(), stepper.gradient.copy(), np.exp(log_softmax(cells, stepper.logits))])
    columns = columns + cells.start[:-1, None]
    logits, gradient, probabilities = np.array(states).swapaxes(0, 1)[:, :, columns]
    return Replay(cells.count[columns], logits, gradient, probabilities, cells.totals)


def matrix(experiment: Experiment, path: Trajectory, step: int) -> Float64s:
    size, order, layout = len(experiment.vocabulary), experiment.order, path.layout
    what = f"The matrix for {size:,} tokens at order {order}"
    experiment.work.require(8 * float(size) ** order, what, "Ask run.logits for one row, use `max_vocab`")
    logits = path.end
    if step != path.steps:
        (stepper := _restarted(path, layout.cells, path.start, [step])).advance(step)
        logits = stepper.logits
    if path.options.init_scale:  # then every cell is a class of its own
        return logits.reshape((size,) * order).copy()
    pairs, cell, unseen = layout.listed()
    table, rows = (
        np.full((size ** (order - 1), size), logits[-1]),
        dense_rows(pairs.contexts, size, experiment.vocabulary.stop),
    )
    table[rows] = logits[unseen, None]
    table[pairs.per_pair(rows), pairs.word] = logits[cell]
    return table.reshape((size,) * order)
