"""A compact table as a `Layout`: it scores and predicts in place, and unpacks itself for all else."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.options.saving import FULL_BITS, MAX_BITS, MIN_BITS
from gradgram.runtime.arrays import Bytes, Float32s, Float64s, Ids, Int64s
from gradgram.runtime.kernels import frozen
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.compact.records import BLOCK, KEY, LOG, CompactArrays, decoded, first_records, read_records
from gradgram.table.layout import Layout
from gradgram.table.table import Table

if TYPE_CHECKING:  # every command imports this file, so the modules that have kernels are imported when they are used
    from gradgram.table.compact.lookup import Walk
    from gradgram.table.trie import TrieLevel

# Memory for each n-gram, beside the table that is given:
_PACKING_BYTES = 44  # the trie, the codes and the records
_UNPACKING_BYTES = 56  # the trie, the tree that is made of it, and the cells


class Compact:
    """The arrays that `records.py` describes. `empty` is a table of the same tokens, which unpacking fills."""

    def __init__(self, arrays: CompactArrays, bits: int, ngrams: list[int], empty: Table) -> None:
        self.arrays, self.bits, self._ngrams, self._empty = arrays, bits, ngrams, empty
        self.size, self.order, self.nbytes = ngrams[0], len(ngrams), sum(frozen(array).nbytes for array in arrays)
        self._counts = [self.size + 1, *ngrams[1:]]  # with <s>
        starts = arrays.codebook_starts
        if (
            type(bits) is not int
            or not MIN_BITS <= bits <= MAX_BITS
            or BLOCK * len(arrays.directory) != first_records(self._counts)[-1]
            or len(starts) != self.order
            or not 0 <= starts.min() <= starts.max() < len(arrays.codebooks)
            or not arrays.codebooks.max() < np.inf
        ):
            raise DamagedModelError

    def __reduce__(self) -> tuple[Any, ...]:
        return Compact, (self.arrays, self.bits, self._ngrams, self._empty)

    def _walk(self, ids: Ids, longest: int) -> "tuple[Float64s, Bytes, Walk]":
        from gradgram.table.compact.lookup import score

        return score(self.arrays, self.size, ids, longest)

    def score(self, ids: Ids, first: int, stride: int, longest: int) -> tuple[Float64s, Bytes]:
        skipped = max(first - longest + 1, 0)
        logs, orders, _ = self._walk(ids[skipped:], longest)
        return np.ascontiguousarray(logs[first - skipped :: stride]), orders[first - skipped :: stride].copy()

    @cached_property
    def _unigram_logs(self) -> Float64s:
        return decoded(self.arrays, 0, LOG, read_records(self.arrays, 0, self.size)[LOG]).astype(np.float64)

    @cached_property
    def _unigrams(self) -> Float64s:
        return _probabilities(self._unigram_logs)

    @cached_property
    def _ranked(self) -> Int64s:
        return np.argsort(-self._unigram_logs, kind="stable")

    def _after(self, context: Ids) -> "Walk":
        *_, walk = self._walk(context[max(len(context) - self.order + 1, 0) :], self.order)
        return walk

    def remembered(self, context: Ids) -> int:
        walk = self._after(context)
        return int((np.flatnonzero((walk.lows < walk.highs) | (walk.backoffs != 0)) + 1).max(initial=0))

    def _listed(self, context: Ids) -> tuple[Int64s, Float64s, float]:
        """The tokens that a context or its suffixes list, in id order, with their log10 probabilities.

        Any other token has its unigram's, plus the third result. Each row is a part of the next shorter context's.
        """
        walk = self._after(context)
        tokens, logs, places = np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64)
        rows = zip(walk.lows.tolist(), walk.highs.tolist(), walk.backoffs, strict=True)
        for depth, (low, high, backoff) in enumerate(rows, 1):
            logs += backoff
            if low == high:
                continue
            fields = read_records(self.arrays, low, high)
            if fields[KEY].max() >= (self.size if depth == 1 else len(places)):
                raise DamagedModelError
            if depth == 1:
                tokens, logs, places = fields[KEY].astype(np.int64), np.empty(high - low), np.arange(high - low)
            else:
                places = places[fields[KEY]]
            logs[places] = decoded(self.arrays, depth, LOG, fields[LOG])
        return tokens, logs, float(walk.backoffs.sum())

    def row(self, context: Ids) -> Float64s:
        tokens, logs, weight = self._listed(context)
        row = self._unigrams * _probabilities(np.array(weight))
        row[tokens] = _probabilities(logs)
        return row

    def log_rows(self, contexts: Ids) -> Float32s:
        rows = np.empty((len(contexts), self.size), np.float32)
        with np.errstate(over="ignore"):  # a log that float32 cannot hold becomes infinite
            for row, (tokens, logs, weight) in zip(rows, map(self._listed, contexts), strict=True):
                row[:], row[tokens] = self._unigram_logs + weight, logs
            return np.multiply(rows, np.float32(LN10), out=rows)

    def top(self, context: Ids, count: int) -> tuple[Int64s, Float64s]:
        tokens, logs, weight = self._listed(context)
        others = self._ranked[: count + len(tokens)]
        others = others[~np.isin(others, tokens, kind="table")][:count]
        tokens, logs = np.append(tokens, others), np.append(logs, self._unigram_logs[others] + weight)
        if len(logs) > count:  # sorting a long row is the slow part, so only what can be among the best is sorted
            good = np.flatnonzero(logs >= np.partition(logs, -count)[-count])
            tokens, logs = tokens[good], logs[good]
        best = np.lexsort((tokens, -logs))[:count]
        return tokens[best], logs[best]

    def levels(self, work: Workspace) -> "list[TrieLevel]":
        from gradgram.table.compact.convert import to_levels

        work.require(_UNPACKING_BYTES * sum(self._ngrams), "Unpacking this compact model", "Free some memory")
        return to_levels(self.arrays, self._counts)

    def unpacked(self, work: Workspace) -> Layout:
        from gradgram.table.trie import from_trie

        return from_trie(self.levels(work), self._empty, work).finished(work).layout

    @cached_property
    def cells(self) -> Int64s:
        with Workspace() as work:
            return self.unpacked(work).cells


def _probabilities(logs: Float64s) -> Float64s:
    return np.exp(np.minimum(logs * LN10, 709))  # a huge back-off weight must not overflow


def compact_table(levels: "list[TrieLevel]", like: Table, bits: int, work: Workspace) -> Table:
    """A compact table of these levels, with the tokenizer, vocabulary, `about` and `zeros` of another."""
    from gradgram.table.compact.convert import from_levels

    ngrams = [len(like.vocabulary), *(len(level.word) for level in levels[1:])]
    empty = Table.empty(like.tokenizer, like.vocabulary, len(levels))
    layout = Compact(from_levels(levels, bits, work), bits, ngrams, empty)
    return replace(like, ngrams=list(ngrams), layout=layout, closed=True)


def bits_of(table: Table) -> int:
    return table.layout.bits if isinstance(table.layout, Compact) else FULL_BITS


def with_bits(table: Table, bits: int | None, work: Workspace) -> Table:
    """The table with so many bits for each number: compact, or hashed for `FULL_BITS`. None leaves it as it is."""
    layout = table.layout
    if bits is None or bits == bits_of(table):
        return table
    if isinstance(layout, Compact):
        if bits == FULL_BITS:
            return replace(table, layout=layout.unpacked(work))
        return compact_table(layout.levels(work), table, bits, work)
    from gradgram.table.trie import to_trie

    room = 3 * work.quarter  # the other quarter may hold the table
    work.require(_PACKING_BYTES * sum(table.ngrams), "Making a compact model", "Prune it first", room)
    return compact_table(to_trie(table, work), table, bits, work)
