"""Group n-grams that are listed in any order, with their probabilities and back-off weights.

An n-gram's probability is one window, with the number in an extra column. Its back-off weight is another, whose
context is the whole n-gram and whose token is `<s>`, which nothing predicts.
"""

from dataclasses import dataclass

import numpy as np

from gradgram.runtime.arrays import Array, Ids, Int32s
from gradgram.runtime.kernels import kernel
from gradgram.runtime.store import Stored, discard
from gradgram.runtime.workspace import Workspace
from gradgram.tree.shards import Shards, batch_size, drawn

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000  # of a float32's bits


def listing(ids: Array, logs: Array | float, backoffs: Array | float = 0) -> Int32s:
    """N-grams of one length as one int32 array: ids in reading order, then log10 probability and back-off weight.

    A probability of NaN lists only the weight. A shorter n-gram may be padded in front with `padding`.
    """
    rows = np.empty((len(ids), ids.shape[1] + 2), np.int32)
    rows[:, :-2] = ids
    rows.view(np.float32)[:, -2], rows.view(np.float32)[:, -1] = logs, backoffs
    return rows


@kernel
def _unfold(rows: Int32s, size: int, windows: Ids, count: int) -> int:
    """Write the windows of a listing after the first `count`, and return how many there are then."""
    length, order = rows.shape[1] - 2, windows.shape[1] - 1
    last, log, backoff, padding = length - 1, length, length + 1, size + 1  # the first three are columns of `rows`
    for row in range(len(rows)):
        at = np.uint64(count)
        for column in range(order - 1):
            windows[at, column] = rows[row, last - 1 - column] if column < last else padding
        windows[at, order - 1], windows[at, order] = rows[row, last], rows[row, log]
        count += (rows[row, last] != size) & ((rows[row, log] & _MAGNITUDE) <= _INFINITY)  # not <s>, and not NaN
        if length < order:
            at = np.uint64(count)
            for column in range(order - 1):
                windows[at, column] = rows[row, last - column] if column < length else padding
            windows[at, order - 1], windows[at, order] = size, rows[row, backoff]
            count += (rows[row, backoff] & _MAGNITUDE) != 0
    return count


def _most_windows(part: Stored, order: int) -> int:
    return len(part) * (1 + (part.shape[1] - 2 < order))


@dataclass(frozen=True)
class _ListingBatch:
    parts: list[Stored]
    order: int
    size: int

    def windows(self, share: float = 1.0) -> Ids:
        parts = [part[:][drawn(len(part), share)] for part in self.parts] if share < 1 else self.parts
        windows = np.empty((sum(_most_windows(part, self.order) for part in parts), self.order + 1), np.int32)
        count = 0
        while parts:  # the whole parts are dealt out only once, and then freed
            count = _unfold(parts[0][:], self.size, windows, count)
            discard(parts.pop(0))
        return windows[:count]


def group_listings(parts: list[Stored], order: int, size: int, work: Workspace) -> Shards:
    """Shards of some listings. It empties `parts`, to free them as it goes."""
    total = sum(_most_windows(part, order) for part in parts)
    batches, room = list[_ListingBatch](), 0
    for part in parts:
        if room <= 0:
            batches.append(_ListingBatch([], order, size))
            room = batch_size(total, order + 1, work)
        batches[-1].parts.append(part)
        room -= _most_windows(part, order)
    parts.clear()
    return Shards(batches, total, order, size, work)
