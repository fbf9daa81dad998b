"""Let a row back off through the classes: it draws a class, and then a word of that class from the shorter context.

    q(y | h) = p(y | h') * ratio,  where  ratio = sum over classes k of  P(k | h) * P(k | y) / P(k | h')

Here h' is h without its oldest token. After one word, P(k | h) is what the classes learned. After two, it comes from
the words that the row has seen. A table has just one ratio for all the words that a row does not list, so each row
also lists the unseen words that lose most by that.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.classes import Classes, add_vectors, pair
from gradgram.estimate.smoother import SmoothedLevel, interpolate
from gradgram.runtime.arrays import Float32s, Float64s, Ids, Int32s, Int64s, Mask
from gradgram.runtime.kernels import inline, summing_kernel
from gradgram.runtime.sorting import stable_order
from gradgram.tree.levels import CountedLevel, search

MOST_UNSEEN = 10_000_000  # n-grams in a model, which also lists no more unseen ones than seen ones
_SHARES = {1: 0.85, 2: 0.15}  # of those, for the contexts of each length
_MOST_EACH = 10  # unseen words in a row for each seen one
_SCANNED = 10  # words that are weighed for each one that is listed
_ROW_PRIOR = 3.0  # how many words the shorter context's classes are worth, beside those that a row has seen
_USUAL_REST = 0.7  # about the ratio of the words that are left out
_TINY = 1e-6


class Ratios(NamedTuple):
    """How the classes reweight the shorter context's words, in each row of a level."""

    seen: Float32s  # for each n-gram of the level
    rest: Float32s  # for each context: that of the words that it does not list
    # For each unseen n-gram that is listed, in order of context and word:
    context: Int64s
    word: Int64s
    suffix: Int64s
    unseen: Float32s

    def of(self, context: Int64s, word: Ids, ngram: Int64s) -> Float32s:
        """The ratio of each word after its context. `ngram` is its place in the level, or -1."""
        ratio, unseen = self.rest[context], search(pair(self.context, self.word), pair(context, word))
        ratio[unseen >= 0], ratio[ngram >= 0] = self.unseen[unseen[unseen >= 0]], self.seen[ngram[ngram >= 0]]
        return ratio


def back_off(
    level: CountedLevel, listed: Mask, kept: Float64s, total: Float64s, shorter: SmoothedLevel, ratios: Ratios | None
) -> SmoothedLevel:
    """p(w | h) = kept(hw) / total(h) + gamma(h) q(w | h), where q is scaled to sum to exactly 1.

    With ratios nothing is pruned, and the probabilities of the unseen n-grams come after those of the level's own.
    """
    if ratios is None:
        return interpolate(level, listed, kept, total, shorter)
    seen, unseen = shorter.probability[level.suffix], shorter.probability[ratios.suffix]
    left = np.maximum(1 - _row_sums(level, seen, ratios.context, unseen), 0)
    seen, unseen = seen * ratios.seen, unseen * ratios.unseen
    scale = (1 - level.sum(kept) / total) / (_row_sums(level, seen, ratios.context, unseen) + ratios.rest * left)
    seen = kept / total[level.context] + scale[level.context] * seen
    return SmoothedLevel(np.append(seen, scale[ratios.context] * unseen), scale * ratios.rest, listed)


def _row_sums(level: CountedLevel, seen: Float64s, context: Int64s, unseen: Float64s) -> Float64s:
    return level.sum(seen) + np.bincount(context, unseen, len(level.token))


class Candidates(NamedTuple):
    """What the rows of a level offer to longer contexts."""

    mass: Float32s  # (contexts, classes): P(class | context)
    starts: Int64s  # of each row, whose n-grams come likeliest first:
    ngram: Int64s
    word: Int64s
    probability: Float32s


class _SeenRows(NamedTuple):
    starts: Int64s
    word: Int64s
    parent: Int64s
    token: Int64s  # empty unless it is the whole context
    room: Int64s  # where each row's unseen words start among the `_Choices`


class _Choices(NamedTuple):
    """For each row, a heap of its best unseen words, with the least gain first."""

    gain: Float32s
    candidate: Int64s
    ratio: Float32s


@inline
def _ratio(weights: Float32s, classes: Classes, word: int) -> np.float32:
    entry, total = np.uint64(classes.entry[np.uint64(word)]), np.float32(0)
    for k in range(len(weights)):
        total += weights[k] * classes.membership[entry, k]
    return total


@inline
def _replace_least(heap: _Choices, low: int, high: int, gain: float, candidate: int, ratio: np.float32) -> None:
    at = low
    while 2 * at - low + 1 < high:
        child = 2 * at - low + 1
        if child + 1 < high and heap.gain[child + 1] < heap.gain[child]:
            child += 1
        if heap.gain[child] >= gain:
            break
        heap.gain[at], heap.candidate[at], heap.ratio[at] = heap.gain[child], heap.candidate[child], heap.ratio[child]
        at = child
    heap.gain[at], heap.candidate[at], heap.ratio[at] = gain, candidate, ratio


@summing_kernel
def _weigh(
    rows: _SeenRows,
    offered: Candidates,
    classes: Classes,
    weights: Float32s,
    marks: Int32s,
    seen: Float32s,
    best: _Choices,
) -> None:
    """Find the ratios of each row's `seen` words, and its `best` unseen ones. `weights` and `marks` are scratch."""
    for row in range(len(rows.parent)):
        first, end, parent = rows.starts[row], rows.starts[row + 1], np.uint64(rows.parent[row])
        if len(rows.token):
            entry = np.uint64(classes.entry[rows.token[row]])
            for k in range(len(weights)):
                weights[k] = classes.following[entry, k] / offered.mass[parent, k]
        else:
            for k in range(len(weights)):
                weights[k] = np.float32(_ROW_PRIOR) * offered.mass[parent, k]
            for at in range(first, end):
                entry = np.uint64(classes.entry[rows.word[at]])
                for k in range(len(weights)):
                    weights[k] += classes.membership[entry, k]
            for k in range(len(weights)):
                weights[k] /= np.float32(end - first + _ROW_PRIOR) * offered.mass[parent, k]
        for at in range(first, end):
            seen[at], marks[rows.word[at]] = _ratio(weights, classes, rows.word[at]), row + 1
        low, high, start = rows.room[row], rows.room[row + 1], offered.starts[parent]
        for at in range(start, min(start + _SCANNED * (high - low), offered.starts[rows.parent[row] + 1])):
            if marks[offered.word[at]] != row + 1:
                ratio = _ratio(weights, classes, offered.word[at])
                # The squared Hellinger distance ranks words as the saved loss does, and needs no logarithm.
                gain = offered.probability[at] * np.square(np.sqrt(ratio) - np.float32(_USUAL_REST**0.5))
                if gain > best.gain[low]:
                    _replace_least(best, low, high, gain, at, ratio)


@dataclass(frozen=True)
class Sharing:
    classes: Classes
    each: dict[int, float]  # for the lengths of context that share: how many unseen words a row lists for a seen one

    @classmethod
    def of(cls, classes: Classes, counts: Counts) -> Self:
        """A row's room goes by its length, as its share of the unseen n-grams in new text does."""
        shares = {depth: share for depth, share in _SHARES.items() if depth < counts.order}
        room = min(counts.ngrams, MOST_UNSEEN) / sum(shares.values())
        seen = np.maximum(counts.tallies.sum(axis=1), 1).tolist()
        return cls(classes, {depth: min(room * share / seen[depth], _MOST_EACH) for depth, share in shares.items()})

    def ratios(self, level: CountedLevel, shorter: SmoothedLevel, offered: Candidates) -> Ratios:
        starts = level.start
        room = np.minimum(
            (np.diff(starts) * self.each[level.depth]).astype(np.int64), np.diff(offered.starts)[level.parent]
        )
        token = level.token if level.depth == 1 else level.token[:0]
        rows = _SeenRows(starts, level.word, level.parent, token, np.append(0, room.cumsum()))
        best = _Choices(*(np.zeros(room.sum(), kind) for kind in (np.float32, np.int64, np.float32)))
        seen, marks = np.empty(len(level.word), np.float32), np.zeros(len(self.classes.entry), np.int32)
        _weigh(rows, offered, self.classes, np.empty_like(self.classes.sizes), marks, seen, best)
        context, word = np.repeat(np.arange(len(room)), room), offered.word[best.candidate]
        chosen = np.flatnonzero(best.gain > 0)
        chosen = chosen[stable_order(context[chosen] * len(marks) + word[chosen])]
        context, suffix, unseen = context[chosen], offered.ngram[best.candidate[chosen]], best.ratio[chosen]
        # The other words share what is left of q, in proportion to what is left of p.
        p_seen, p_unseen = shorter.probability[level.suffix], shorter.probability[suffix]
        p_left = np.maximum(1 - _row_sums(level, p_seen, context, p_unseen), _TINY)
        q_left = np.maximum(1 - _row_sums(level, p_seen * seen, context, p_unseen * unseen), _TINY)
        return Ratios(seen, (q_left / p_left).astype(np.float32), context, word[chosen], suffix, unseen)

    def candidates(
        self,
        level: CountedLevel,
        smoothed: SmoothedLevel,
        shorter: SmoothedLevel,
        offered: Candidates | None,
        added: Ratios | None,
    ) -> Candidates:
        """What a level offers in its turn, given what it was `offered`. The root was offered nothing."""
        context, word, own = level.context.copy(), level.word, smoothed.probability
        mass = np.zeros((len(level.token), len(self.classes.sizes)), np.float32)
        if offered and added:
            context, word = np.append(context, added.context), np.append(word, added.word)
            # As if the row backed off for every word, and then each listed one had its `own` probability on top.
            mass = smoothed.backoff.astype(np.float32)[:, None] * offered.mass[level.parent]
            own = own - smoothed.backoff[context] * shorter.probability[np.append(level.suffix, added.suffix)]
        add_vectors(context, self.classes.entry[word], own.astype(np.float32), self.classes.membership, mass)
        probability = smoothed.probability.astype(np.float32)
        rank = (np.float32(2).view(np.int32) - probability.view(np.int32)) >> 8  # a float's top bits sort as it does
        order = stable_order(context * (1 << 22) + rank)
        starts = np.append(0, np.bincount(context, minlength=len(mass)).cumsum())
        return Candidates(np.maximum(mass, _TINY**2), starts, order, word[order], probability[order])
