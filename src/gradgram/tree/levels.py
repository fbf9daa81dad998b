"""Count one shard: its part of the tree, as one `CountedLevel` for each length of context."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Array, Float64s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import kernel
from gradgram.runtime.sorting import stable_order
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
    window: Int32s
    suffix: Int32s  # its n-gram in this level


class _Groups(NamedTuple):
    key: Int64s  # of each context
    context: Int32s  # this and the rest: of each n-gram
    size: Int32s
    suffix: Int32s


@kernel
def _group(
    order: Int64s, given: _Open, adjusted: Int32s, tokens: Ids, bits: int, padding: int, groups: _Groups, out: _Open
) -> tuple[int, int, int]:
    """Walk windows in sorted order, and start a context or an n-gram wherever one differs from the last.

    A window that repeats its n-gram is taken from the `adjusted` count of its suffix. `tokens` has each window's next
    older token, if any has one. Every turn writes every field and the tests only move the indices on, since a processor
    could not guess them as branches. Three short loops take a third less time than one long one.
    """
    for turn in range(len(order)):
        index = np.uint64(order[turn])
        out.key[turn], out.window[turn], out.suffix[turn] = given.key[index], given.window[index], given.suffix[index]
    context = ngram = last_key = last_suffix = -1
    count = going_on = 0
    for turn in range(len(order)):
        key, suffix = out.key[turn], out.suffix[turn]
        repeat = (key == last_key) & (suffix == last_suffix)
        context, ngram, count = context + (key != last_key), ngram + 1 - repeat, count * repeat + 1
        last_key, last_suffix, at = key, suffix, np.uint64(ngram)
        if len(adjusted):
            adjusted[np.uint64(suffix)] -= repeat
        groups.key[np.uint64(context)], out.key[turn], out.suffix[turn] = key, context, ngram
        groups.context[at], groups.size[at], groups.suffix[at] = context, count, suffix
    for turn in range(len(order) if len(tokens) else 0):
        to, window = np.uint64(going_on), out.window[turn]
        token = tokens[np.uint64(window)]
        out.key[to], out.window[to], out.suffix[to] = (out.key[turn] << bits) | token, window, out.suffix[turn]
        going_on += token != padding
    return context + 1, ngram + 1, going_on


class BareLevel(NamedTuple):
    """A `CountedLevel` without the words, which its suffixes give, and in whole numbers of any width."""

    token: Array
    parent: Array
    context: Array
    count: Array  # type: ignore[assignment]
    adjusted: Array
    suffix: Array

    def narrowed(self) -> "BareLevel":
        return BareLevel._make(field.astype(np.min_scalar_type(field.max(initial=0))) for field in self)


def count_shard(shard: Shard) -> list[BareLevel]:
    """The first level is the shard's share of its heavy context's row, and there `suffix` is the word."""
    windows = shard.windows()
    *older, words = np.ascontiguousarray(windows[:, shard.depth : shard.order].T)
    bits, padding, none = (shard.size + 1).bit_length(), shard.size + 1, np.empty(0, np.int32)
    given = _Open(np.zeros(len(words), np.int64), np.arange(len(words), dtype=np.int32), words)
    order, levels = stable_order(words), list[BareLevel]()
    for tokens in (*older, none):
        size = len(order) + 16  # the spare columns keep the rows apart in the cache
        keys, fields = np.empty((2, size), np.int64), np.empty((5, size), np.int32)
        groups, left_open = _Groups(keys[0], *fields[:3]), _Open(keys[1], *fields[3:])
        adjusted = levels[-1].adjusted if levels else none
        contexts, ngrams, going_on = _group(order, given, adjusted, tokens, bits, padding, groups, left_open)
        key, (context, count, suffix) = groups.key[:contexts], fields[:3, :ngrams]
        levels.append(BareLevel(key & ((1 << bits) - 1), key >> bits, context, count, count.copy(), suffix))
        # Windows are in order of their words already, and a stable sort keeps them so within each longer context.
        order, given = stable_order(left_open.key[:going_on]), left_open
    return levels


class ShardCounts(NamedTuple):
    """What a task needs to get one shard's levels: those that were kept, or else its windows to count again."""

    shard: Shard
    kept: list[BareLevel]

    def levels(self) -> list[CountedLevel]:
        levels = list[CountedLevel]()
        for depth, bare in enumerate(self.kept or count_shard(self.shard), self.shard.depth):
            token, parent, context, count, adjusted, suffix = (field.astype(np.int64) for field in bare)
            word = levels[-1].word.take(suffix) if levels else suffix
            levels.append(CountedLevel(depth, token, parent, context, word, count, adjusted, suffix))
        return levels

    def levels_under(self, heavy_words: Int64s) -> list[CountedLevel]:
        """The levels beneath the heavy context. The first one's `suffix` points into that context's whole row."""
        first, *deeper = self.levels()
        at = first.word if len(heavy_words) == self.shard.size else heavy_words.searchsorted(first.word)
        deeper[0].suffix = at.take(deeper[0].suffix)
        return deeper


def search(keys: Int64s, wanted: Int64s) -> Int64s:
    """The index of each wanted key among sorted keys, or -1."""
    at = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)
