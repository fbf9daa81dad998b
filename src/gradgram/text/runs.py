"""Recognise runs of tokens that occur in two places."""

from functools import partial

import numpy as np

from gradgram.runtime.arrays import Ids, Int32s, Int64s
from gradgram.runtime.kernels import kernel, scramble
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
def _prefixes(ids: Ids, hashes: Int64s) -> None:
    hashes[0] = running = 0
    for at in range(len(ids)):
        hashes[at + 1] = running = running * _BASE + ids[at] + 1


@kernel
def _count_repeats(
    hashes: Int64s, lasts: Ids, ends: Int32s, length: int, start: int, seen: Int64s, out: Int64s
) -> None:
    """`lasts` holds each run's last id. `seen` has four slots for each id of the longest document."""
    low = 0
    for document in range(len(ends)):
        slots, count = min(4 * (ends[document] - low), len(seen)), 0
        for slot in range(slots):
            seen[slot] = 0
        for at in range(low, ends[document] - length + 1):
            run = hashes[np.uint64(at)]
            slot = (scramble(run) * slots) >> 32
            while (seen[np.uint64(slot)] != 0) & (seen[np.uint64(slot)] != run):
                slot = slot + 1 if slot + 1 < slots else 0
            count += (seen[np.uint64(slot)] == run) & (lasts[np.uint64(at)] != start)
            seen[np.uint64(slot)] = run
        out[document], low = count, ends[document]


class Hashes:
    """A hash of any run of ids: a polynomial modulo 2^64, from those of two prefixes."""

    def __init__(self, ids: Ids) -> None:
        self._ids, self._prefixes = ids, np.empty(len(ids) + 1, np.int64)
        _prefixes(ids, self._prefixes)

    def between(self, starts: Int64s, ends: Int64s) -> Int64s:
        hashes: Int64s = self._prefixes[ends] - self._prefixes[starts] * np.int64(_BASE) ** (ends - starts)
        return hashes

    def every(self, length: int) -> Int64s:
        """Of the run of this length that starts at each position."""
        hashes: Int64s = self._prefixes[length:] - self._prefixes[:-length] * np.array([_BASE]) ** length
        return hashes

    def repeats(self, ends: Int32s, length: int, start: int) -> Int64s:
        """For the documents that stop at `ends`: how many runs each has had before that do not end in `start`."""
        seen, counts = np.empty(4 * int(np.diff(ends, prepend=0).max()), np.int64), np.empty(len(ends), np.int64)
        _count_repeats(self.every(length), self._ids[length - 1 :], ends, length, start, seen, counts)
        return counts


def _sample(length: int, bits: int, chunk: Stored) -> Int64s:
    hashes = Hashes(chunk[:]).every(length)
    sample: Int64s = hashes[(hashes >> 32) & ((1 << bits) - 1) == 0]  # by content, so that copies are drawn together
    return sample


def duplicated(corpus: Corpus, work: Workspace) -> float:
    """About what share of a corpus's long runs occur in it more than once."""
    task = partial(_sample, copy_length(corpus.tokenizer), (len(corpus) // _SAMPLED).bit_length())
    _, counts = np.unique(np.concatenate(list(work.map(task, corpus.chunks))), return_counts=True)
    return float(counts[counts > 1].sum() / max(counts.sum(), 1))
