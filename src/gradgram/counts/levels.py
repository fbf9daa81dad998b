"""Count one shard: its part of the tree, as one `CountedLevel` for each length of context."""

from dataclasses import dataclass

import numpy as np

from gradgram.counts.shards import Shard
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import kernel, stable_order


@dataclass
class CountedLevel:
    """The contexts of one length, sorted by parent and token, and their n-grams, sorted by context and word."""

    depth: int
    # One for each context:
    token: Array  # its oldest token
    parent: Array  # the context without that token, in the level before
    # One for each n-gram:
    context: Array
    word: Array
    count: Array
    adjusted: Array  # how many distinct tokens come before it; its count where no longer n-gram can
    suffix: Array  # the same word after the parent context, in the level before
    ended: Array  # a window that is exactly this n-gram, or -1

    @property
    def start(self) -> Array:
        """Where each context's row starts, and where the last one ends."""
        return np.append(0, np.bincount(self.context, minlength=len(self.token)).cumsum())

    def sum(self, values: Array) -> Array:
        """Each row's total of a value that is given for each n-gram."""
        return np.bincount(self.context, values, len(self.token))


@kernel
def _group(
    order: Array, below: Array, adjusted_below: Array, windows: Array, column: int, bits: int, padding: int, out: Array
) -> tuple[int, int, int]:
    """Walk windows in sorted order, and start a context or an n-gram wherever one differs from the last.

    Rows 0 to 2 of `below` and of `out` hold, for each window that goes on, its context's key, its index and its
    n-gram in the level before. It does not branch, since a processor could not guess these branches.
    """
    context = entry = last_key = last_suffix = ended = -1
    count = going_on = 0
    for turn in range(len(order)):
        index = np.uint64(order[turn])
        key, window, suffix = below[0, index], below[1, index], below[2, index]
        new_context = key != last_key
        new_entry = new_context | (suffix != last_suffix)
        last_key, last_suffix, same = key, suffix, new_entry - 1  # all ones within an n-gram
        context, entry, count = context + new_context, entry + new_entry, (count & same) + 1
        if len(adjusted_below):
            adjusted_below[np.uint64(suffix)] += same
        token = windows[np.uint64(window), np.uint64(column)] if column >= 0 else padding
        ended = window if token == padding else ended | ~same
        to, at = np.uint64(going_on), np.uint64(entry)
        out[0, to], out[1, to], out[2, to] = context << bits | token, window, entry
        going_on += token != padding
        out[3, np.uint64(context)] = key
        out[4, at], out[5, at], out[6, at], out[7, at] = context, count, suffix, ended
    return context + 1, entry + 1, going_on


def count_levels(shard: Shard, windows: Array | None = None) -> list[CountedLevel]:
    """The first level is the shard's share of its heavy context's row, and there `suffix` is the word."""
    windows = shard.windows() if windows is None else windows
    bits = (shard.size + 1).bit_length()
    below = np.zeros((3, len(windows)), np.int64)
    below[1], below[2] = np.arange(len(windows)), windows[:, shard.order - 1]
    order, levels = stable_order(below[2]), list[CountedLevel]()
    for depth in range(shard.depth, shard.order):
        out = np.empty((8, len(order) + 8), np.int64)  # the spare columns keep its rows apart in the cache
        column = depth if depth < shard.order - 1 else -1
        adjusted = levels[-1].adjusted if levels else np.empty(0, np.int64)
        contexts, entries, going_on = _group(order, below, adjusted, windows, column, bits, shard.size + 1, out)
        keys, (context, count, suffix, ended) = out[3, :contexts], out[4:, :entries]
        word = levels[-1].word[suffix] if levels else suffix
        levels.append(
            CountedLevel(depth, keys & (1 << bits) - 1, keys >> bits, context, word, count, count.copy(), suffix, ended)
        )
        # Windows are in order of their words already, and a stable sort keeps them so within each longer context.
        order, below = stable_order(out[0, :going_on]), out
    return levels


def search(keys: Array, wanted: Array) -> Array:
    """The index of each wanted key among sorted keys, or -1."""
    at = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)
