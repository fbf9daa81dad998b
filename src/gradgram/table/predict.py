"""What comes next after a context in hashed cells: every token's probability, or only the likeliest tokens."""

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Array, Float64s, Ids, Int64s
from gradgram.runtime.kernels import exp, inline, kernel
from gradgram.table.cells import LN10, TOKEN_BITS, TOKEN_SHIFT, chain, in_row, root, row_slots, value

_SPARE = 257
_SIGN = 1 << 31  # of a float32


@kernel
def _rows(cells: Int64s, contexts: Ids, path: Int64s, unigrams: Array, in_logs: bool, out: Array) -> None:
    """For each context, scale the unigrams by all the back-off weights; then write each longer row over them.

    `out` holds the rows end to end, and then `_SPARE` places to work in. Empty slots write to the place after their
    row, which spares a branch.
    """
    size, spare = len(unigrams), out[len(out) - _SPARE + 1 :]
    for index in range(len(contexts)):
        depth, target = chain(cells, size, contexts[index], contexts.shape[1], path), out[index * size :]
        for level in range(depth + 1):
            weight = 0.0
            for longer in range(level + 1, depth + 1):
                weight += value(cells[path[longer]]) * LN10
            if level == 0:
                spare[0], spare[1] = (1.0, weight) if in_logs else (exp(weight), 0.0)
                scale, shift = spare[0], spare[1]  # in the type of `out`
                for token in range(size):
                    target[token] = unigrams[token] * scale + shift
                continue
            base, slots = row_slots(cells, path[level])
            for low in range(base, base + slots, len(spare)):
                row = cells[low : min(low + len(spare), base + slots)]
                for slot in range(len(row)):
                    log = value(row[slot]) * LN10 + weight
                    spare[slot] = log if in_logs else exp(log)
                for slot in range(len(row)):
                    target[min(np.uint64(row[slot] >> TOKEN_SHIFT), np.uint64(size))] = spare[slot]


@inline
def likeliest(
    cells: Int64s, size: int, path: Int64s, ranked: Int64s, starts: Int64s, tokens: Int64s, logs: Float64s
) -> int:
    """Keep a sorted list of the best tokens, longest context first. Its last place is spare. Returns its length.

    `starts` says for each level where its row lies in `ranked`, best first, or is -1 if the row must be scanned.
    """
    found, weight, floor = 0, 0.0, -np.inf
    for level in range(len(path) - 1, -1, -1):
        base, slots = row_slots(cells, path[level])
        start = starts[level]
        for slot in range(slots):
            cell = cells[np.uint64(base + slot)] if start < 0 else ranked[np.uint64(start + slot)]
            token, log = cell >> TOKEN_SHIFT, value(cell) + weight
            if not log >= floor:  # an empty slot holds NaN
                if start < 0:
                    continue
                break
            listed_above = not 0 <= token < size
            for longer in range(level + 1, len(path)):
                listed_above = listed_above or in_row(cells, path[longer], token, size) >= 0
            if listed_above:
                continue
            at = found
            while at and (log > logs[at - 1] or (log == logs[at - 1] and token < tokens[at - 1])):
                tokens[at], logs[at] = tokens[at - 1], logs[at - 1]
                at -= 1
            tokens[at], logs[at] = token, log
            found = min(found + 1, len(tokens) - 1)
            if found == len(tokens) - 1:
                floor = logs[found - 1]
                if at == found and start >= 0:
                    break
        weight += value(cells[path[level]])
    return found


@kernel
def _top(cells: Int64s, size: int, ids: Ids, scratch: Int64s, ranked: Int64s, tokens: Int64s, logs: Float64s) -> int:
    path, starts = scratch[0], scratch[1]
    for level in range(len(starts)):
        starts[level] = -1 if level else 0
    return likeliest(cells, size, path[: chain(cells, size, ids, len(ids), path) + 1], ranked, starts, tokens, logs)


def unigram_logs(cells: Int64s, size: int) -> Float64s:
    """The root's row, as natural logs."""
    base, slots = row_slots(cells, root(cells))
    row, logs = cells[base : base + slots], np.full(size, -np.inf)
    row = row[(row >= 0) & ((row >> TOKEN_SHIFT) < size)]
    if not np.all((values := row.astype(np.int32).view(np.float32)) < 300):
        raise DamagedModelError
    logs[row >> TOKEN_SHIFT] = values
    logs *= LN10
    return logs


def sorted_row(cells: Int64s, node: int) -> Int64s:
    """The slots of a context's row, best first and in id order among equals. Empty ones come last."""
    base, slots = row_slots(cells, node)
    row, ids = cells[base : base + slots], (1 << TOKEN_BITS) - 1
    keys = np.sort(((row & (_SIGN - 1)) << TOKEN_BITS) | ((row >> TOKEN_SHIFT) & ids))  # a log's bits rise as it falls
    return ((keys & ids) << TOKEN_SHIFT) | _SIGN | (keys >> TOKEN_BITS)


def rows(cells: Int64s, order: int, contexts: Ids, unigrams: Array, in_logs: bool) -> Array:
    """Every token's probability, or its natural log, after each of `contexts`: end to end, in the unigrams' type."""
    out = np.empty(len(contexts) * len(unigrams) + _SPARE, unigrams.dtype)
    _rows(cells, contexts, np.empty(order, np.int64), unigrams, in_logs, out)
    return out[:-_SPARE]


def top(cells: Int64s, size: int, order: int, context: Ids, ranked: Int64s, count: int) -> tuple[Int64s, Float64s]:
    tokens, logs = np.empty(count + 1, np.int64), np.empty(count + 1)
    found = _top(cells, size, context, np.empty((2, order), np.int64), ranked, tokens, logs)
    return tokens[:found], logs[:found]
