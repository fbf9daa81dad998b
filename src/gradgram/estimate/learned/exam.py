"""Gather from the counts what it takes to answer some questions, as minibatches that need the counts no more.

A question's probability depends on its own n-gram and on two totals of its context's row, at each order. A long
row is cut down to the n-grams that are asked for and a weighted sample of the rest, so an exam's size does not grow
with the corpus. Nothing here depends on how the counts were cut into shards.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.evidence import Evidence, Witness
from gradgram.estimate.learned.held_out import Questions
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import scramble
from gradgram.tree.levels import CountedLevel, levels_under, search
from gradgram.tree.shards import HeavyContext, Shard

_BATCH = 2048  # questions
_RUN = 64  # questions with like contexts that go to one batch, where they share rows
_SAMPLED = 12  # n-grams from a long row, and one more for every two questions that ask it


class Sheet(NamedTuple):
    """One batch's rows at one order."""

    inputs: Array  # (INPUTS, n-grams)
    split: Array  # (2, n-grams), scaled up for those that were sampled
    starts: Array  # of each row
    # One for each question whose context has a row:
    question: Array
    row: Array
    ngram: Array  # -1 if the row does not list its token


class Batch(NamedTuple):
    roles: Array
    sheets: list[Sheet]  # from the root down


class _Asked(NamedTuple):
    """Questions in the order of the tree. Their numbers are in order of batch."""

    windows: Array
    numbers: Array

    def part(self, which: Array | slice) -> "_Asked":
        return _Asked(self.windows[which], self.numbers[which])


class _Excerpt(NamedTuple):
    """Rows of one level. A key is the number of the first question that asks a row, and then a word."""

    depth: int
    keys: Array  # of each n-gram
    inputs: Array
    split: Array
    numbers: Array  # of each question
    wanted: Array  # the key of its n-gram


def _sample(starts: Array, contexts: Array, sizes: Array, seeds: Array, weight: Array) -> tuple[Array, Array]:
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


def _excerpt(level: CountedLevel, evidence: Evidence, asked: _Asked, context: Array) -> _Excerpt:
    """The rows that some questions ask, given each one's context in the level: one copy for each batch."""
    words, size = asked.windows[:, -1], len(level.word)
    _, firsts, row_asked, demand = np.unique(context << 32 | asked.numbers // _BATCH, True, True, True)
    contexts, names = context[firsts], asked.numbers[firsts]
    answer = search(level.context << 32 | level.word, context << 32 | words)
    # What a row keeps goes by its counts, and what it gives goes by its length. Half of the sample serves each.
    lengths = np.diff(starts := level.start)
    weight = level.adjusted + (level.sum(level.adjusted) // lengths + 1).astype(np.int64)[level.context]
    row, ngram = _sample(starts, contexts, _SAMPLED + demand // 2, scramble(names), weight)  # type: ignore[arg-type]
    answers = (row_asked * size + answer)[answer >= 0]
    chosen, drawn = np.unique(np.append(row * size + ngram, answers), return_counts=True)
    row, ngram = np.divmod(chosen, max(size, 1))
    # An answer, or an n-gram of a short row, stands for itself. The others make up the rest of their row's totals.
    whole = np.bincount(row, minlength=len(contexts)) == lengths[contexts]
    exact = whole[row]
    exact[chosen.searchsorted(answers)] = True
    split = evidence.split[:, ngram]
    for part, everything in zip(split, evidence.split, strict=True):
        guess = np.where(exact, 0, part * drawn / weight[ngram])
        rest = level.sum(everything)[contexts] - np.bincount(row, part * exact, len(contexts))
        scale = np.maximum(rest, 0) / np.maximum(np.bincount(row, guess, len(contexts)), 1e-9)
        part[:] = np.where(exact, part, guess * scale[row])
    keys, wanted = names[row] << 32 | level.word[ngram], names[row_asked] << 32 | words
    return _Excerpt(level.depth, keys, evidence.inputs.take(ngram, axis=1), split, asked.numbers, wanted)


def _only(level: CountedLevel, contexts: Array, before: Array | None) -> tuple[CountedLevel, Array]:
    """A level with only some of its contexts, and the n-grams that stay. `before` stayed in the level before."""
    renumbered = np.full(len(level.token), -1)
    renumbered[contexts] = np.arange(len(contexts))
    stay = np.flatnonzero(renumbered[level.context] >= 0)
    suffix = level.suffix[stay] if before is None else before.searchsorted(level.suffix[stay])
    ngrams = renumbered[level.context[stay]], level.word[stay], level.count[stay], level.adjusted[stay], suffix
    return CountedLevel(level.depth, level.token[contexts], contexts[:0], *ngrams, stay[:0]), stay


def _shard_excerpts(witness: Witness, job: tuple[Shard, Array, Evidence, _Asked]) -> list[_Excerpt]:
    shard, heavy_words, evidence, asked = job
    excerpts, context, stay = [], np.zeros(len(asked.numbers), np.int64), None
    for level in levels_under(shard, heavy_words):
        context = search(level.parent << 32 | level.token, context << 32 | asked.windows[:, level.depth - 1])
        asked, context = asked.part(context >= 0), context[context >= 0]
        if not len(context):
            break
        contexts, renumbered = np.unique(context, return_inverse=True)
        rows, stay = _only(level, contexts, stay)  # most long contexts are never asked
        evidence = witness(rows, evidence)
        excerpts.append(_excerpt(rows, evidence, asked, renumbered))
    return excerpts


def _excerpts(counts: Counts, witness: Witness, asked: _Asked) -> list[_Excerpt]:
    """Walk the tree. The questions beneath each heavy context and each shard lie side by side."""
    found: list[_Excerpt] = []

    def jobs(heavy: HeavyContext, below: Evidence, asked: _Asked) -> Iterator[tuple[Shard, Array, Evidence, _Asked]]:
        level = counts.rows[heavy]
        evidence = witness(level, below)
        found.append(_excerpt(level, evidence, asked, np.zeros(len(asked.numbers), np.int64)))
        bounds = asked.windows[:, heavy.depth].searchsorted([*heavy.lows, counts.corpus.vocabulary.padding])
        for part, (low, high) in zip(heavy.parts, pairwise(bounds), strict=True):
            if low < high and isinstance(part, HeavyContext):
                yield from jobs(part, evidence, asked.part(slice(low, high)))
            elif low < high and isinstance(part, int):
                yield counts.shards.shard(heavy, part), level.word, evidence, asked.part(slice(low, high))

    tasks = jobs(counts.root, witness.blind, asked)
    for excerpts in counts.work.map(partial(_shard_excerpts, witness), tasks, "Asking"):
        found += excerpts
    return found


def _sheets(excerpts: list[_Excerpt], batches: int) -> Iterator[Sheet]:
    """The excerpts of one depth, dealt out to their batches."""
    keys, inputs, split, numbers, wanted = (
        np.concatenate(arrays, -1) for arrays in list(zip(*excerpts, strict=True))[1:]
    )
    by_key, by_number = np.argsort(keys), np.argsort(numbers)
    keys, numbers, wanted = keys[by_key], numbers[by_number], wanted[by_number]
    firsts = np.arange(batches + 1) * _BATCH
    ngrams, questions = pairwise(keys.searchsorted(firsts << 32)), pairwise(numbers.searchsorted(firsts))
    for (low, high), (first, last) in zip(ngrams, questions, strict=True):
        names, starts = np.unique(keys[low:high] >> 32, return_index=True)
        asked, chosen = wanted[first:last], by_key[low:high]
        places = numbers[first:last] % _BATCH, names.searchsorted(asked >> 32), search(keys[low:high], asked)
        yield Sheet(inputs.take(chosen, axis=1), split.take(chosen, axis=1), starts, *places)


def exam(counts: Counts, questions: Questions) -> list[Batch]:
    """The questions as batches. Each takes runs from all over the tree."""
    total, batches = len(questions.roles), -(-len(questions.roles) // _BATCH)
    if not total:
        return []
    in_tree = np.lexsort(questions.windows.T[::-1])
    in_batches = np.argsort(np.arange(total) // _RUN % batches, kind="stable")
    excerpts = _excerpts(counts, Witness.of(counts), _Asked(questions.windows[in_tree], np.argsort(in_batches)))
    roles = questions.roles[in_tree][in_batches]
    found = [Batch(roles[low : low + _BATCH], []) for low in range(0, total, _BATCH)]
    for depth in range(counts.order):
        if level := [excerpt for excerpt in excerpts if excerpt.depth == depth]:
            excerpts = [excerpt for excerpt in excerpts if excerpt.depth != depth]  # frees them as it goes
            for batch, sheet in zip(found, _sheets(level, batches), strict=True):
                batch.sheets.append(sheet)
    return found
