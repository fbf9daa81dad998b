"""Build a table from n-grams that are listed in any order, by the road that counting takes.

An n-gram's probability is one window, with the number in an extra column. Its back-off weight is another, whose
context is the whole n-gram and whose token is `<s>`, which nothing predicts.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gradgram.counts.levels import count_levels
from gradgram.counts.shards import Shard, Shards, Stem, batch_size
from gradgram.counts.windows import drawn
from gradgram.runtime.kernels import Array, kernel
from gradgram.runtime.store import Stored, discard
from gradgram.runtime.workspace import Workspace
from gradgram.table.pack import Layer, collect, pack


@kernel
def _list(ids: Array, logs: Array, backoffs: Array, size: int, windows: Array) -> int:
    count, length, order = 0, ids.shape[1], windows.shape[1] - 1
    for row in range(len(ids)):
        for column in range(order - 1):
            windows[count, column] = ids[row, length - 2 - column] if column < length - 1 else size + 1
        windows[count, order - 1], windows[count, order] = ids[row, length - 1], logs[row]
        count += ids[row, length - 1] != size
        if length < order:
            for column in range(order - 1):
                windows[count, column] = ids[row, length - 1 - column] if column < length else size + 1
            windows[count, order - 1], windows[count, order] = size, backoffs[row]
            count += backoffs[row] & 0x7FFFFFFF != 0
    return count


def as_windows(ids: Array, logs: Array, backoffs: Array, order: int, size: int) -> Array:
    """N-grams of one length, as rows of ids in reading order, with their log10 probabilities and back-off weights."""
    windows = np.empty((len(ids) * (1 + (ids.shape[1] < order)), order + 1), np.int32)
    numbers = (np.require(array, np.float32, ["C", "W"]).view(np.int32) for array in (logs, backoffs))
    return windows[: _list(np.require(ids, np.int32, ["C", "W"]), next(numbers), next(numbers), size, windows)]


@dataclass(frozen=True)
class _Batch:
    parts: list[Stored]

    def windows(self, share: float = 1.0) -> Array:
        if share < 1:
            return np.concatenate([part[:][drawn(len(part), share)] for part in self.parts])
        windows = np.concatenate([part[:] for part in self.parts])
        while self.parts:  # they are dealt out only once
            discard(self.parts.pop())
        return windows


def _layers(skipped: int, shard: Shard) -> list[Layer]:
    windows = shard.windows()
    numbers = np.append(windows[:, shard.order].view(np.float32), np.float32(0))
    layers = []
    for level in count_levels(shard, windows)[skipped:]:
        values, is_weight = numbers[level.ended], level.word == shard.size
        weights = np.flatnonzero(is_weight)
        backoff = np.zeros(len(level.token), np.float32)
        backoff[level.context[weights]] = values[weights]
        listed = (level.ended >= 0) & ~is_weight
        layers.append(Layer(level.token, level.parent, backoff, level.context, level.word, values, listed))
    return layers


def deal_listed(parts: list[Stored], order: int, size: int, work: Workspace) -> Shards:
    """Shards of the results of `as_windows`. It empties `parts`, to free them as it goes."""
    total = sum(map(len, parts))
    batches, room = list[_Batch](), 0
    for part in parts:
        if room <= 0:
            batches.append(_Batch([]))
            room = batch_size(total, order + 1, work)
        batches[-1].parts.append(part)
        room -= len(part)
    parts.clear()
    return Shards(batches, total, order, size, work)


def from_windows(parts: list[Stored], order: int, size: int, work: Workspace) -> tuple[list[int], Array]:
    """A table's `ngrams` and `cells`, from the results of `as_windows`. It empties `parts`.

    Every token must be listed as a unigram. Of an n-gram that is listed twice, the later one counts.
    """
    total, ngrams = sum(map(len, parts)), [0] * order
    shards = deal_listed(parts, order, size, work)

    def stem_layer(stem: Stem) -> Layer:
        layer = _layers(0, shards.shard(stem, stem.own))[0]
        token = np.array(stem.context[-1:] or [0])
        return layer._replace(token=token, parent=token * 0, backoff=layer.backoff.sum(keepdims=True))

    pieces = pack(shards.root, stem_layer, shards.shard, partial(_layers, 1), size, ngrams, work)
    return ngrams, collect(pieces, total, work)
