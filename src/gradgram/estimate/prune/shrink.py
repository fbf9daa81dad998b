"""Choose the n-grams that save most, and drop the rest in rounds, so that the choice follows the refit."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gradgram.estimate.prune.frequencies import UsedLevel, find_frequencies, sums
from gradgram.estimate.prune.refit import refit
from gradgram.runtime.arrays import Array, Float32s, Float64s, Int32s, Mask
from gradgram.runtime.kernels import kernel
from gradgram.runtime.progress import track
from gradgram.runtime.workspace import Workspace
from gradgram.table.trie import TrieLevel

_TASK = 1 << 14  # n-grams that one task takes, so that its arrays stay in cache
_FIRST_CUT = 4  # the first round divides the size by at most this
_TINY = 1e-150
# In a full row, any one n-gram could go at no loss, since the back-off weight would take its place. They cannot all.
# So each row is judged as if it also left this much to other tokens, with a back-off weight of 1.
_SPARE_ROOM = 0.02


def entropy_saved(listed: Float64s, unlisted: Float64s, shorter: Float64s, room: Float64s) -> Float64s:
    """The relative entropy, in nats for each token, between a model and the same without one n-gram (Stolcke, 1998).

    The n-gram's context is followed by its word `listed` often, and by a word that the row lacks `unlisted` often.
    The next shorter context gives those `shorter` and `room`, and without the n-gram they would share in that ratio.
    """
    listed, unlisted, shorter, room = (np.maximum(array, _TINY) for array in (listed, unlisted, shorter, room))
    backoff = (listed + unlisted) / (shorter + room)  # times the context's frequency
    saved = listed * np.log(listed / (backoff * shorter)) + unlisted * np.log(unlisted / (backoff * room))
    return np.maximum(saved, 0)


def tasks(length: int) -> list[slice]:
    return [slice(low, low + _TASK) for low in range(0, length, _TASK)]


def _worth(below: UsedLevel, level: UsedLevel, frequency: Float64s, seen: Float64s, part: slice) -> Float64s:
    context = level.prefix[part]
    unlisted, room = below.backed_off[context] + _SPARE_ROOM * seen[context], below.room[context] + _SPARE_ROOM
    return entropy_saved(frequency[part], unlisted, below.probability[level.suffix[part]], room)


@kernel
def _pass_on(worth: Float32s, needs: Int32s, below: Float32s) -> None:
    for at in range(len(worth)):
        below[np.uint64(needs[at])] = max(below[np.uint64(needs[at])], worth[at])


def _worths(levels: list[UsedLevel], work: Workspace) -> list[Float32s]:
    """For each n-gram, the most that it saves or that one which needs it, as prefix or suffix, does."""
    worths = [np.zeros(len(level.word), np.float32) for level in levels]
    frequency = levels[-1].used
    for depth in range(len(levels) - 1, 0, -1):
        below, level, worth = levels[depth - 1], levels[depth], worths[depth]
        seen = sums(level.prefix, frequency, len(below.word)) + below.backed_off
        parts = tasks(len(worth))
        own = work.local_map(partial(_worth, below, level, frequency, seen), parts)
        for part, values in zip(parts, own, strict=True):
            worth[part] = np.maximum(worth[part], values)
        _pass_on(worth, level.prefix, worths[depth - 1])
        _pass_on(worth, level.suffix, worths[depth - 1])
        frequency = sums(level.suffix, frequency, len(below.word)) + below.used
    return worths


def _best(worths: list[Float32s], count: int) -> list[Mask]:
    """The `count` that are worth most. Among equals the shorter come first, so each keeps its prefix and suffix."""
    pooled = np.concatenate(worths)
    pooled.partition(-count - 1)
    least = pooled[-count - 1]
    kept = [worth > least for worth in worths]
    spare = count - sum(map(np.count_nonzero, kept))
    for worth, mask in zip(worths, kept, strict=True):
        equal = np.flatnonzero(worth == least)[:spare]
        mask[equal], spare = True, spare - len(equal)
    return kept


def _without(levels: list[UsedLevel], kept: list[Mask]) -> list[UsedLevel]:
    """New levels of the kept n-grams. Where a dropped one was used, its context now backs off to its suffix."""
    smaller, used, backed_off = list[UsedLevel](), levels[-1].used, levels[-1].backed_off
    for depth in range(len(levels) - 1, -1, -1):
        level, at = levels[depth], np.flatnonzero(kept[depth])
        arrays: dict[str, Array] = vars(level) | {"used": used, "backed_off": backed_off}
        arrays = {name: array[at] if len(array) else array for name, array in arrays.items()}
        smaller.insert(0, UsedLevel(**arrays))
        if depth:
            below, dropped = levels[depth - 1], np.where(kept[depth], 0, used)
            used = below.used + sums(level.suffix, dropped, len(below.word))
            backed_off = below.backed_off + sums(level.prefix, dropped, len(below.word))
            moved = np.cumsum(kept[depth - 1], dtype=np.int32) - 1
            smaller[0].prefix, smaller[0].suffix = moved[smaller[0].prefix], moved[smaller[0].suffix]
    while not len(smaller[-1].word):
        smaller.pop()
    smaller[-1].backoff = smaller[-1].backed_off = smaller[-1].room = np.empty(0)
    return smaller


def _rounds(start: int, end: int) -> list[int]:
    """The size after each round. Halving does well, but the first round is the slowest, so it goes further."""
    first = max(start // _FIRST_CUT, min(math.isqrt(start * end), 2 * end))
    sizes = np.geomspace(first, end, math.ceil(math.log2(first / end)) + 1).round().astype(int)
    return list(dict.fromkeys(sizes.tolist()))


@dataclass(frozen=True)
class Shrinking:
    """A model on its way down. Its size is its number of n-grams, as `Table.ngrams` counts them."""

    levels: list[UsedLevel]
    stop: int  # the token that ends a sequence, or -1 in a stream

    @property
    def size(self) -> int:
        return sum(len(level.word) for level in self.levels) - 1  # <s> is not predicted

    def to(self, size: int, work: Workspace) -> Self:
        """The same model at a size that is at least the vocabulary's. If it is no smaller, nothing changes."""
        if size >= self.size:
            return self
        if not len(self.levels[0].used):
            find_frequencies(self.levels, self.stop, work)
        levels, unigrams = self.levels, len(self.levels[0].word)
        for count in track(rounds := _rounds(self.size, size), "Pruning", len(rounds)):
            kept = _best(_worths(levels, work)[1:], count + 1 - unigrams)
            levels = _without(levels, [np.ones(unigrams, bool), *kept])
            refit(levels, work)
        return replace(self, levels=levels)

    def trie(self) -> list[TrieLevel]:
        def logs(values: Float64s) -> Float32s:
            with np.errstate(divide="ignore"):
                return np.log10(values).astype(np.float32)

        return [
            TrieLevel(
                level.prefix,
                level.suffix,
                level.word,
                np.minimum(logs(level.probability), 0),
                logs(level.backoff) if len(level.backoff) else np.zeros(len(level.word), np.float32),
            )
            for level in self.levels
        ]
