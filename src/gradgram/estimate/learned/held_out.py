"""Pick the examples to fit on: tokens, with their contexts, that the counts have not seen.

New text may continue the training text's documents, or bring other topics. So half of the examples come from single
lines, whose neighbours are counted, and half from whole passages. Some of each are never fitted on, but kept to
check the fit.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradgram.counts.windows import windows_at
from gradgram.runtime.arrays import Ids, Int32s
from gradgram.runtime.kernels import inline, kernel, scramble
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus

FIT, CHECK_LINES, CHECK_PASSAGES = range(3)  # what an example is for
_COUNTED = -1
_MOST_EXAMPLES = 120_000  # in one fold, which is also no more than a tenth of the text
_MOST_FOLDS, _RECOUNTED = 5, 5_000_000  # further folds are added while all together count no more tokens than this
_LINE, _PASSAGE = 256, 1024  # tokens; a longer line, or a stream, is cut into lines of this length
_CHECKED = 6  # one example in so many


class Examples(NamedTuple):
    windows: Ids
    roles: Int32s


@inline
def _lot(number: int, salt: int) -> float:
    """A number from 0 to 1 that looks random."""
    return scramble(scramble(number + (salt << 48)) * (2 * number + 1)) / 2**32


@kernel
def _assign(ids: Ids, offset: int, start: int, low: float, high: float, roles: Int32s) -> None:
    """Hold out the lines, and the passages, that draw a lot from `low` to `high`."""
    role, line = _COUNTED, -_LINE
    for at in range(len(ids)):
        if ids[at] == start or at - line == _LINE:
            role, line, passage = _COUNTED, at, (offset + at) // _PASSAGE
            if low <= _lot(passage, 1) < high:
                role = CHECK_PASSAGES if _lot(passage, 2) * _CHECKED < 1 else FIT
            elif low <= _lot(offset + at, 3) < high:
                role = CHECK_LINES if _lot(offset + at, 4) * _CHECKED < 1 else FIT
        roles[at] = _COUNTED if ids[at] == start else role


def _hold_out(corpus: Corpus, order: int, low: float, high: float) -> Iterator[tuple[Ids, Examples]]:
    """For each chunk: the ids that stay, and the examples that the others make."""
    offset, start = 0, corpus.vocabulary.start
    for chunk in corpus.chunks:
        ids, roles = chunk[:], np.empty(len(chunk), np.int32)
        _assign(ids, offset, start, low, high, roles)
        roles[: corpus.tokenizer.framing.context_only(order)] = (
            _COUNTED  # in a stream, their contexts are in another chunk
        )
        held = np.flatnonzero(roles != _COUNTED)
        yield ids[roles == _COUNTED], Examples(windows_at(ids, held, order, start), roles[held])
        offset += len(ids)


def _joined(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def plan(corpus: Corpus, tune: Corpus | None = None) -> tuple[int, int]:
    """How many folds there are, and about how many examples in each."""
    if tune is not None:
        return 1, min(_MOST_EXAMPLES, len(tune))
    return min(max(_RECOUNTED // len(corpus), 1), _MOST_FOLDS), min(_MOST_EXAMPLES, len(corpus) // 10)


def _without(corpus: Corpus, order: int, folds: range, work: Workspace) -> tuple[Corpus, Examples]:
    width = plan(corpus)[1] / len(corpus) / 2  # for lines, and as much again for passages
    chunks, parts = [], []
    for ids, part in _hold_out(corpus, order, folds.start * width, folds.stop * width):
        chunks.append(work.store.keep(ids))
        parts.append(part)
    examples = _joined(parts)
    counts = corpus.counts - np.bincount(examples.windows[:, -1], minlength=len(corpus.counts))
    return replace(corpus, chunks=chunks, counts=counts), examples


def folds(corpus: Corpus, order: int, work: Workspace) -> Iterator[tuple[Corpus, Examples]]:
    """Cross-validation: the text without one part, and that part's examples."""
    return (_without(corpus, order, range(fold, fold + 1), work) for fold in range(plan(corpus)[0]))


def never_held_out(corpus: Corpus, order: int, work: Workspace) -> Corpus:
    """The text that is counted in every fold."""
    return _without(corpus, order, range(plan(corpus)[0]), work)[0]


def tuning(tune: Corpus, order: int) -> Examples:
    """The examples in a text that is apart from the training text: all of it, or a sample if it is large."""
    lot = 1 - math.sqrt(1 - min(_MOST_EXAMPLES / len(tune), 1))  # a line has two chances to be drawn
    windows = _joined([examples for _, examples in _hold_out(tune, order, 0, lot)]).windows
    checked = (np.arange(len(windows)) // _LINE) % _CHECKED == 0
    return Examples(windows, np.where(checked, CHECK_LINES, FIT))
