"""Build a table from n-grams that are listed in any order, by the road that counting takes.

An n-gram's probability is one window, with the number in an extra column. Its back-off weight is another, whose
context is the whole n-gram and whose token is `<s>`, which nothing predicts.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gradgram.counts.levels import count_levels
from gradgram.counts.shards import HeavyContext, Shard, Shards, batch_size
from gradgram.counts.windows import drawn
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import kernel
from gradgram.runtime.store import Stored, discard
from gradgram.runtime.workspace import Workspace
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000  # of a float32's bits


def listing(ids: Array, logs: Array | float, backoffs: Array | float = 0) -> Array:
    """N-grams of one length as one int32 array: ids in reading order, then log10 probability and back-off weight.

    A probability of NaN lists only the weight. A shorter n-gram may be padded in front with `padding`.
    """
    rows = np.empty((len(ids), ids.shape[1] + 2), np.int32)
    rows[:, :-2] = ids
    rows.view(np.float32)[:, -2], rows.view(np.float32)[:, -1] = logs, backoffs
    return rows


@kernel
def _unfold(rows: Array, size: int, windows: Array, count: int) -> int:
    """Write the windows of a listing after the first `count`, and return how many there are then."""
    length, order = rows.shape[1] - 2, windows.shape[1] - 1
    for row in range(len(rows)):
        at = np.uint64(count)
        for column in range(order - 1):
            windows[at, column] = rows[row, length - 2 - column] if column < length - 1 else size + 1
        windows[at, order - 1], windows[at, order] = rows[row, length - 1], rows[row, length]
        count += (rows[row, length - 1] != size) & (rows[row, length] & _MAGNITUDE <= _INFINITY)
        if length < order:
            at = np.uint64(count)
            for column in range(order - 1):
                windows[at, column] = rows[row, length - 1 - column] if column < length else size + 1
            windows[at, order - 1], windows[at, order] = size, rows[row, length + 1]
            count += rows[row, length + 1] & _MAGNITUDE != 0
    return count


def _most_windows(part: Stored, order: int) -> int:
    return len(part) * (1 + (part.shape[1] - 2 < order))


@dataclass(frozen=True)
class _Batch:
    parts: list[Stored]
    order: int
    size: int

    def windows(self, share: float = 1.0) -> Array:
        parts = [part[:][drawn(len(part), share)] for part in self.parts] if share < 1 else self.parts
        windows = np.empty((sum(_most_windows(part, self.order) for part in parts), self.order + 1), np.int32)
        count = 0
        while parts:  # the whole parts are dealt out only once, and then freed
            count = _unfold(parts[0][:], self.size, windows, count)
            discard(parts.pop(0))
        return windows[:count]


def _layers(skipped: int, shard: Shard) -> list[PackableLevel]:
    windows = shard.windows()
    numbers = np.append(windows[:, shard.order].view(np.float32), np.float32(0))
    layers = []
    for level in count_levels(shard, windows)[skipped:]:
        values, is_weight = numbers[level.ended], level.word == shard.size
        weights = np.flatnonzero(is_weight)
        backoff = np.zeros(len(level.token), np.float32)
        backoff[level.context[weights]] = values[weights]
        listed = (level.ended >= 0) & ~is_weight
        layers.append(PackableLevel(level.token, level.parent, backoff, level.context, level.word, values, listed))
    return layers


def deal_listed(parts: list[Stored], order: int, size: int, work: Workspace) -> Shards:
    """Shards of some listings. It empties `parts`, to free them as it goes."""
    total = sum(_most_windows(part, order) for part in parts)
    batches, room = list[_Batch](), 0
    for part in parts:
        if room <= 0:
            batches.append(_Batch([], order, size))
            room = batch_size(total, order + 1, work)
        batches[-1].parts.append(part)
        room -= _most_windows(part, order)
    parts.clear()
    return Shards(batches, total, order, size, work)


def from_listings(table: Table, parts: list[Stored], work: Workspace) -> Draft:
    """Fill an empty table from some listings. It empties `parts`.

    Every token must be listed as a unigram. Of an n-gram that is listed twice, the later one counts.
    """
    size, total = len(table.vocabulary), sum(_most_windows(part, table.order) for part in parts)
    shards = deal_listed(parts, table.order, size, work)

    def heavy_level(heavy: HeavyContext) -> PackableLevel:
        layer = _layers(0, shards.shard(heavy, heavy.own))[0]
        token = np.array(heavy.context[-1:] or [0])
        return layer._replace(token=token, parent=token * 0, backoff=layer.backoff.sum(keepdims=True))

    pieces = pack(shards.root, heavy_level, shards.shard, partial(_layers, 1), size, table.ngrams, work)
    return Draft(table, pieces, total)
