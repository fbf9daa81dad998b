"""Fill a table with n-grams whose probabilities and back-off weights are given."""

from functools import partial

import numpy as np

from gradgram.runtime.arrays import Ids, Int32s, Int64s
from gradgram.runtime.kernels import choose, kernel, prefetch
from gradgram.runtime.sorting import row_order
from gradgram.runtime.store import Stored
from gradgram.runtime.workspace import Workspace
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table
from gradgram.tree.listing import group_listings
from gradgram.tree.shards import HeavyContext, Shard

_TOKEN, _PARENT, _CONTEXT, _WORD = range(4)  # the ids of a `PackableLevel`
_WEIGHT, _LOG = range(2)  # and the bits of its numbers
_CONTEXTS, _NGRAMS = range(2)


@kernel
def _contexts(order: Int64s, windows: Ids, depth: int, size: int, ids: Int64s, numbers: Int32s, counts: Int64s) -> None:
    """Walk windows in sorted order. From the first token in which one differs from the last, its contexts are new.

    The last three arguments have a row for each level, from that of the heavy context, whose length is `depth`.
    """
    word_column, padding, last = windows.shape[1] - 2, size + 1, np.uint64(0)
    for turn in range(len(order)):
        prefetch(windows, order[min(turn + 8, len(order) - 1)] * windows.shape[1])
        window, same, shared, length = np.uint64(order[turn]), turn > 0, 0, 0
        for column in range(depth, word_column):
            token = windows[window, np.uint64(column)]
            same &= token == windows[last, np.uint64(column)]
            shared, length = shared + same, length + (token != padding)
        for level in range(shared + 1, length + 1):
            new, token = np.uint64(counts[level, _CONTEXTS]), windows[window, np.uint64(depth + level - 1)]
            ids[level, _TOKEN, new], ids[level, _PARENT, new] = token, counts[level - 1, _CONTEXTS] - 1
            counts[level, _CONTEXTS], numbers[level, _WEIGHT, new] = counts[level, _CONTEXTS] + 1, 0
        word, number, own = windows[window, word_column], windows[window, word_column + 1], np.uint64(length)
        context, is_weight = counts[own, _CONTEXTS] - 1, word == size
        repeat = same & (word == windows[last, word_column]) & (not is_weight)  # the later one takes its place
        at = np.uint64(counts[own, _NGRAMS] - repeat)
        ids[own, _CONTEXT, at], ids[own, _WORD, at], numbers[own, _LOG, at] = context, word, number
        numbers[own, _WEIGHT, np.uint64(context)] = choose(is_weight, number, 0)  # <s> sorts after every word
        counts[own, _NGRAMS], last = np.int64(at) + (not is_weight), window


def _levels(skipped: int, shard: Shard) -> list[PackableLevel]:
    """The first level is the heavy context's. Unlike counting, this has no need of each n-gram's suffix."""
    windows, count = shard.windows(), shard.order - shard.depth
    order, room = row_order(windows, range(shard.depth, shard.order), shard.size + 1), len(windows) + 16
    ids, numbers = np.empty((count, 4, room), np.int64), np.empty((count, 2, room), np.int32)
    counts = np.zeros((count, 2), np.int64)
    counts[0, _CONTEXTS], ids[0, :, 0], numbers[0, _WEIGHT, 0] = 1, 0, 0
    _contexts(order, windows, shard.depth, shard.size, ids, numbers, counts)
    levels = []
    for own, (weights, logs), (contexts, ngrams) in zip(ids, numbers.view(np.float32), counts, strict=True):
        (token, parent), (context, word) = own[:_CONTEXT, :contexts], own[_CONTEXT:, :ngrams]
        listed = np.ones(ngrams, bool)
        levels.append(PackableLevel(token, parent, weights[:contexts], context, word, logs[:ngrams], listed))
    return levels[skipped:]


def from_listings(table: Table, parts: list[Stored], work: Workspace) -> Draft:
    """Fill an empty table from some of `tree.listing`'s arrays. It empties `parts`.

    Every token must be listed as a unigram. Of an n-gram that is listed twice, the later one counts.
    """
    shards = group_listings(parts, table.order, len(table.vocabulary), work)

    def heavy_level(heavy: HeavyContext) -> PackableLevel:
        level = _levels(0, shards.shard(heavy, heavy.own))[0]
        return level._replace(token=np.array(heavy.context[-1:] or [0]))

    pieces = pack(shards.root, heavy_level, shards.shard, partial(_levels, 1), shards.size, table.ngrams, work)
    return Draft(table, pieces, shards.total)
