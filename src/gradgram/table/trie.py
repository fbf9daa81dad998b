"""A table as a trie in reading order, one flat level for each order, and the way back to cells.

In the cells a context is keyed backwards. Here an n-gram and the context that it makes are one item, which points to
its prefix and its suffix, so that arithmetic over a whole model is a few gathers and sums.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError, GradgramError
from gradgram.runtime.arrays import Array, Float32s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import choose, kernel, prefetch
from gradgram.runtime.sorting import stable_order
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import EMPTY, SLACK, TOKEN_SHIFT, find, follow, home, root, slot_counts, tables
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table
from gradgram.table.unlisted import unlisted
from gradgram.tree.shards import HeavyContext

_TASK = 1 << 16  # n-grams that one task takes, so that its arrays stay in cache
_AHEAD = 12  # how many turns before its use an item is prefetched
_MOST = 2**31 - 1  # n-grams of one order


class TrieLevel(NamedTuple):
    """The n-grams of one order, sorted by prefix and then word. The first level is indexed by id, `<s>` included."""

    prefix: Int32s  # the n-gram less its last word, in the level below; 0 in the first level
    suffix: Int32s  # the n-gram less its first word, likewise
    word: Ids  # its last word
    log: Float32s  # log10 probability; -inf for `<s>`
    backoff: Float32s  # log10 weight of the n-gram as a context; 0 in the last level

    def starts(self, contexts: int) -> Int32s:
        """Where the row of each of the level below's n-grams starts in this one, and where the last row ends."""
        return _starts(self.prefix, contexts)


def _starts(owner: Int32s, owners: int) -> Int32s:
    starts = np.zeros(owners + 1, np.int32)
    np.cumsum(np.bincount(owner, minlength=owners), out=starts[1:])
    return starts


def _spread(lows: Array, sizes: Array) -> tuple[Int64s, Int64s]:
    """Every index in some ranges, after the number of the range that it is in."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, (lows - sizes.cumsum() + sizes)[owner] + np.arange(len(owner))


def _tasks(sizes: Array) -> list[slice]:
    """Cut some items into runs of about `_TASK` in total size."""
    ends = sizes.cumsum()
    cuts = ends.searchsorted(np.arange(_TASK, ends[-1] if len(ends) else 0, _TASK)) + 1
    return [slice(low, high) for low, high in pairwise([0, *cuts.tolist(), len(sizes)]) if low < high]


@kernel
def _search(words: Ids, lows: Int32s, highs: Int32s, wanted: Ids, found: Int32s) -> None:
    for turn in range(len(wanted)):
        ahead = min(turn + _AHEAD, len(wanted) - 1)
        prefetch(words, lows[ahead] + (highs[ahead] - lows[ahead]) // 2)
        low, left = lows[turn] + 0, highs[turn] - lows[turn]
        while left > 1:  # a binary search, with no branch to guess
            half = left // 2
            low, left = choose(words[np.uint64(low + half)] <= wanted[turn], low + half, low), left - half
        found[turn] = low if left == 1 and words[np.uint64(low)] == wanted[turn] else -1


def index_of(level: TrieLevel, starts: Int32s, prefix: Array, word: Ids) -> Int32s:
    """Where some n-grams are in a level, given its `starts`; -1 for one that it lacks, or whose prefix is -1."""
    found = np.empty(len(word), np.int32)
    _search(level.word, starts[prefix], starts[prefix + 1], np.ascontiguousarray(word, np.int32), found)
    return found


@kernel
def _children(cells: Int64s, size: int, nodes: Int64s, tokens: Ids, headers: Int64s) -> None:
    """Move each context to its child, and note the child's header; or to -1, with 0, if it has none by that token."""
    last = len(nodes) - 1
    for turn in range(len(nodes)):  # a header is fetched, then the slot that it leads to, and then that is searched
        prefetch(cells, nodes[min(turn + 2 * _AHEAD, last)])
        soon = min(turn + _AHEAD, last)
        base, slots, _, _ = tables(cells, nodes[soon]) if nodes[soon] >= 0 else (0, 0, 0, 0)
        prefetch(cells, base + home(tokens[soon], slots, size))
        if nodes[turn] >= 0:
            base, slots, _, _ = tables(cells, nodes[turn])
            cell = find(cells, base, slots, tokens[turn], size)
            nodes[turn] = follow(nodes[turn], cell) if cell >= 0 else -1
    for turn in range(len(nodes)):
        prefetch(cells, nodes[min(turn + 2 * _AHEAD, last)])
        headers[turn] = cells[np.uint64(nodes[turn])] if nodes[turn] >= 0 else 0


@kernel
def _copy_rows(cells: Int64s, nodes: Int64s, slots: Int32s, owners: Int64s, found: Int64s) -> int:
    """Copy the slots in use of some contexts' rows, each with the number of its context. Returns how many."""
    count = 0
    for turn in range(len(nodes)):
        prefetch(cells, nodes[min(turn + 2 * _AHEAD, len(nodes) - 1)] - 1)
        for slot in range(nodes[turn] - slots[turn], nodes[turn]):
            cell = cells[np.uint64(slot)]
            owners[np.uint64(count)], found[np.uint64(count)] = turn, cell
            count += cell != EMPTY
    return count


class _Contexts(NamedTuple):
    """Some n-grams as contexts in the cells."""

    backoff: Float32s
    nodes: Int64s  # the header, or -1 for one that is no context there
    row_slots: Int32s
    oldest: Ids  # the first word


def _contexts(table: Table, parents: Int64s, oldest: Ids) -> tuple[_Contexts, int]:
    """The children of some contexts, and how many cells those take themselves."""
    headers = np.empty(len(parents), np.int64)
    _children(table.cells, len(table.vocabulary), nodes := parents, oldest, headers)
    children, row = slot_counts(headers)
    if (row > np.maximum(nodes, 0)).any():
        raise DamagedModelError
    taken = int(children.sum() + row.sum() + np.count_nonzero(nodes >= 0))
    return _Contexts(headers.astype(np.int32).view(np.float32), nodes, row.astype(np.int32), oldest), taken


def _rows(table: Table, nodes: Int64s, slots: Int32s) -> tuple[Int64s, Ids, Float32s]:
    """What some contexts list, in no order: the number of the context, the word and its log10 probability."""
    owner, cells = np.empty((2, int(slots.sum())), np.int64)
    count = _copy_rows(table.cells, nodes, slots, owner, cells)
    owner, cells = owner[:count], cells[:count]
    if count and not 0 <= cells.min() <= cells.max() < (len(table.vocabulary) << TOKEN_SHIFT):
        raise DamagedModelError
    return owner, (cells >> TOKEN_SHIFT).astype(np.int32), cells.astype(np.int32).view(np.float32)


class _Reached(NamedTuple):
    """The last level that a walk of the cells has made, and what it needs to make the next."""

    level: TrieLevel
    starts: Int32s
    contexts: _Contexts


class _Added(NamedTuple):
    """N-grams for a level that the cells do not list, in the level's order."""

    prefix: Int32s
    word: Ids
    log: Float32s


class _Piece(NamedTuple):
    """The rows of some contexts."""

    fields: tuple[Array, ...]  # a `TrieLevel`'s first four, and those of `_Contexts` if there is a level above
    sizes: Int64s  # of the rows
    taken: int  # cells, by the n-grams as contexts


def _piece(table: Table, below: _Reached, added: _Added, last: bool, part: slice) -> _Piece:
    owner, word, log = _rows(table, below.contexts.nodes[part], below.contexts.row_slots[part])
    if len(extra := np.arange(*added.prefix.searchsorted([part.start, part.stop]))):
        owner = np.append(owner, added.prefix[extra] - part.start)
        word, log = np.append(word, added.word[extra]), np.append(log, added.log[extra])
    order = stable_order(keys := owner * len(table.vocabulary) + word)
    if not np.diff(keys[order]).all():  # a row lists a word twice
        raise DamagedModelError
    prefix, word, log = owner[order] + part.start, word[order], log[order]
    sizes = np.bincount(owner, minlength=part.stop - part.start)
    suffix = index_of(below.level, below.starts, below.level.suffix[prefix], word) if len(below.starts) > 2 else word
    if last:
        return _Piece((prefix, suffix, word, log), sizes, 0)
    contexts, taken = _contexts(table, below.contexts.nodes.take(suffix), below.contexts.oldest[prefix])
    return _Piece((prefix, suffix, word, log, *contexts), sizes, taken)


def _unigrams(table: Table) -> tuple[_Reached, int]:
    """The first level, and how many cells it and the root take."""
    top, word = root(table.cells), np.arange(len(table.vocabulary) + 1, dtype=np.int32)
    _, children, _, slots = tables(table.cells, top)
    _, listed, logs = _rows(table, np.array([top]), np.array([slots], np.int32))
    contexts, taken = _contexts(table, np.full(len(word), top), word)
    level = TrieLevel(word * 0, word * 0, word, np.full(len(word), -np.inf, np.float32), contexts.backoff)
    level.log[listed] = logs
    return _Reached(level, level.starts(1), contexts), taken + int(children + slots) + 1


def _placed(levels: list[TrieLevel], ids: Ids, logs: Float32s) -> _Added:
    """Some n-grams for the next level. Those with `<s>` after their first word are left out: no text holds them."""
    possible = (ids[:, 1:] != len(levels[0].word) - 1).all(axis=1)
    ids, prefix = ids[possible], ids[possible, 0]
    for column, (below, level) in enumerate(pairwise(levels if len(ids) else []), 1):
        prefix = index_of(level, level.starts(len(below.word)), prefix, ids[:, column])
    return _Added(prefix, ids[:, -1], logs[possible])


def _walk(table: Table, missing: list[tuple[Ids, Float32s]], work: Workspace) -> tuple[list[TrieLevel] | None, int]:
    """The levels, or None if a suffix is not listed; and how many cells were not reached, for want of a prefix."""
    reached, taken = _unigrams(table)
    levels = [reached.level]
    for order in range(2, table.order + 1):
        if taken > len(table.cells):  # contexts that share cells could multiply
            raise DamagedModelError
        added, parts = _placed(levels, *missing[order - 1]), _tasks(reached.contexts.row_slots)
        room, used = table.ngrams[order - 1] + len(added.word), 0
        fields: list[Array] = [np.zeros(room, array.dtype) for array in (*reached.level[:-1], *reached.contexts)]
        starts = np.zeros(len(reached.level.word) + 1, np.int32)
        pieces = work.local_map(partial(_piece, table, reached, added, order == table.order), parts)
        for part, piece in zip(parts, pieces, strict=True):
            starts[1:][part] = used + piece.sizes.cumsum()
            if (end := used + int(piece.sizes.sum())) > room:
                raise DamagedModelError
            for field, values in zip(fields, piece.fields, strict=False):
                field[used:end] = values
            used, taken = end, taken + piece.taken
        prefix, suffix, word, log, *contexts = (field[:used] for field in fields)
        if suffix.min(initial=0) < 0:
            return None, 0
        levels.append(TrieLevel(prefix, suffix, word, log, _Contexts(*contexts).backoff))
        reached = _Reached(levels[-1], starts, _Contexts(*contexts))
    return levels, len(table.cells) - SLACK - taken


def to_trie(table: Table, work: Workspace) -> list[TrieLevel]:
    """Any table's levels. Prefixes and suffixes that it does not list are filled in, with what back-off gives them."""
    if sum(table.ngrams) > len(table.cells):
        raise DamagedModelError
    if max(table.ngrams) > _MOST:
        raise GradgramError(f"The model has over {_MOST:,} n-grams of one order. Count it again with `prune`.")
    levels, unreached = _walk(table, unlisted(replace(table, closed=True)), work)
    if levels is None or unreached:  # few tables lack any, and a walk is quicker than a search for them
        del levels
        levels, _ = _walk(table, unlisted(replace(table, closed=False)), work)
    if levels is None:
        raise DamagedModelError
    return levels


class _Backwards(NamedTuple):
    """One level's n-grams as the contexts of a tree that is keyed backwards."""

    children: Int32s  # the n-grams, sorted by suffix and then first word
    child_starts: Int32s  # where those of each suffix start
    oldest: Ids  # each n-gram's first word
    row_starts: Int32s  # of each n-gram's row in the next level


def _backwards(levels: list[TrieLevel]) -> Iterator[_Backwards]:
    oldest, suffixes = levels[0].word, 1
    for level, above in pairwise(levels):
        children = stable_order(level.suffix).astype(np.int32)
        yield _Backwards(children, _starts(level.suffix, suffixes), oldest, above.starts(len(level.word)))
        oldest, suffixes = oldest[above.prefix] if above is not levels[-1] else oldest, len(level.word)


def _layers(levels: list[TrieLevel], tree: list[_Backwards], tokens: slice) -> list[PackableLevel]:
    """All the contexts that end in a range of tokens, with their rows."""
    layers, contexts = list[PackableLevel](), np.arange(tokens.start, tokens.stop)
    parent = contexts * 0
    for level, above, links in zip(levels, levels[1:], tree, strict=False):
        if layers:
            lows = links.child_starts[contexts]
            parent, at = _spread(lows, links.child_starts[contexts + 1] - lows)
            contexts = links.children[at]
        lows = links.row_starts[contexts]
        context, at = _spread(lows, links.row_starts[contexts + 1] - lows)
        token, word = links.oldest[contexts].astype(np.int64), above.word[at].astype(np.int64)
        listed = np.ones(len(at), bool)
        layers.append(PackableLevel(token, parent, level.backoff[contexts], context, word, above.log[at], listed))
    return layers


def from_trie(levels: list[TrieLevel], like: Table, work: Workspace) -> Draft:
    """A table of these levels, with the tokenizer, vocabulary, `about` and `zeros` of another."""
    size, tree = len(like.vocabulary), list(_backwards(levels))
    table = Table.empty(like.tokenizer, like.vocabulary, len(levels), about=like.about, closed=True, zeros=like.zeros)
    beneath = np.zeros(size + 1 if tree else 0)  # the n-grams whose context ends in each token
    for level, links in zip(levels, tree, strict=False):
        beneath += np.bincount(level.word, np.diff(links.row_starts), size + 1)
    shards, nothing = _tasks(beneath), np.zeros(1, np.int64)
    rows = np.zeros(size, np.int64), np.arange(size), levels[0].log[:size], np.ones(size, bool)
    unigrams = PackableLevel(nothing, nothing, np.zeros(1, np.float32), *rows)
    top = HeavyContext((), None, 0, list(range(len(shards))))
    pieces = pack(
        top, lambda _: unigrams, lambda _, at: _layers(levels, tree, shards[at]), list, size, table.ngrams, work
    )
    return Draft(table, pieces, sum(len(level.word) for level in levels))
