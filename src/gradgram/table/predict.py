"""What comes next after a context in hashed cells: every token's probability, or only the likeliest tokens."""

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Float64s, Ids, Int64s
from gradgram.runtime.kernels import exp, kernel
from gradgram.table.cells import LN10, TOKEN_SHIFT, chain, in_row, root, tables, value

_SPARE = 257


@kernel
def _distribution(cells: Int64s, ids: Ids, path: Int64s, unigrams: Float64s, out: Float64s) -> None:
    """Scale the unigrams, if they are given, by all the back-off weights; then write each longer row over them.

    `out` ends with `_SPARE` places to work in. Empty slots write to the first of them, which spares a branch.
    """
    size = len(out) - _SPARE
    depth, spare = chain(cells, size, ids, len(ids), path), out[size + 1 :]
    for level in range(depth + 1):
        weight = 0.0
        for longer in range(level + 1, depth + 1):
            weight += value(cells[path[longer]])
        if level == 0 and len(unigrams):
            scale = exp(weight * LN10)
            for token in range(size):
                out[token] = unigrams[token] * scale
            continue
        _, _, base, slots = tables(cells, path[level])
        for low in range(base, base + slots, len(spare)):
            row = cells[low : min(low + len(spare), base + slots)]
            for slot in range(len(row)):
                spare[slot] = exp((value(row[slot]) + weight) * LN10)
            for slot in range(len(row)):
                out[min(np.uint64(row[slot] >> TOKEN_SHIFT), np.uint64(size))] = spare[slot]


@kernel
def _likeliest(cells: Int64s, size: int, ids: Ids, path: Int64s, ranked: Int64s, tokens: Int64s, logs: Float64s) -> int:
    """Keep a sorted list of the best tokens, longest context first. The root's cells come `ranked`, best first."""
    depth, found, weight, floor = chain(cells, size, ids, len(ids), path), 0, 0.0, -np.inf
    for level in range(depth, -1, -1):
        _, _, base, slots = tables(cells, path[level])
        for slot in range(slots if level else len(ranked)):
            cell = cells[np.uint64(base + slot)] if level else ranked[slot]
            token, log = cell >> TOKEN_SHIFT, value(cell) + weight
            if not log >= floor:  # an empty slot holds NaN
                if level:
                    continue
                break
            listed_above = not 0 <= token < size
            for longer in range(level + 1, depth + 1):
                listed_above = listed_above or in_row(cells, path[longer], token, size) >= 0
            if listed_above:
                continue
            at = found
            while at and (log > logs[at - 1] or (log == logs[at - 1] and token < tokens[at - 1])):
                tokens[at], logs[at] = tokens[at - 1], logs[at - 1]
                at -= 1
            tokens[at], logs[at] = token, log
            found = min(found + 1, len(tokens) - 1)  # the last place is spare
            if found == len(tokens) - 1:
                floor = logs[found - 1]
                if at == found and not level:
                    break
        weight += value(cells[path[level]])
    return found


def unigrams(cells: Int64s, size: int) -> Float64s:
    """The root's row, as `row` takes it."""
    out = np.zeros(size + _SPARE)
    _distribution(cells, np.empty(0, np.int32), np.empty(1, np.int64), out[:0], out)
    if not np.isfinite(out[:size]).all():
        raise DamagedModelError
    return out


def row(cells: Int64s, order: int, context: Ids, unigrams: Float64s) -> Float64s:
    out = np.empty(len(unigrams))
    _distribution(cells, context, np.empty(order, np.int64), unigrams, out)
    return out[:-_SPARE]


def ranked(cells: Int64s, size: int) -> Int64s:
    """The cells of the root's row, best first, and in id order among equals."""
    _, _, base, slots = tables(cells, root(cells))
    used = cells[base : base + slots]
    used = used[(used >= 0) & ((used >> TOKEN_SHIFT) < size)]
    return used[np.argsort(((used & 0x7FFFFFFF) << 25) | (used >> TOKEN_SHIFT))]  # a log's bits rise as it falls


def top(cells: Int64s, size: int, order: int, context: Ids, ranked: Int64s, count: int) -> tuple[Int64s, Float64s]:
    tokens, logs = np.empty(count + 1, np.int64), np.empty(count + 1)
    found = _likeliest(cells, size, context, np.empty(order, np.int64), ranked, tokens, logs)
    return tokens[:found], logs[:found]
