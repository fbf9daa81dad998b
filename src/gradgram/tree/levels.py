"""Count one shard: its part of the tree, as one `CountedLevel` for each length of context."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Array, Float64s, Ids, Int64s
from gradgram.runtime.kernels import kernel, stable_order
from gradgram.tree.shards import Shard


@dataclass
class CountedLevel:
    """The contexts of one length, sorted by parent and token, and their n-grams, sorted by context and word."""

    depth: int
    # One for each context:
    token: Int64s  # its oldest token
    parent: Int64s  # the context without that token, in the level before
    # One for each n-gram:
    context: Int64s
    word: Int64s
    count: Int64s
    adjusted: Int64s  # how many distinct tokens come before it; its count where no longer n-gram can
    suffix: Int64s  # the same word after the parent context, in the level before

    @property
    def start(self) -> Int64s:
        """Where each context's row starts, and where the last one ends."""
        return np.append(0, np.bincount(self.context, minlength=len(self.token)).cumsum())

    def sum(self, values: Array) -> Float64s:
        """Each row's total of a value that is given for each n-gram."""
        return np.bincount(self.context, values, len(self.token))  # type: ignore[return-value]


class _Open(NamedTuple):
    """The windows whose contexts go on into the next level."""

    key: Int64s  # its context there: the parent, and then the token
    window: Int64s
    suffix: Int64s  # its n-gram in this level


class _Groups(NamedTuple):
    key: Int64s  # of each context
    context: Int64s  # this and the rest: of each n-gram
    size: Int64s
    suffix: Int64s


@kernel
def _group(
    order: Int64s,
    given: _Open,
    adjusted: Int64s,
    windows: Ids,
    column: int,
    bits: int,
    padding: int,
    out: tuple[_Groups, _Open],
) -> tuple[int, int, int]:
    """Walk windows in sorted order, and start a context or an n-gram wherever one differs from the last.

    A window that repeats its n-gram is taken from the `adjusted` count of its suffix. Every turn writes every field
    and the tests only move the indices on, since a processor could not guess them as branches.
    """
    groups, left_open = out
    context = ngram = last_key = last_suffix = -1
    count = going_on = 0
    for turn in range(len(order)):
        index = np.uint64(order[turn])
        key, window, suffix = given.key[index], given.window[index], given.suffix[index]
        new_context = key != last_key
        repeat = (key == last_key) & (suffix == last_suffix)
        last_key, last_suffix = key, suffix
        context, ngram, count = context + new_context, ngram + 1 - repeat, count * repeat + 1
        if len(adjusted):
            adjusted[np.uint64(suffix)] -= repeat
        token = windows[np.uint64(window), np.uint64(column)] if column >= 0 else padding
        to, at = np.uint64(going_on), np.uint64(ngram)
        left_open.key[to], left_open.window[to], left_open.suffix[to] = (context << bits) | token, window, ngram
        going_on += token != padding
        groups.key[np.uint64(context)] = key
        groups.context[at], groups.size[at], groups.suffix[at] = context, count, suffix
    return context + 1, ngram + 1, going_on


def count_levels(shard: Shard) -> list[CountedLevel]:
    """The first level is the shard's share of its heavy context's row, and there `suffix` is the word."""
    windows = shard.windows()
    bits, padding = (shard.size + 1).bit_length(), shard.size + 1
    given = _Open(
        np.zeros(len(windows), np.int64), np.arange(len(windows)), windows[:, shard.order - 1].astype(np.int64)
    )
    order, levels = stable_order(given.suffix), list[CountedLevel]()
    for depth in range(shard.depth, shard.order):
        fields = iter(np.empty((7, len(order) + 8), np.int64))  # the spare columns keep its rows apart in the cache
        groups, left_open = (_Groups(*(next(fields) for _ in _Groups._fields)), _Open(*fields))
        column = depth if depth < shard.order - 1 else -1
        adjusted = levels[-1].adjusted if levels else np.empty(0, np.int64)
        contexts, ngrams, going_on = _group(order, given, adjusted, windows, column, bits, padding, (groups, left_open))
        keys, (context, count, suffix) = groups.key[:contexts], (field[:ngrams] for field in groups[1:])
        word = levels[-1].word[suffix] if levels else suffix
        token, parent = keys & ((1 << bits) - 1), keys >> bits
        levels.append(CountedLevel(depth, token, parent, context, word, count, count.copy(), suffix))
        # Windows are in order of their words already, and a stable sort keeps them so within each longer context.
        order, given = stable_order(left_open.key[:going_on]), left_open
    return levels


def levels_under(shard: Shard, heavy_words: Int64s) -> list[CountedLevel]:
    """The levels beneath a shard's heavy context. The first one's `suffix` points into that context's whole row."""
    first, *deeper = count_levels(shard)
    at = first.word if len(heavy_words) == shard.size else heavy_words.searchsorted(first.word)
    deeper[0].suffix = at[deeper[0].suffix]
    return deeper


def search(keys: Int64s, wanted: Int64s) -> Int64s:
    """The index of each wanted key among sorted keys, or -1."""
    at = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)
