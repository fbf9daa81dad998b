"""Turn ids into the windows that the tree groups: one for each predicted token."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gradgram.runtime.arrays import Ids, Int64s
from gradgram.runtime.kernels import kernel
from gradgram.runtime.store import Stored
from gradgram.text.corpus import Corpus
from gradgram.tree.shards import drawn


@kernel
def _fill(ids: Ids, positions: Int64s, start: int, windows: Ids) -> None:
    depth, padding = windows.shape[1] - 1, start + 1  # nothing comes before <s>
    for row in range(len(positions)):
        at = positions[row]
        windows[row, depth] = token = ids[np.uint64(at)]
        for column in range(depth):
            older = ids[np.uint64(max(at - 1 - column, 0))]
            windows[row, column] = token = older if token < start else max(older, padding)


def windows_at(ids: Ids, positions: Int64s, order: int, start: int) -> Ids:
    windows = np.empty((len(positions), order), np.int32)
    _fill(ids, positions, start, windows)
    return windows


@dataclass(frozen=True)
class Stretch:
    """A run of a corpus that one task turns into windows."""

    before: Ids  # the ids that lead up to it, in a stream
    slices: list[tuple[Stored, int, int]]
    order: int
    start: int  # the id of <s>
    context_only: int  # how many of the text's first tokens are not predicted

    def windows(self, share: float = 1.0) -> Ids:
        """Its windows, or a random share of them."""
        ids = np.concatenate([self.before, *(chunk[low:high] for chunk, low, high in self.slices)])
        if share < 1:
            positions = drawn(len(ids), share)
            positions = positions[ids[positions] != self.start]
        else:
            positions = np.flatnonzero(ids != self.start)
        first = max(self.context_only, len(self.before))
        return windows_at(ids, positions[positions.searchsorted(first) :], self.order, self.start)


def _slices(chunks: Iterable[Stored], size: int) -> Iterator[list[tuple[Stored, int, int]]]:
    group: list[tuple[Stored, int, int]] = []
    room = size
    for chunk in chunks:
        low = 0
        while low < len(chunk):
            high = min(low + room, len(chunk))
            group.append((chunk, low, high))
            room, low = room - (high - low), high
            if not room:
                yield group
                group, room = [], size
    if group:
        yield group


def stretches(corpus: Corpus, order: int, size: int) -> list[Stretch]:
    """The corpus in runs of `size` ids."""
    found, before = [], np.empty(0, np.int32)
    context_only = corpus.tokenizer.framing.context_only(order)
    for group in _slices(corpus.chunks, size):
        found.append(Stretch(before, group, order, corpus.vocabulary.start, context_only))
        tails = (chunk[max(low, high - order) : high] for chunk, low, high in group[-order:])
        before = np.concatenate([before, *tails])
        before = before[max(len(before) - (order - 1), 0) :]
    return found
