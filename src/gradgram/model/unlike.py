"""Tell copies of a source text from new text."""

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.score import Scorer
from gradgram.runtime.arrays import Array
from gradgram.runtime.workspace import Workspace
from gradgram.text.runs import Hashes, copy_length
from gradgram.text.sources import Files


class Source:
    """The whole lines and long runs of some files, as the model reads them."""

    def __init__(self, files: Files, scorer: Scorer, work: Workspace) -> None:
        tokenizer, vocabulary = scorer.tokenizer, scorer.vocabulary
        self._run = copy_length(tokenizer)
        self._vocabulary, self._stream = vocabulary, tokenizer.options.stream
        found, before = [np.empty(0, np.int64)], np.empty(0, np.int32)
        for ids in scorer.running_ids(tokenizer.blocks(files), work):
            ids = np.concatenate([before, ids])
            before = ids[-self._run :] if self._stream else before
            found.append(self._pieces(np.append(ids, np.int32(vocabulary.padding)))[0])
        self._hashes = np.sort(np.concatenate(found))
        if not len(self._hashes):
            raise GradgramError("There is no text in the `unlike` files. Give the text that samples must not copy.")

    def _pieces(self, ids: Array) -> tuple[Array, Array]:
        """The hash and the start of every whole line and long run. `ids` ends with a marker."""
        breaks = (ids >= self._vocabulary.start) & (ids != self._vocabulary.out_of_vocabulary) | (
            ids == self._vocabulary.stop
        )
        ends = np.flatnonzero(breaks)
        starts, hashes = np.append(0, ends[:-1] + 1), Hashes(ids)
        passed = np.append(0, breaks.cumsum())
        runs = np.flatnonzero(passed[self._run :] == passed[: max(len(passed) - self._run, 0)])
        starts, ends = starts[ends > starts], ends[ends > starts]
        return np.append(hashes.between(starts, ends), hashes.every(self._run)[runs]), np.append(starts, runs)

    def new(self, ids: Array) -> Array:
        """Whether each sample is new. Each of them ends with `padding`."""
        hashes, starts = self._pieces(ids)
        copied = self._hashes.searchsorted(hashes, "right") > self._hashes.searchsorted(hashes)
        ends = np.flatnonzero(ids == self._vocabulary.padding)
        return np.isin(np.arange(len(ends)), ends.searchsorted(starts[copied]), invert=True)
