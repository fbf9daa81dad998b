"""Learn soft classes of words from a text's distinct bigrams, by collapsed variational Bayes.

Each bigram `x y` has a hidden class, which says what kind of word follows `x`, and what kind of word `y` is:

    P(class | x y) ~ (bigrams of that class that start with x) * (those that end in y) / (all of that class)

A bigram is left out of these counts when its own class is found. Otherwise a rare word would only be memorised.
"""

import re
import unicodedata
import zlib
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gradgram.counts.windows import Stretch, stretches
from gradgram.runtime.arrays import Array, Float32s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import kernel, prefetch, scramble, summing_kernel
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus

CLASSES = 32  # in one fit
FITS = 4  # from different random starts; their average beats one fit with as many classes as they have together
MOST_WORDS = 100_000  # that are told apart; rarer ones are pooled by their spelling
MOST_BIGRAMS = 4_000_000  # past this, a sample is used
_FIRST_BIGRAMS = 600_000  # the same in the first rounds, which find the classes but need not place every word
_FIRST_ROUNDS = 7
_AHEAD = 8  # bigrams, whose counts are fetched early
_SPELLINGS = 4096
_SWEEPS = 4  # through the bigrams, between updates of the priors
_FOLLOWING_PRIOR, _MEMBERSHIP_PRIOR = 4, 3  # how many bigrams a word's prior is worth
_SPELLING_PRIOR = 3  # how many words the sizes of the classes are worth, to a spelling
_BLOCK = 128  # entries; BLAS starts no threads for such small products, so they always round alike
_STRETCH = 1 << 20  # tokens
_DIGIT = re.compile(r"\d")


class Classes(NamedTuple):
    """The fits lie side by side, and each has an equal share of a word's probability."""

    entry: Int32s  # of each token, and of <s>: its place in the next three arrays
    spelling: Int32s  # entries that are spelled alike have the same number
    following: Float32s  # (entries, FITS * CLASSES): P(class of the next word | this word)
    membership: Float32s  # (entries, FITS * CLASSES): P(class | this word)
    sizes: Float32s  # (FITS * CLASSES): the number of bigrams in each

    @classmethod
    def random(cls, corpus: Corpus) -> Self:
        spellings = np.array([*map(_spelling, corpus.vocabulary), _SPELLINGS])
        by_count = np.argsort(-np.append(corpus.counts, len(corpus)), kind="stable")
        common, rare = by_count[:MOST_WORDS], by_count[MOST_WORDS:]
        pooled, pool = np.unique(spellings[rare], return_inverse=True)
        entry = np.empty(len(spellings), np.int32)
        entry[common], entry[rare] = np.arange(len(common)), len(common) + pool
        spelling = np.unique(np.append(spellings[common], pooled), return_inverse=True)[1].astype(np.int32)
        spelling = np.pad(spelling, (0, -len(spelling) % _BLOCK))
        following, membership = np.random.default_rng(0).random((2, len(spelling), FITS * CLASSES), np.float32)
        return cls(entry, spelling, following, membership, np.ones(FITS * CLASSES, np.float32))


def _spelling(token: str) -> int:
    """A hash of what hints at a word's class: whether it starts with a capital, a digit and so on, and how it ends."""
    hint = unicodedata.category(token[:1] or " ") + _DIGIT.sub("0", token[-2:])
    return zlib.crc32(hint.encode()) % _SPELLINGS


def pair(high: Int64s, low: Int64s | Ids | int) -> Int64s:
    """Two numbers as one key, which sorts by the first."""
    return (high << 32) | low


def _distinct(keys: Int64s) -> Int64s:
    keys = np.sort(keys)  # several times as fast as np.unique, which hashes
    return keys[np.diff(keys, prepend=-1) > 0]


def _bigram_keys(stretch: Stretch) -> Int64s:
    first, second = stretch.windows().T
    return _distinct(pair(first.astype(np.int64), second))


def _bigrams(corpus: Corpus, most: int, work: Workspace) -> tuple[Int64s, Int64s]:
    """The two tokens of each distinct bigram. Of too many, those with the least hashes are taken."""
    keys, highest = np.empty(0, np.int64), 1 << 32
    for more in work.local_map(_bigram_keys, stretches(corpus, 2, _STRETCH)):
        keys = _distinct(np.append(keys, more[scramble(more) < highest]))  # type: ignore[arg-type]
        while len(keys) > most:
            highest = highest * 7 // 8
            keys = keys[scramble(keys) < highest]  # type: ignore[arg-type]
    return np.divmod(keys, 1 << 32)


class _ClassCounts(NamedTuple):
    """For each entry and class: how many bigrams start with that word, and how many end in it."""

    starting: Float32s
    ending: Float32s


@summing_kernel
def _sweep(
    first: Ids, second: Ids, read: _ClassCounts, scale: Float32s, shares: Float32s, written: _ClassCounts
) -> None:
    """Find each bigram's `shares` of the classes from the counts that are `read`, and move it in those `written`.

    These are the same counts, except in the first sweep. The last row of `shares` is scratch space.
    """
    least, scratch = np.float32(1e-6), np.uint64(len(first))
    for at in range(len(first)):
        x, y, total = np.uint64(first[at]), np.uint64(second[at]), np.float32(0)
        soon = second[min(at + _AHEAD, len(second) - 1)] * CLASSES
        prefetch(read.ending, soon)
        prefetch(read.ending, soon + CLASSES // 2)
        for k in range(CLASSES):
            own = shares[at, k]
            weight = max(read.starting[x, k] - own, least) * max(read.ending[y, k] - own, least) * scale[k]
            shares[scratch, k] = weight
            total += weight
        for k in range(CLASSES):
            change = shares[scratch, k] / total - shares[at, k]
            shares[at, k] += change
            written.starting[x, k] += change
            written.ending[y, k] += change


@kernel
def add_vectors(target: Int64s, source: Int32s, weight: Float32s, vectors: Float32s, sums: Float32s) -> None:
    """sums[target] += weight * vectors[source], where a target may repeat."""
    for at in range(len(target)):
        row, vector, factor = np.uint64(target[at]), np.uint64(source[at]), weight[at]
        for k in range(sums.shape[1]):
            sums[row, k] += factor * vectors[vector, k]


def _totals(rows: Array) -> Float32s:
    return np.asarray(np.einsum("ij->i", rows)[:, None])  # `sum` is slow on such short rows


def _prior(own: Float32s, other: Float32s, spelling: Int32s, sizes: Float32s) -> Float32s:
    """What to expect of one side of each word, from words spelled like it and words whose other side is like its own.

    `own` and `other` are the shares of the classes on each side. They sum to under 1, and to less for a rare word.
    """
    overall, spelled = sizes / sizes.sum(), np.zeros((spelling.max() + 1, CLASSES), np.float32)
    add_vectors(spelling.astype(np.int64), np.arange(len(own), dtype=np.int32), np.ones_like(own[:, 0]), own, spelled)
    spelled += _SPELLING_PRIOR * overall
    prior = (spelled / _totals(spelled))[spelling]
    # How much more often than the spelling says does each class on the other side go with each class on this one?
    others, *sides = (side.reshape(-1, _BLOCK, CLASSES) for side in (other, own, prior * _totals(own)))
    observed, expected = ((others.swapaxes(1, 2) @ side).sum(axis=0) + overall for side in sides)
    prior *= np.square(1 + others @ (observed / expected - 1)).reshape(prior.shape)
    return np.asarray(prior / _totals(prior), np.float32)


def _fit(start: Classes, first: Ids, second: Ids, rounds: int, own: slice) -> tuple[Float32s, Float32s, Float32s]:
    """One fit's `following`, `membership` and `sizes`."""
    shares = np.zeros((len(first) + 1, CLASSES), np.float32)
    counts = _ClassCounts(*np.zeros((2, len(start.spelling), CLASSES), np.float32))
    given = _ClassCounts(start.following[:, own].copy(), start.membership[:, own].copy())
    _sweep(first, second, given, start.sizes[own].mean() / start.sizes[own], shares, counts)
    priors = _ClassCounts(*np.zeros((2, 1, CLASSES), np.float32))
    for _ in range(rounds):
        # The counts hold the priors too, which saves adding them for each bigram.
        starting, ending = (np.maximum(side - prior, 0) for side, prior in zip(counts, priors, strict=True))
        sizes = np.einsum("ij->j", ending) + 1
        following, membership = starting / (_totals(starting) + 1), ending / (_totals(ending) + 1)
        priors = _ClassCounts(
            _FOLLOWING_PRIOR * _prior(following, membership, start.spelling, sizes),
            _MEMBERSHIP_PRIOR * _prior(membership, following, start.spelling, sizes),
        )
        counts = _ClassCounts(starting + priors.starting, ending + priors.ending)
        for _ in range(_SWEEPS):
            sizes = np.einsum("ij->j", counts.ending)
            _sweep(first, second, counts, 1 / sizes, shares, counts)
    following, membership = (np.maximum(side, 1e-6) / (FITS * _totals(side)) for side in counts)
    return following.astype(np.float32), membership.astype(np.float32), sizes


def bytes_needed(corpus: Corpus) -> int:
    """The most memory that `refitted` takes, when it runs one fit at a time."""
    size = len(corpus.vocabulary) + 1
    bigrams, entries = min(len(corpus), size**2, MOST_BIGRAMS), min(size, MOST_WORDS + _SPELLINGS)
    return bigrams * (4 * CLASSES + 8) + entries * 4 * CLASSES * (6 * FITS + 16)


def _fits(start: Classes, corpus: Corpus, most: int, rounds: int, work: Workspace, stage: str | None) -> Classes:
    first, second = (start.entry[tokens] for tokens in _bigrams(corpus, most, work))
    parts = [slice(low, low + CLASSES) for low in range(0, FITS * CLASSES, CLASSES)]
    alone = min(work.threads, FITS) * bytes_needed(corpus) > 2 * work.quarter  # then they run one at a time
    fits = work.local_map(partial(_fit, start, first, second, rounds), parts, stage, huge=lambda _: alone)
    return Classes(start.entry, start.spelling, *map(np.hstack, zip(*fits, strict=True)))


def first_classes(corpus: Corpus, work: Workspace) -> Classes:
    """The classes of a text, or of a sample of a large one, from a random start."""
    return _fits(Classes.random(corpus), corpus, _FIRST_BIGRAMS, _FIRST_ROUNDS, work, "Finding classes of words")


def refitted(start: Classes, corpus: Corpus, rounds: int, work: Workspace, stage: str | None = None) -> Classes:
    """The classes of a text, from those of a part of it."""
    return _fits(start, corpus, MOST_BIGRAMS, rounds, work, stage)
