"""Tell copies of a source text from new text."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.score import Scorer
from gradgram.runtime.arrays import Ids, Int64s, Mask
from gradgram.runtime.workspace import Workspace
from gradgram.text.blocks import Block
from gradgram.text.corpus import Corpus
from gradgram.text.inputs import Files
from gradgram.text.runs import Hashes, copy_length
from gradgram.text.tokenizer import Tokenizer

Unlike = Corpus | Files | Iterable[Sequence[str]]

_FILE_NAME = re.compile(r"[^\n]*\.[A-Za-z][A-Za-z0-9]{1,7}|-")


def _names_files(item: object) -> bool:
    """A string does if they exist, or if it ends in a suffix: a mistyped name must not pass for text."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    if len(item) > 4096 or "\n" in item or "\0" in item:
        return False
    return bool(_FILE_NAME.fullmatch(item) or os.path.exists(item) or ("*" in item and glob.glob(item)))  # noqa: PTH110, PTH207


def _blocks(given: Any, tokenizer: Tokenizer) -> Iterable[Block]:
    alone = isinstance(given, str | os.PathLike)
    items = [given] if alone else list(given)
    one_word = alone and len(str(given).split()) == 1
    return tokenizer.blocks(items) if one_word or all(map(_names_files, items)) else tokenizer.blocks_of(items)


class Source:
    """The whole lines and long runs of a text, as the model reads them."""

    def __init__(self, text: Unlike, scorer: Scorer, work: Workspace) -> None:
        tokenizer, vocabulary = scorer.tokenizer, scorer.vocabulary
        self._run = copy_length(tokenizer)
        self._vocabulary, self._stop = vocabulary, tokenizer.stop(vocabulary)
        found, before = [np.empty(0, np.int64)], np.empty(0, np.int32)
        for ids in scorer.running_ids(text if isinstance(text, Corpus) else _blocks(text, tokenizer), work):
            ids = np.concatenate([before, ids])
            before = before if tokenizer.framing.closing else ids[-self._run :]
            found.append(self._pieces(np.append(ids, np.int32(vocabulary.padding)))[0])
        self._hashes = np.sort(np.concatenate(found))
        if not len(self._hashes):
            raise GradgramError("There is no text in `unlike`. Give the text that samples must not copy.")

    def _pieces(self, ids: Ids) -> tuple[Int64s, Int64s]:
        """The hash and the start of every whole line and long run. `ids` ends with a marker."""
        breaks = (ids == self._vocabulary.start) | (ids == self._vocabulary.padding) | (ids == self._stop)
        ends = np.flatnonzero(breaks)
        starts, hashes = np.append(0, ends[:-1] + 1), Hashes(ids)
        passed = np.append(0, breaks.cumsum())
        runs = np.flatnonzero(passed[self._run :] == passed[: max(len(passed) - self._run, 0)])
        starts, ends = starts[ends > starts], ends[ends > starts]
        return np.append(hashes.between(starts, ends), hashes.every(self._run)[runs]), np.append(starts, runs)

    def new(self, ids: Ids) -> Mask:
        """Whether each sample is new. Each of them ends with `padding`."""
        hashes, starts = self._pieces(ids)
        copied = self._hashes.searchsorted(hashes, "right") > self._hashes.searchsorted(hashes)
        ends = np.flatnonzero(ids == self._vocabulary.padding)
        return np.isin(np.arange(len(ends)), ends.searchsorted(starts[copied]), invert=True)
