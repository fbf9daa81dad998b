"""Recognise runs of tokens that stand in two places."""

from functools import partial

import numpy as np

from gradgram.runtime.kernels import Array, kernel
from gradgram.runtime.store import Stored
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.text.spans import CHARACTERS
from gradgram.text.tokenizer import Tokenizer

_BASE = 0x2545F4914F6CDD1D
_SAMPLED = 100_000  # runs


def copy_length(tokenizer: Tokenizer) -> int:
    """This many tokens in a row are a copy, not chance."""
    return 60 if tokenizer.mode == CHARACTERS and not tokenizer.subwords else 12


@kernel
def _prefixes(ids: Array, hashes: Array) -> None:
    hashes[0] = running = 0
    for at in range(len(ids)):
        hashes[at + 1] = running = running * _BASE + ids[at] + 1


class Hashes:
    """A hash of any run of ids: a polynomial modulo 2^64, from those of two prefixes."""

    def __init__(self, ids: Array) -> None:
        self._prefixes = np.empty(len(ids) + 1, np.int64)
        _prefixes(ids, self._prefixes)

    def between(self, starts: Array, ends: Array) -> Array:
        hashes: Array = self._prefixes[ends] - self._prefixes[starts] * np.int64(_BASE) ** (ends - starts)
        return hashes

    def every(self, length: int) -> Array:
        """Of the run of this length that starts at each position."""
        hashes: Array = self._prefixes[length:] - self._prefixes[:-length] * np.array([_BASE]) ** length
        return hashes


def _sample(length: int, bits: int, chunk: Stored) -> Array:
    hashes = Hashes(chunk[:]).every(length)
    sample: Array = hashes[hashes >> 32 & (1 << bits) - 1 == 0]  # by content, so that copies are drawn together
    return sample


def duplicated(corpus: Corpus, work: Workspace) -> float:
    """About what share of a corpus's long runs stand in it more than once."""
    task = partial(_sample, copy_length(corpus.tokenizer), (len(corpus) // _SAMPLED).bit_length())
    _, counts = np.unique(np.concatenate(list(work.map(task, corpus.chunks))), return_counts=True)
    return float(counts[counts > 1].sum() / max(counts.sum(), 1))
