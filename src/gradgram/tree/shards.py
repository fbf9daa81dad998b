"""Deal windows out to shards that fit in cache, so that each can be counted alone.

A context is *heavy* if it has more windows than a shard holds; the empty context, the root, always is. Its longer
contexts are cut into ranges of their next token, and each range is a shard, or heavy in its turn. The plan comes from
a sample of the windows. It changes how the work is divided, and never the result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from gradgram.runtime.arrays import Ids, Int32s, Int64s
from gradgram.runtime.kernels import choose, kernel, prefetch
from gradgram.runtime.store import Store, Stored, discard
from gradgram.runtime.workspace import Workspace

SHARD_WINDOWS = 1 << 16
MOST_SHARDS = 4096  # past this many, shards grow instead, as far as memory allows
_SAMPLED = 64  # windows in the sample for each shard
_LEVEL_BYTES = 220  # for each window and order, from sorting to packing, in a shard that overshoots its plan


class WindowBatch(Protocol):
    def windows(self, share: float = 1.0) -> Ids: ...


@dataclass(eq=False)
class HeavyContext:
    context: tuple[int, ...]  # read backwards
    parent: "HeavyContext | None"
    own: int  # the shard of the windows whose context is exactly this one
    parts: "list[HeavyContext | int]" = field(
        default_factory=list
    )  # heavy contexts and shards, in order of their next token
    lows: list[int] = field(default_factory=list)  # the first such token of each part

    @property
    def depth(self) -> int:
        return len(self.context)

    def subtree(self) -> Iterator["HeavyContext"]:
        """This heavy context and all beneath it, parents first."""
        yield self
        for part in self.parts:
            if isinstance(part, HeavyContext):
                yield from part.subtree()

    def ranges(self) -> Iterator[tuple["HeavyContext", int]]:
        """Each shard of longer contexts beneath it, with its heavy context, in the order of the tree."""
        for part in self.parts:
            yield from part.ranges() if isinstance(part, HeavyContext) else [(self, part)]


class Routes(NamedTuple):
    """The plan as arrays. A target is a shard, or the complement of a heavy context's number."""

    root: Int32s  # the target of each token at the root
    lows: Int64s  # of every range: its heavy context's number, then its first token in the low 32 bits
    targets: Int64s
    shards: int


@dataclass(frozen=True)
class Shard:
    """What a task needs to fetch one shard's windows."""

    depth: int  # its heavy context's
    order: int
    size: int  # of the vocabulary
    slices: list[tuple[Stored, int, int]]

    def pieces(self) -> Iterator[Ids]:
        return (stored[low:high] for stored, low, high in self.slices)

    def windows(self) -> Ids:
        return np.concatenate(list(self.pieces())) if self.slices else np.empty((0, self.order + 1), np.int32)


def drawn(size: int, share: float) -> Int64s:
    """About this share of the indices below `size`, at random."""
    rng = np.random.default_rng(size)
    return np.sort(rng.integers(size, size=rng.binomial(size, share))) if size else np.arange(0)


def batch_size(total: int, order: int, work: Workspace) -> int:
    """How many windows one task deals out. Small batches reuse their memory; large ones make for few disk reads."""
    batches = 64 if 4 * order * total < work.store.room else 32
    return max(min(work.task_bytes // (12 * order + 40), total // max(batches, 4 * work.threads)), 2 * SHARD_WINDOWS)


class Shards:
    """The windows of some batches, dealt out by a plan that fits them."""

    def __init__(self, batches: Sequence[WindowBatch], total: int, order: int, size: int, work: Workspace) -> None:
        self.total, self.order, self.size, self._shards = total, order, size, 0
        limit = min(max(SHARD_WINDOWS, total // MOST_SHARDS), work.task_bytes // (_LEVEL_BYTES * order))
        sample = [np.empty((0, order), np.int32)]
        if total > limit:
            sample += work.map(partial(_sample, min(_SAMPLED / limit, 0.5), order), batches)
        self.root = self._plan(np.concatenate(sample), (), None, min(_SAMPLED, limit // 2 + 1))
        self.routes = self._routes()
        dealt = list(work.map(partial(_deal, self.routes, work.store), batches, "Sorting"))
        self._dealt, self._bounds = [stored for stored, _ in dealt], np.column_stack([bounds for _, bounds in dealt])

    def shard(self, heavy: HeavyContext, number: int) -> Shard:
        slices = zip(self._dealt, *self._bounds[number : number + 2].tolist(), strict=True)
        return Shard(heavy.depth, self.order, self.size, [piece for piece in slices if piece[1] < piece[2]])

    def release(self) -> None:
        """Give back the windows' memory and disk. No shard can be fetched afterwards."""
        while self._dealt:
            discard(self._dealt.pop())

    def _new_shard(self) -> int:
        self._shards += 1
        return self._shards - 1

    def _plan(self, sample: Ids, context: tuple[int, ...], parent: HeavyContext | None, limit: int) -> HeavyContext:
        heavy, padding = HeavyContext(context, parent, self._new_shard()), self.size + 1
        if heavy.depth == self.order - 1:
            return heavy
        sample = sample[np.argsort(sample[:, heavy.depth])]
        column = np.ascontiguousarray(sample[:, heavy.depth])
        tokens, firsts, sizes = np.unique(column[column != padding], return_index=True, return_counts=True)
        too_common = sizes > limit
        full = np.diff(np.cumsum(sizes * ~too_common) // limit, prepend=0) > 0
        lows = np.concatenate([[0], tokens[too_common], tokens[too_common | full] + 1])
        heavy.lows = np.unique(lows[lows < padding]).tolist()
        spans = dict(
            zip(tokens[too_common].tolist(), map(slice, firsts[too_common], (firsts + sizes)[too_common]), strict=True)
        )
        for low in heavy.lows:
            part = self._plan(sample[spans[low]], (*context, low), heavy, limit) if low in spans else self._new_shard()
            heavy.parts.append(part)
        return heavy

    def _routes(self) -> Routes:
        numbers = {heavy: number for number, heavy in enumerate(self.root.subtree())}
        lows, targets = [], []
        for heavy, number in numbers.items():
            lows += [(number << 32) | low for low in [*heavy.lows, self.size + 1 if heavy.parts else 0]]
            targets += [
                ~numbers[part] if isinstance(part, HeavyContext) else part for part in [*heavy.parts, heavy.own]
            ]
        ranges = len(self.root.parts) + 1
        root = np.repeat(np.array(targets[:ranges], np.int32), np.diff([*lows[:ranges], self.size + 2]))
        return Routes(root, np.array(lows), np.array(targets), self._shards)


def _sample(share: float, order: int, batch: WindowBatch) -> Ids:
    return batch.windows(share)[:, :order]


@kernel
def _scatter(windows: Ids, routes: Routes, homes: Int32s, pending: Int32s, bounds: Int64s, dealt: Ids) -> None:
    """A counting sort by shard. `bounds` starts as zeros, and ends with where each shard starts."""
    (root, lows, targets, _), waiting = routes, 0
    for row in range(len(windows)):
        homes[row], pending[np.uint64(waiting)] = root[np.uint64(windows[row, 0])], row
        waiting += homes[row] < 0
    for column in range(1, windows.shape[1]):  # those that have reached a heavy context go one token further
        turns, waiting = waiting, 0
        for turn in range(turns):
            at, low, left = np.uint64(pending[turn]), 0, len(lows)
            key = (~homes[at] << 32) | windows[at, column]
            while left > 1:  # a binary search, without a branch to guess
                half = left >> 1
                low, left = choose(lows[np.uint64(low + half)] <= key, low + half, low), left - half
            homes[at], pending[np.uint64(waiting)] = targets[np.uint64(low)], at
            waiting += homes[at] < 0
    for row in range(len(windows)):
        bounds[np.uint64(homes[row] + 2)] += 1
    for shard in range(2, len(bounds)):
        bounds[shard] += bounds[shard - 1]
    for row in range(len(windows)):
        home = np.uint64(homes[row] + 1)
        at = np.uint64(bounds[home])
        bounds[home] += 1
        prefetch(dealt, (bounds[home] + 8) * windows.shape[1])
        for column in range(windows.shape[1]):
            dealt[at, column] = windows[row, column]


def _deal(routes: Routes, store: Store, batch: WindowBatch) -> tuple[Stored, Int64s]:
    windows = batch.windows()
    dealt, bounds = np.empty_like(windows), np.zeros(routes.shards + 2, np.int64)
    homes, pending = np.empty((2, len(windows) + 1), np.int32)
    _scatter(windows, routes, homes, pending, bounds, dealt)
    return store.keep(dealt), bounds
