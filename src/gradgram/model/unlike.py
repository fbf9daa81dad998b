"""Tell copies of a source text from new text."""

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.score import Scorer
from gradgram.runtime.kernels import Array
from gradgram.runtime.workspace import Workspace
from gradgram.text.sources import Files
from gradgram.text.spans import CHARACTERS

WORD_RUN, CHARACTER_RUN = 12, 60  # this many tokens in a row are a copy
_BASE = 0x2545F4914F6CDD1D


class _Hashes:
    """A hash of any run of ids, from running sums modulo 2^64."""

    def __init__(self, ids: Array) -> None:
        powers, self._inverses = (
            np.full(len(ids) + 1, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 1 << 64))
        )
        self._sums = np.append(np.uint64(0), ((ids + 1).astype(np.uint64) * powers[:-1]).cumsum())

    def __call__(self, starts: Array, ends: Array) -> Array:
        hashes: Array = (self._sums[ends] - self._sums[starts]) * self._inverses[starts]
        return hashes


class Source:
    """The whole lines and long runs of some files, as the model reads them."""

    def __init__(self, files: Files, scorer: Scorer, work: Workspace) -> None:
        tokenizer, vocabulary = scorer.tokenizer, scorer.vocabulary
        self._run = CHARACTER_RUN if tokenizer.mode == CHARACTERS and not tokenizer.subwords else WORD_RUN
        self._vocabulary, self._stream = vocabulary, tokenizer.options.stream
        found, before = [np.empty(0, np.uint64)], np.empty(0, np.int32)
        for ids in scorer.running_ids(tokenizer.blocks(files), work):
            ids = np.concatenate([before, ids])
            before = ids[-self._run :] if self._stream else before
            found.append(self._pieces(np.append(ids, vocabulary.nothing))[0])
        self._hashes = np.sort(np.concatenate(found))
        if not len(self._hashes):
            raise GradgramError("There is no text in the --unlike files. Give the text that samples must not copy.")

    def _pieces(self, ids: Array) -> tuple[Array, Array]:
        """The hash and the start of every whole line and long run. `ids` ends with a marker."""
        breaks = (ids >= self._vocabulary.start) & (ids != self._vocabulary.outside) | (ids == self._vocabulary.stop)
        ends = np.flatnonzero(breaks)
        starts, hashes = np.append(0, ends[:-1] + 1), _Hashes(ids)
        passed = np.append(0, breaks.cumsum())
        runs = np.flatnonzero(passed[self._run :] == passed[: max(len(passed) - self._run, 0)])
        starts, ends = starts[ends > starts], ends[ends > starts]
        return np.append(hashes(starts, ends), hashes(runs, runs + self._run)), np.append(starts, runs)

    def new(self, ids: Array) -> Array:
        """Whether each sample is new. Each of them ends with `nothing`."""
        hashes, starts = self._pieces(ids)
        copied = self._hashes.searchsorted(hashes, "right") > self._hashes.searchsorted(hashes)
        ends = np.flatnonzero(ids == self._vocabulary.nothing)
        return np.isin(np.arange(len(ends)), ends.searchsorted(starts[copied]), invert=True)
