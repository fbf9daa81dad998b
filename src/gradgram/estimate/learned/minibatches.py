"""Gather from the counts what it takes to score some examples, as minibatches that need the counts no more.

An example's probability depends on its own n-gram and on two totals of its context's row, at each order. A long
row is cut down to the n-grams of its examples and a weighted sample of the rest, so the minibatches do not grow
with the corpus. Nothing here depends on how the counts were cut into shards.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.classes import pair
from gradgram.estimate.learned.features import FeatureExtractor, Features
from gradgram.estimate.learned.held_out import Examples
from gradgram.runtime.arrays import Float32s, Ids, Int32s, Int64s, Mask
from gradgram.runtime.kernels import scramble
from gradgram.tree.levels import CountedLevel, ShardCounts, search
from gradgram.tree.shards import HeavyContext

_MINIBATCH = 2048  # examples
_RUN = 64  # examples with like contexts that go to one minibatch, where they share rows
_SAMPLED = 12  # n-grams from a long row, and one more for every two examples that use it


class MinibatchLevel(NamedTuple):
    """One minibatch's rows at one order."""

    features: Float32s  # (FEATURES, n-grams)
    split: Float32s  # (2, n-grams), scaled up for those that were sampled
    starts: Int64s  # of each row
    # One for each example whose context has a row:
    example: Int64s
    row: Int64s
    ngram: Int64s  # -1 if the row does not list its token
    ratio: Float32s  # by which the classes reweight its token


class Minibatch(NamedTuple):
    roles: Int32s
    levels: list[MinibatchLevel]  # from the root down


class _SortedExamples(NamedTuple):
    """Examples in the order of the tree. Their numbers are in order of minibatch."""

    windows: Ids
    numbers: Int64s

    def part(self, which: Mask | slice) -> "_SortedExamples":
        return _SortedExamples(self.windows[which], self.numbers[which])


class _Excerpt(NamedTuple):
    """Rows of one level. A key is the number of the first example that uses a row, and then a word."""

    keys: Int64s  # of each n-gram
    features: Float32s
    split: Float32s
    numbers: Int64s  # of each example
    wanted: Int64s  # the key of its n-gram
    ratio: Float32s


def _sample(starts: Int64s, contexts: Int64s, sizes: Int64s, seeds: Int64s, weight: Int64s) -> tuple[Int64s, Int64s]:
    """From each context's row: all of a short one, or `sizes` n-grams at even steps through their summed weights."""
    summed = np.append(0, weight.cumsum())
    first, end = starts[contexts], starts[contexts + 1]
    sizes = np.minimum(sizes, end - first)
    row = np.repeat(np.arange(len(contexts)), sizes)
    turn = np.arange(len(row)) - (sizes.cumsum() - sizes)[row]
    ngram = first[row] + turn
    long = np.flatnonzero((sizes < end - first)[row])
    at, total = row[long], summed[end] - summed[first]
    ticks = (turn[long] * total[at] + seeds[at] % total[at]) // sizes[at]
    ngram[long] = summed.searchsorted(summed[first[at]] + ticks, "right") - 1
    return row, ngram


def _excerpt(level: CountedLevel, features: Features, examples: _SortedExamples, context: Int64s) -> _Excerpt:
    """The rows that some examples use, given each one's context in the level: one copy for each minibatch."""
    words, size = examples.windows[:, -1], len(level.word)
    copies = pair(context, examples.numbers // _MINIBATCH)
    _, firsts, example_row, demand = np.unique(copies, return_index=True, return_inverse=True, return_counts=True)
    contexts, names = context[firsts], examples.numbers[firsts]
    target = search(pair(level.context, level.word), pair(context, words))
    # What a row keeps goes by its counts, and what it gives goes by its length. Half of the sample serves each.
    lengths = np.diff(starts := level.start)
    weight = level.adjusted + (level.sum(level.adjusted) // lengths + 1).astype(np.int64)[level.context]
    row, ngram = _sample(starts, contexts, _SAMPLED + demand // 2, scramble(names), weight)  # type: ignore[arg-type]
    targets = (example_row * size + target)[target >= 0]
    chosen, drawn = np.unique(np.append(row * size + ngram, targets), return_counts=True)
    row, ngram = np.divmod(chosen, max(size, 1))
    # An example's own n-gram, or one of a short row, stands for itself. The others make up the rest of the totals.
    whole = np.bincount(row, minlength=len(contexts)) == lengths[contexts]
    exact = whole[row]
    exact[chosen.searchsorted(targets)] = True
    split = features.split[:, ngram]
    for part, everything in zip(split, features.split, strict=True):
        guess = np.where(exact, 0, part * drawn / weight[ngram])
        rest = level.sum(everything)[contexts] - np.bincount(row, part * exact, len(contexts))
        scale = np.maximum(rest, 0) / np.maximum(np.bincount(row, guess, len(contexts)), 1e-9)
        part[:] = np.where(exact, part, guess * scale[row])
    keys, wanted = pair(names[row], level.word[ngram]), pair(names[example_row], words)
    ratio = features.ratios.of(context, words, target) if features.ratios else np.ones(len(words), np.float32)
    return _Excerpt(keys, features.matrix.take(ngram, axis=1), split, examples.numbers, wanted, ratio)


class _Selection(NamedTuple):
    contexts: Int64s
    ngrams: Int64s


def _only(level: CountedLevel, contexts: Int64s, before: _Selection | None) -> tuple[CountedLevel, _Selection]:
    """A level with only some of its contexts, and what stays of it. `before` stayed of the level before."""
    renumbered = np.full(len(level.token), -1)
    renumbered[contexts] = np.arange(len(contexts))
    stay = np.flatnonzero(renumbered[level.context] >= 0)
    parent, suffix = level.parent[contexts], level.suffix[stay]
    if before is not None:
        parent, suffix = before.contexts.searchsorted(parent), before.ngrams.searchsorted(suffix)
    ngrams = renumbered[level.context[stay]], level.word[stay], level.count[stay], level.adjusted[stay], suffix
    return CountedLevel(level.depth, level.token[contexts], parent, *ngrams), _Selection(contexts, stay)


def _shard_excerpts(
    extract: FeatureExtractor, job: tuple[ShardCounts, Int64s, Features, _SortedExamples]
) -> dict[int, _Excerpt]:
    shard, heavy_words, features, examples = job
    excerpts, context, stay = {}, np.zeros(len(examples.numbers), np.int64), None
    for level in shard.levels_under(heavy_words):
        context = search(pair(level.parent, level.token), pair(context, examples.windows[:, level.depth - 1]))
        examples, context = examples.part(context >= 0), context[context >= 0]
        if not len(context):
            break
        contexts, renumbered = np.unique(context, return_inverse=True)
        rows, stay = _only(level, contexts, stay)  # most long contexts are never used
        features = extract(rows, features)
        excerpts[level.depth] = _excerpt(rows, features, examples, renumbered)
    return excerpts


def _excerpts(
    counts: Counts, extract: FeatureExtractor, examples: _SortedExamples, stage: str | None
) -> list[list[_Excerpt]]:
    """The excerpts of each depth. The examples beneath each heavy context and each shard lie side by side."""
    found: list[list[_Excerpt]] = [[] for _ in range(counts.order)]

    def jobs(
        heavy: HeavyContext, shorter: Features, examples: _SortedExamples
    ) -> Iterator[tuple[ShardCounts, Int64s, Features, _SortedExamples]]:
        level = counts.rows[heavy]
        features = extract(level, shorter)
        found[heavy.depth].append(_excerpt(level, features, examples, np.zeros(len(examples.numbers), np.int64)))
        bounds = examples.windows[:, heavy.depth].searchsorted([*heavy.lows, counts.corpus.vocabulary.padding])
        for part, (low, high) in zip(heavy.parts, pairwise(bounds), strict=True):
            if low < high and isinstance(part, HeavyContext):
                yield from jobs(part, features, examples.part(slice(low, high)))
            elif low < high and isinstance(part, int):
                yield counts.shard(heavy, part), level.word, features, examples.part(slice(low, high))

    tasks = jobs(counts.root, extract.blind, examples)
    for excerpts in counts.work.map(partial(_shard_excerpts, extract), tasks, stage):
        for depth, excerpt in excerpts.items():
            found[depth].append(excerpt)
    return found


def _dealt(excerpts: list[_Excerpt], minibatches: int) -> Iterator[MinibatchLevel]:
    """The excerpts of one depth, dealt out to their minibatches."""
    keys, features, split, numbers, wanted, ratio = (np.hstack(arrays) for arrays in zip(*excerpts, strict=True))
    by_key, by_number = np.argsort(keys), np.argsort(numbers)
    keys, numbers, wanted, ratio = keys[by_key], numbers[by_number], wanted[by_number], ratio[by_number]
    firsts = np.arange(minibatches + 1) * _MINIBATCH
    ngrams, spans = pairwise(keys.searchsorted(pair(firsts, 0))), pairwise(numbers.searchsorted(firsts))
    for (low, high), (first, last) in zip(ngrams, spans, strict=True):
        names, starts = np.unique(keys[low:high] >> 32, return_index=True)
        own, chosen = wanted[first:last], by_key[low:high]
        places = numbers[first:last] % _MINIBATCH, names.searchsorted(own >> 32), search(keys[low:high], own)
        yield MinibatchLevel(
            features.take(chosen, axis=1), split.take(chosen, axis=1), starts, *places, ratio[first:last]
        )


def gather(counts: Counts, extract: FeatureExtractor, examples: Examples, stage: str | None = None) -> list[Minibatch]:
    """The examples as minibatches. Each takes runs from all over the tree."""
    total, minibatches = len(examples.roles), -(-len(examples.roles) // _MINIBATCH)
    if not total:
        return []
    in_tree = np.lexsort(examples.windows.T[::-1])
    in_minibatches = np.argsort(np.arange(total) // _RUN % minibatches, kind="stable")
    excerpts = _excerpts(counts, extract, _SortedExamples(examples.windows[in_tree], np.argsort(in_minibatches)), stage)
    roles = examples.roles[in_tree][in_minibatches]
    found = [Minibatch(roles[low : low + _MINIBATCH], []) for low in range(0, total, _MINIBATCH)]
    while excerpts and excerpts[0]:  # each depth is freed once it is dealt
        for minibatch, level in zip(found, _dealt(excerpts.pop(0), minibatches), strict=True):
            minibatch.levels.append(level)
    return found
