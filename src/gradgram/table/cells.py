"""The layout of a table: one array of 64-bit cells, and the steps that read it.

A context is the index of its header cell, and everything that it owns lies just before that:

    [its children's cells ...] [child slots] [row slots] [header]

    header      number of child slots (16 bits), number of row slots (16), log10 back-off weight (float32)
    row slot    token (25 bits), nothing (6), log10 probability (float32)
    child slot  token (25 bits), distance back to the child's header (38)

A child is the context with one more, older, token. Since distances are relative, shards are packed apart and
joined end to end. The root's header comes last, before some slack. Up to eight slots are a sorted list. More are a
hash table that is filled in token order, so either search stops at the first token that is not smaller. A table with
a slot for every token is indexed directly. A file's cells are not trusted: every step here checks its bounds.
"""

import math
from typing import Any

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Ids, Int64s
from gradgram.runtime.kernels import choose, first_at_least, inline, scramble

LN10 = math.log(10)  # cells hold log10, as ARPA does
TOKEN_BITS, TOKEN_SHIFT = 25, 38
PAYLOAD = (1 << TOKEN_SHIFT) - 1
EMPTY = (1 << 63) - 1
SHORT = 8  # slots
SLACK = 9  # cells after the root, since a search reads eight at a time
_EXACT = 1 << 15  # larger numbers of slots are multiples of 1024, so that they fit in 16 bits


@inline
def slots_for(entries: int, size: int) -> int:
    """How many slots hold this many entries, given the size of the vocabulary."""
    slots = entries if entries <= SHORT else min(entries * 8 // 5 + 1, size + 1)
    return slots if slots < _EXACT else (slots + 1023) // 1024 * 1024


@inline
def header_cell(child_slots: int, own_slots: int, backoff_bits: int) -> int:
    children, row = min(child_slots, _EXACT + child_slots // 1024), min(own_slots, _EXACT + own_slots // 1024)
    return (children << 48) | (row << 32) | backoff_bits


@inline
def slot_counts(header: Any) -> tuple[Any, Any]:
    """The numbers of child slots and row slots, for one header or an array of them."""
    children, row = (header >> 48) & 0xFFFF, (header >> 32) & 0xFFFF
    return np.maximum(children, (children - _EXACT) * 1024), np.maximum(row, (row - _EXACT) * 1024)


@inline
def tables(cells: Int64s, node: int) -> tuple[int, int, int, int]:
    """Where a context's child slots start and how many there are; then the same for its row."""
    children, row = slot_counts(cells[np.uint64(node)])
    if children + row > node:
        raise DamagedModelError
    return node - row - children, children, node - row, row


@inline
def row_slots(cells: Int64s, node: int) -> tuple[int, int]:
    _, _, base, slots = tables(cells, node)
    return base, slots


@inline
def value(cell: int) -> Any:
    """The log10 probability in a row slot, or the log10 back-off weight in a header."""
    return np.float64(np.int32(cell).view(np.float32))


@inline
def root(cells: Int64s) -> int:
    return len(cells) - 1 - SLACK


@inline
def home(token: int, slots: int, size: int) -> int:
    """The slot where the search for a token starts. The token is at most `size`, the id of `<s>`."""
    hashed = (scramble(token) * slots) >> 32 if slots > SHORT else 0
    return token if slots > size else hashed


@inline
def reach(slots: int, slot: int) -> int:
    """How far a look at eight slots, from `slot` on, settles a search. It always settles a short list."""
    return min(8, slots - slot) if slots > SHORT else 9


@inline
def probe(cells: Int64s, base: int, slots: int, slot: int, settled: int, token: int) -> int:
    """The cell that holds a token, or -1, given the `home` slot and its `reach`."""
    key, left = token << TOKEN_SHIFT, slots
    step = first_at_least(cells, base + slot, key)
    while step >= settled:
        left -= settled
        if left <= 0:
            return -1
        slot = slot + 8 if slot + 8 < slots else 0
        step, settled = first_at_least(cells, base + slot, key), min(8, slots - slot)
    cell: int = cells[np.uint64(base + slot + step)]
    return choose((slot + step < slots) & ((cell >> TOKEN_SHIFT) == token), cell, -1)


@inline
def find(cells: Int64s, base: int, slots: int, token: int, size: int) -> int:
    """The cell that holds a token among some slots, or -1. The token is at most `size`."""
    if slots > size:  # as at the root, which every lookup visits
        cell: int = cells[np.uint64(base + token)]
        return choose((cell >> TOKEN_SHIFT) == token, cell, -1)
    slot = home(token, slots, size)
    return probe(cells, base, slots, slot, reach(slots, slot), token)


@inline
def follow(node: int, cell: int) -> int:
    """The child that a child slot points to. It lies before its parent, so no walk can loop."""
    if not 0 < (cell & PAYLOAD) <= node:
        raise DamagedModelError
    return node - (cell & PAYLOAD)


@inline
def in_row(cells: Int64s, node: int, token: int, size: int) -> int:
    """The cell of a token in a context's row, or -1."""
    base, slots = row_slots(cells, node)
    return find(cells, base, slots, token, size)


@inline
def chain(cells: Int64s, size: int, ids: Ids, end: int, path: Int64s) -> int:
    """Fill `path` with the listed contexts that end before `ids[end]`, from the root on. Returns the last's depth."""
    path[0] = node = root(cells)
    depth = 0
    while depth < min(len(path) - 1, end) and ids[end - 1 - depth] <= size:
        token = ids[end - 1 - depth]
        base, slots, _, _ = tables(cells, node)
        cell = find(cells, base, slots, token, size)
        if cell < 0:
            break
        depth += 1
        path[depth] = node = follow(node, cell)
        if token == size:  # nothing comes before <s>
            break
    return depth
