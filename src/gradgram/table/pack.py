"""Pack rows into cells, a shard at a time. The cells are the same however the shards were cut."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Float32s, Int64s, Mask
from gradgram.runtime.kernels import inline, kernel
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import EMPTY, PAYLOAD, SHORT, SLACK, TOKEN_SHIFT, header_cell, home, slots_for
from gradgram.tree.shards import HeavyContext

Task = TypeVar("Task")
_Bits = NDArray[np.uint32]  # of float32s


class PackableLevel(NamedTuple):
    """The contexts of one length and their rows, in the order of a `CountedLevel`."""

    token: Int64s
    parent: Int64s
    backoff: Float32s  # log10, as float32
    context: Int64s
    word: Int64s
    log: Float32s  # log10 probability, as float32
    listed: Mask  # an n-gram that is not listed is left out, and so is a context that ends up saying nothing


class _Subtrees(NamedTuple):
    """Contexts whose cells lie end to end."""

    token: Int64s
    parent: Int64s
    cells: Int64s  # how many each takes, with all beneath it


_ROW_SLOTS, _CHILD_SLOTS, _CELLS = range(3)


@kernel
def _measure(
    context: Int64s, listed: Mask, backoff: Float32s, parent: Int64s, cells: Int64s, size: int, out: Int64s
) -> None:
    """Fill in the slots and cells that each context takes, given its children's `parent` and `cells`."""
    for entry in range(len(context)):
        out[_ROW_SLOTS, np.uint64(context[entry])] += listed[entry]
    for child in range(len(parent)):
        out[_CHILD_SLOTS, np.uint64(parent[child])] += cells[child] > 0
        out[_CELLS, np.uint64(parent[child])] += cells[child]
    for node in range(len(backoff)):
        row, children = slots_for(out[_ROW_SLOTS, node], size), slots_for(out[_CHILD_SLOTS, node], size)
        out[_ROW_SLOTS, node], out[_CHILD_SLOTS, node] = row, children
        out[_CELLS, node] += row + children + ((row + children > 0) | (backoff[node] != 0))


@inline
def _insert(cells: Int64s, base: int, slots: int, rank: int, token: int, payload: int, size: int) -> None:
    slot = rank
    if slots > min(SHORT, size):
        slot = home(token, slots, size)
        while cells[np.uint64(base + slot)] != EMPTY:
            slot = slot + 1 if slot + 1 < slots else 0
    cells[np.uint64(base + slot)] = (token << TOKEN_SHIFT) | payload


@kernel
def _write(
    cells: Int64s,
    size: int,
    headers: Int64s,
    measures: Int64s,
    rows: tuple[_Bits, Int64s, Int64s, _Bits, Mask],
    children: tuple[Int64s, Int64s, Int64s],
    child_headers: Int64s,
) -> None:
    """Write one level, given where its `headers` go, and fill in where its children's go."""
    backoff, context, word, log, listed = rows
    for node in range(len(headers)):
        if measures[_CELLS, node]:
            cell = header_cell(measures[_CHILD_SLOTS, node], measures[_ROW_SLOTS, node], backoff[node])
            cells[np.uint64(headers[node])] = cell
    last = rank = used = -1
    for entry in range(len(word)):
        if listed[entry]:
            at = np.uint64(context[entry])
            rank, last, slots = (rank + 1) * (context[entry] == last), context[entry], measures[_ROW_SLOTS, at]
            _insert(cells, headers[at] - slots, slots, rank, word[entry], log[entry] + 0, size)  # an int64, as below
    token, parent, taken = children
    last = -1
    for child in range(len(token)):
        if taken[child]:
            at, same = np.uint64(parent[child]), parent[child] == last
            rank, used, last = (rank + 1) * same, used * same + taken[child], parent[child]
            distance, slots = measures[_CELLS, at] - used, measures[_CHILD_SLOTS, at]
            child_headers[child] = headers[at] - distance
            _insert(cells, headers[at] - measures[_ROW_SLOTS, at] - slots, slots, rank, token[child], distance, size)


class _Packed(NamedTuple):
    cells: Int64s
    subtrees: _Subtrees  # the first level
    ngrams: list[int]  # in each level


def _pack(levels: list[PackableLevel], size: int, beneath: _Subtrees | None = None) -> _Packed:
    """The children of the last level, `beneath`, are packed already and lie just before these cells."""
    none = np.empty(0, np.int64)
    trees, measures = [beneath or _Subtrees(none, none, none)], list[Int64s]()
    for level in reversed(levels):
        measures.insert(0, np.zeros((3, len(level.token)), np.int64))
        _measure(level.context, level.listed, level.backoff, trees[0].parent, trees[0].cells, size, measures[0])
        trees.insert(0, _Subtrees(level.token, level.parent, measures[0][_CELLS]))
    written = int(trees[-1].cells.sum())
    cells = np.full(int(trees[0].cells.sum()) - written, EMPTY, np.int64)
    headers = trees[0].cells.cumsum() - written - 1
    for level, measure, children in zip(levels, measures, trees[1:], strict=True):
        rows = level.backoff.view(np.uint32), level.context, level.word, level.log.view(np.uint32), level.listed
        child_headers = np.empty(len(children.token), np.int64)
        _write(cells, size, headers, measure, rows, (*children,), child_headers)
        headers = child_headers
    first = _Subtrees._make(map(np.copy, trees[0]))  # views would keep all the levels alive
    return _Packed(cells, first, [int(np.count_nonzero(level.listed)) for level in levels])


def _pack_shard(levels_of: Callable[[Task], list[PackableLevel]], size: int, job: Task) -> _Packed:
    return _pack(levels_of(job), size)


def pack(
    root: HeavyContext,
    heavy_level: Callable[[HeavyContext], PackableLevel],
    job: Callable[[HeavyContext, int], Task],
    shard_levels: Callable[[Task], list[PackableLevel]],
    size: int,
    ngrams: list[int],
    work: Workspace,
) -> Iterator[Int64s]:
    """A table's cells, piece by piece. It adds the n-grams of each order to `ngrams` as it goes.

    `heavy_level` gives a heavy context's row. `shard_levels`, on the workers, gives the levels beneath the
    heavy context from what `job` makes of a shard's heavy context and number.
    """
    ranges = list(root.ranges())
    packed = work.map(
        partial(_pack_shard, shard_levels, size), (job(*part) for part in ranges), "Smoothing", len(ranges)
    )

    def beneath(heavy: HeavyContext, siblings: list[_Subtrees]) -> Iterator[Int64s]:
        children = [_Subtrees(*np.empty((3, 0), np.int64))]
        for part in heavy.parts:
            if isinstance(part, HeavyContext):
                yield from beneath(part, children)
            else:
                yield finish(next(packed), heavy.depth + 1, children)
        joined = _Subtrees(*map(np.concatenate, zip(*children, strict=True)))
        if joined.cells.sum() > PAYLOAD - 4 * size:
            raise GradgramError("The model would take over 2 TB. Use `prune`, or lower `order`.")
        level = PackableLevel._make(np.require(array, requirements=["C", "W"]) for array in heavy_level(heavy))
        yield finish(_pack([level], size, joined), heavy.depth, siblings)

    def finish(result: _Packed, depth: int, siblings: list[_Subtrees]) -> Int64s:
        siblings.append(result.subtrees)
        for index, count in enumerate(result.ngrams, depth):
            ngrams[index] += count
        return result.cells

    yield from beneath(root, [])
    next(packed, None)
    yield np.full(SLACK, EMPTY, np.int64)
