"""Fill a table with n-grams whose probabilities and back-off weights are given."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Ids, Int32s, Int64s
from gradgram.runtime.kernels import choose, kernel, stable_order
from gradgram.runtime.store import Stored
from gradgram.runtime.workspace import Workspace
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table
from gradgram.tree.listing import group_listings
from gradgram.tree.shards import HeavyContext, Shard


class _Keyed(NamedTuple):
    """Contexts, rows, or windows that go on. A key is a context's index, and then a token in the low bits."""

    key: Int64s
    item: Int32s  # the bits of a log10 weight or probability, or the index of a window that goes on


def _room(count: int) -> _Keyed:
    return _Keyed(np.empty(count, np.int64), np.empty(count, np.int32))


@kernel
def _contexts(
    order: Int64s, given: _Keyed, windows: Ids, column: int, size: int, bits: int, out: tuple[_Keyed, _Keyed, _Keyed]
) -> tuple[int, int, int]:
    """Start a context wherever the sorted keys change, and give it its weight, its row and the windows that go on.

    Every turn writes to all three, and the tests only move the indices on: a processor could not guess them.
    """
    (contexts, rows, longer), word_column, padding = out, windows.shape[1] - 2, size + 1
    context = last = -1
    listed = going_on = weight = 0
    for turn in range(len(order)):
        key, window = given.key[np.uint64(order[turn])], np.uint64(given.item[np.uint64(order[turn])])
        word, number = windows[window, word_column], windows[window, word_column + 1]
        token = windows[window, column] if column < word_column else padding
        ends, is_weight = token == padding, word == size
        context, weight, last = context + (key != last), choose(key == last, weight, 0), key
        weight = choose(ends & is_weight, number, weight)
        contexts.key[np.uint64(context)], contexts.item[np.uint64(context)] = key, weight
        rows.key[np.uint64(listed)], rows.item[np.uint64(listed)] = (context << bits) | word, number
        longer.key[np.uint64(going_on)], longer.item[np.uint64(going_on)] = (context << bits) | token, window
        listed, going_on = listed + (ends & (word != size)), going_on + (token != padding)
    return context + 1, listed, going_on


def _levels(skipped: int, shard: Shard) -> list[PackableLevel]:
    """The first level is the heavy context's. Unlike counting, this has no need of each n-gram's suffix."""
    windows, bits, levels = shard.windows(), (shard.size + 1).bit_length(), []
    order, low = np.arange(len(windows)), (1 << bits) - 1
    given = _Keyed(np.zeros(len(order), np.int64), order.astype(np.int32))
    for depth in range(shard.depth, shard.order):
        out = _room(len(order)), _room(len(order)), _room(len(order))
        sizes = _contexts(order, given, windows, depth, shard.size, bits, out)
        contexts, rows, given = (_Keyed(key[:size], item[:size]) for (key, item), size in zip(out, sizes, strict=True))
        order, by_word = stable_order(given.key), stable_order(rows.key)
        key, logs, weights = rows.key[by_word], rows.item[by_word].view(np.float32), contexts.item.view(np.float32)
        latest = np.append(key[1:] != key[:-1], True)[: len(key)]
        token, parent = contexts.key & low, contexts.key >> bits
        levels.append(PackableLevel(token, parent, weights, key >> bits, key & low, logs, latest))
    return levels[skipped:]


def from_listings(table: Table, parts: list[Stored], work: Workspace) -> Draft:
    """Fill an empty table from some of `tree.listing`'s arrays. It empties `parts`.

    Every token must be listed as a unigram. Of an n-gram that is listed twice, the later one counts.
    """
    shards = group_listings(parts, table.order, len(table.vocabulary), work)

    def heavy_level(heavy: HeavyContext) -> PackableLevel:
        level = _levels(0, shards.shard(heavy, heavy.own))[0]
        token = np.array(heavy.context[-1:] or [0])
        return level._replace(token=token, parent=token * 0, backoff=level.backoff.sum(keepdims=True))

    pieces = pack(shards.root, heavy_level, shards.shard, partial(_levels, 1), shards.size, table.ngrams, work)
    return Draft(table, pieces, shards.total)
