"""From the levels of a trie to the arrays of a compact table, and back."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError, GradgramError
from gradgram.runtime.arrays import Float32s, Float64s, Ids, Int32s
from gradgram.runtime.workspace import Workspace
from gradgram.table.compact import quantise, records
from gradgram.table.compact.quantise import Codebook, Codes, powers
from gradgram.table.compact.records import BACKOFF, FIELDS, KEY, LOG, OFFSET, ROW, CompactArrays, Words
from gradgram.table.trie import TrieLevel

_TASK = 1 << 16  # contexts or records that one task takes, so that its arrays stay in cache


class _CodedLevel(NamedTuple):
    """A level on its way to records."""

    exact: TrieLevel
    starts: Int32s  # of its rows, one for each n-gram of the level below, and where the last one ends
    log_book: Codebook
    backoff_book: Codebook
    keys: Int32s
    log_codes: Codes
    backoff_codes: Codes
    probabilities: Float32s  # (n-grams, 2): exact, then quantised; side by side, since they are fetched at random
    errors: Float32s  # what quantising adds to the sum of the distribution after each of its rows' contexts

    def keep(self, rows: slice, probabilities: Float32s) -> None:
        if len(self.probabilities):  # the last level has no use for them
            self.probabilities[rows, 0] = probabilities
            self.probabilities[rows, 1] = self.log_book.powers.take(self.log_codes[rows])


def _parts(count: int) -> list[slice]:
    return [slice(low, min(low + _TASK, count)) for low in range(0, count, _TASK)]


def _row_parts(starts: Int32s) -> list[slice]:
    """Runs of contexts that have about `_TASK` n-grams in their rows, or are that many themselves."""
    by_rows = starts.searchsorted(np.arange(0, starts[-1], _TASK, dtype=np.int32)).tolist()
    cuts = sorted({*range(0, len(starts) - 1, _TASK), *by_rows, len(starts) - 1})
    return [slice(low, high) for low, high in pairwise(cuts)]


def _blank(bits: int, job: tuple[TrieLevel, int, bool]) -> _CodedLevel:
    level, contexts, is_context = job
    books = quantise.codebook(level.log, bits), quantise.codebook(level.backoff, bits)
    keys, errors = np.empty(len(level.word), np.int32), np.zeros(contexts, np.float32)
    log_codes, backoff_codes = np.zeros((2, len(keys)), np.uint16)
    probabilities = np.empty((len(keys) * is_context, 2), np.float32)
    return _CodedLevel(level, level.starts(contexts), *books, keys, log_codes, backoff_codes, probabilities, errors)


def _code_unigrams(level: _CodedLevel) -> None:
    logs, book = level.exact.log, level.log_book
    level.keys[:], level.log_codes[:] = 0, quantise.nearest(book, logs)
    errors = (book.powers[level.log_codes] - powers(logs)).sum(dtype=np.float64, keepdims=True)
    quantise.balance(book, logs, level.starts, np.ones(1), level.log_codes, errors)
    level.errors[:] = errors
    level.keep(slice(None), powers(logs))


def _code_rows(below: _CodedLevel, level: _CodedLevel, contexts: slice) -> None:
    """Fill in the keys and codes of some contexts' rows, and the codes of their back-off weights.

    A context's distribution sums to its row, plus its weight times the `rest` of the shorter context's distribution.
    """
    starts = level.starts[contexts.start : contexts.stop + 1]
    rows, count = slice(starts[0], starts[-1]), len(starts) - 1
    owner, suffix = level.exact.prefix[rows] - np.int64(contexts.start), level.exact.suffix[rows].astype(np.int64)
    logs, weights, shorter = level.exact.log[rows], below.exact.backoff[contexts], below.exact.suffix[contexts]
    level.keys[rows] = suffix - below.starts.take(shorter).take(owner)

    def row_sums(values: Float32s) -> Float64s:
        return np.bincount(owner, values, count)  # type: ignore[return-value]

    codes, weight_codes = quantise.nearest(level.log_book, logs), quantise.nearest(below.backoff_book, weights)
    probabilities, (lower, coded_lower) = powers(logs), below.probabilities.take(suffix, axis=0).T
    rest, coded_rest = 1.0 - row_sums(lower), 1.0 - row_sums(coded_lower) + below.errors.take(shorter)
    with np.errstate(over="ignore", invalid="ignore"):  # a weight may be too large for its power to be a number
        errors = below.backoff_book.powers.take(weight_codes) * coded_rest - powers(weights) * rest
        errors += row_sums(level.log_book.powers.take(codes) - probabilities)
        quantise.balance(level.log_book, logs, starts - starts[0], np.ones(count), codes, errors)
        singly = np.arange(count + 1, dtype=np.int32)
        quantise.balance(below.backoff_book, weights, singly, coded_rest, weight_codes, errors)
        level.log_codes[rows], below.backoff_codes[contexts], level.errors[contexts] = codes, weight_codes, errors
    level.keep(rows, probabilities)


def _written(level: _CodedLevel, above: _CodedLevel | None, first_above: int, part: slice) -> tuple[Words, Words]:
    fields = np.zeros((FIELDS, part.stop - part.start), np.int32)
    for field, values in ((KEY, level.keys), (LOG, level.log_codes), (BACKOFF, level.backoff_codes)):
        fields[field, : len(values[part])] = values[part]
    if above:
        fields[ROW] = above.starts.take(np.arange(part.start, part.stop), mode="clip") + first_above
    return records.write_records(fields)


def from_levels(levels: list[TrieLevel], bits: int, work: Workspace) -> CompactArrays:
    """The arrays of a compact table whose codebooks have at most 2 ** bits values. Threads never change them."""
    counts = [len(level.word) for level in levels]
    firsts = records.first_records(counts)
    if firsts[-1] > records.MAX_RECORDS:
        raise GradgramError(f"A compact file holds at most {records.MAX_RECORDS:,} n-grams. Use `prune` first.")
    jobs = [(level, contexts, level is not levels[-1]) for level, contexts in zip(levels, [1, *counts], strict=False)]
    coded = list(work.local_map(partial(_blank, bits), jobs))
    _code_unigrams(coded[0])
    for below, level in pairwise(coded):
        list(work.local_map(partial(_code_rows, below, level), _row_parts(level.starts), "Quantising"))
    directories, pieces, words = [], [], 0
    for level, above, (first, end) in zip(coded, [*coded[1:], None], pairwise(firsts), strict=True):
        for directory, piece in work.local_map(partial(_written, level, above, end), _parts(end - first)):
            directory[:, OFFSET] += np.uint32(words)
            directories.append(directory)
            pieces.append(piece)
            words += len(piece)
    books = [book.logs for level in coded for book in (level.log_book, level.backoff_book)]
    starts = np.cumsum([0, *map(len, books[:-1])], dtype=np.int64).reshape(-1, 2)
    spare = np.zeros(records.SPARE_WORDS, np.uint32)
    return CompactArrays(np.concatenate(directories), starts, np.concatenate(books), np.concatenate([*pieces, spare]))


def _level_above(below: TrieLevel, below_starts: Int32s, starts: Int32s, keys: Int32s) -> tuple[Int32s, Int32s, Ids]:
    """The prefix, suffix and word of each n-gram of a level, from where its rows start and from its keys."""
    sizes = np.diff(starts)
    if starts[0] != 0 or starts[-1] != len(keys) or starts.min() < 0 or sizes.min(initial=0) < 0:
        raise DamagedModelError
    prefix = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    shorter = below.suffix[prefix]
    lows = below_starts[shorter]
    unsorted = (prefix[1:] == prefix[:-1]) & (keys[1:] <= keys[:-1])
    if unsorted.any() or (keys >= below_starts[1:][shorter] - lows).any():
        raise DamagedModelError
    return prefix, lows + keys, below.word[lows + keys]


def to_levels(arrays: CompactArrays, counts: list[int]) -> list[TrieLevel]:
    """The levels that some arrays hold, given each one's length. It checks all that a trie promises."""
    size, levels = counts[0] - 1, list[TrieLevel]()
    starts = [np.array([0, size], np.int32)]  # of each level's rows; no key can name `<s>`, which nothing predicts
    for depth, (first, end) in enumerate(pairwise(records.first_records(counts))):
        fields = records.read_records(arrays, first, first + counts[depth] + 1)
        if levels:
            links = _level_above(levels[-1], starts[-2], starts[-1], fields[KEY, :-1])
        else:
            ids = np.arange(size + 1, dtype=np.int32)
            links = np.zeros_like(ids), np.zeros_like(ids), ids
        logs, backoffs = (records.decoded(arrays, depth, field, fields[field, :-1]) for field in (LOG, BACKOFF))
        levels.append(TrieLevel(*links, logs, backoffs))
        starts.append(fields[ROW] - np.int32(end))
    return levels
