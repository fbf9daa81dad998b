"""Number tokens: a hash table from a token's bytes to its id, in plain arrays that a file can map."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np

from gradgram.errors import DamagedModelError, GradgramError
from gradgram.options import reading
from gradgram.runtime.arrays import Bytes, Ids, Int32s, Int64s
from gradgram.runtime.kernels import choose, copy_bytes, frozen, inline, kernel, load8, prefetch, scramble
from gradgram.runtime.sorting import stable_order
from gradgram.text import spans
from gradgram.text.spans import OPEN, Spans

UNKNOWN, START, STOP = "<unk>", "<s>", "</s>"
CAPITAL_UNKNOWN = "<UNK>"  # Kaldi's spelling, which KenLM also takes for the unknown token
MAX_VOCABULARY = reading.MAX_VOCABULARY
MAX_TOKEN_BYTES = 1 << 20
_EXACT = 12  # bytes of a token that a slot holds
_SLOTS_EACH = 3
_ID = (1 << 32) - 1
_AHEAD = 32  # tokens between the start of a slot's fetch and its use; a power of two
_Tokens = tuple[Bytes, Int32s, Int32s]  # as in `Spans`; a plain tuple is quicker to pass
_Table = tuple[Bytes, Int64s, Int64s]  # a vocabulary's text, offsets and slots


@inline
def _first_bytes(eight: int, count: int) -> int:
    return eight if count == 8 else eight & ((1 << (8 * count)) - 1)


@inline
def _key(data: Bytes, start: int, length: int) -> tuple[int, int]:
    """A token's first eight bytes, and its next four in the top half of a second number.

    That is all of nearly every token. A longer one gets a hash and a mark, and a match then needs a second look.
    """
    if length <= _EXACT:
        head, tail = min(length, 8), max(length - 8, 0)
        return _first_bytes(load8(data, start), head), _first_bytes(load8(data, start + head), tail) << 32
    first = length
    for at in range(start, start + length - 8, 8):
        first = (first ^ load8(data, at)) * 0x2545F4914F6CDD1D
        first ^= first >> 29
    return first ^ load8(data, start + length - 8), -1 << 32  # bytes that UTF-8 never has


@inline
def _home(first: int, second: int, slots: Int64s) -> int:
    return 2 * ((scramble(first ^ (first >> 31) ^ (second >> 13)) * (len(slots) // 2)) >> 32)


@inline
def _same(data: Bytes, start: int, length: int, token: int, text: Bytes, offsets: Int64s) -> bool:
    if not (0 <= token < len(offsets) - 1 and 0 <= offsets[token] <= len(text) - length):
        raise DamagedModelError
    at = offsets[token]
    different = (offsets[token + 1] - at - 1) ^ length
    for offset in range(0, length, 8):
        different |= load8(text, at + min(offset, length - 8)) ^ load8(data, start + min(offset, length - 8))
    return not different


@inline
def _slot(
    key: tuple[int, int], slot: int, data: Bytes, start: int, length: int, text: Bytes, offsets: Int64s, slots: Int64s
) -> int:
    """The slot that holds a token, or the empty one where it belongs. A slot is a key, with one more than the id."""
    for _ in range(len(slots) // 2):
        first, second = slots[np.uint64(slot)], slots[np.uint64(slot + 1)]
        differs = (first ^ key[0]) | ((second & ~_ID) ^ key[1])
        if ((differs == 0) | (second == 0)) and (
            length <= _EXACT or not second or _same(data, start, length, (second & _ID) - 1, text, offsets)
        ):
            return slot
        slot = slot + 2 if slot + 3 < len(slots) else 0
    raise DamagedModelError


@inline
def _aim(data: Bytes, starts: Int32s, ends: Int32s, at: int, slots: Int64s, ring: Int64s) -> tuple[int, int, int]:
    """Start to fetch a token's slot. Returns the key and the home of the token `_AHEAD` places before it."""
    place = 3 * (at & (_AHEAD - 1))
    earlier = ring[place], ring[place + 1], ring[place + 2]
    if at < len(starts):
        start = starts[np.uint64(at)]  # a marker is taken for an empty token
        first, second = _key(data, max(start, 0), ends[np.uint64(at)] - start)
        ring[place], ring[place + 1], ring[place + 2] = first, second, _home(first, second, slots)
        prefetch(slots, ring[place + 2])
    return earlier


@kernel
def _intern(tokens: _Tokens, table: _Table, writable: _Table, scratch: Int64s, ids: Ids) -> int:
    """Number tokens as they first appear; markers stay negative. Returns how many there are, or -1 if too many.

    `table` is a read-only view of `writable`, so that its steps are compiled once for this and for `look_up`.
    """
    (data, starts, ends), (text, offsets, slots), (new_text, new_offsets, new_slots), size = tokens, table, writable, 0
    for turn in range(len(starts) + _AHEAD):
        first, second, home = _aim(data, starts, ends, turn, slots, scratch)
        if turn >= _AHEAD:
            at = np.uint64(turn - _AHEAD)
            start, length = starts[at], ends[at] - starts[at]
            slot = _slot((first, second), home, data, start, length, text, offsets, slots)
            if (slots[np.uint64(slot + 1)] == 0) & (start >= 0):
                if size == len(offsets) - 1:
                    return -1
                end = copy_bytes(data, start, length, new_text, offsets[size])
                size += 1
                new_slots[slot], new_slots[slot + 1] = first, second | size
                new_offsets[size], new_text[end] = end + 1, 0
            ids[at] = (slots[np.uint64(slot + 1)] & _ID) - 1 if start >= 0 else start
    return size


@kernel
def look_up(tokens: _Tokens, table: _Table, special: tuple[int, int, int], scratch: Int64s, ids: Ids) -> None:
    """Fill in each span's id. `special` holds the ids of an unlisted token, of OPEN and of CLOSE."""
    (data, starts, ends), (text, offsets, slots), (unlisted, opening, closing) = tokens, table, special
    for turn in range(len(starts) + _AHEAD):
        first, second, home = _aim(data, starts, ends, turn, slots, scratch)
        if turn >= _AHEAD:
            at = np.uint64(turn - _AHEAD)
            start = starts[at]
            slot = _slot((first, second), home, data, start, ends[at] - start, text, offsets, slots)
            token = (slots[np.uint64(slot + 1)] & _ID) - 1
            if token >= len(offsets) - 1:
                raise DamagedModelError
            otherwise = unlisted if start >= 0 else opening if start == OPEN else closing
            ids[at] = choose(min(token, start) >= 0, token, otherwise)


class Vocabulary(Sequence[str]):
    """The tokens that a model can predict, as a sequence whose indices are their ids.

    Three ids lie past its end: `start` for `<s>`, which is only ever context; `padding`, for no token at all;
    and `out_of_vocabulary`, for a token that a closed vocabulary lacks.
    """

    def __init__(self, text: Bytes, offsets: Int64s, slots: Int64s) -> None:
        self.text = frozen(text)  # each token and a NUL, with eight bytes to spare
        self.offsets = frozen(offsets)
        self.slots = frozen(slots)
        self.arrays = text, offsets, slots
        self.start, self.padding, self.out_of_vocabulary = range(len(self), len(self) + 3)

    @classmethod
    def intern(cls, tokens: Spans, expected: int | None = None) -> tuple[Self, Ids]:
        """The distinct tokens in order of appearance, and each span's id."""
        room = min(expected or len(tokens.starts), len(tokens.starts)) + 1
        ids, scratch = np.empty(len(tokens.starts), np.int32), np.empty(3 * _AHEAD, np.int64)
        text = np.empty(int((tokens.ends - tokens.starts).sum()) + len(ids) + 8, np.uint8)
        while True:
            offsets, slots = np.zeros(room + 1, np.int64), np.zeros(2 * (_SLOTS_EACH * room + 1), np.int64)
            views = frozen(text[:]), frozen(offsets[:]), frozen(slots[:])
            if (size := _intern((*tokens,), views, (text, offsets, slots), scratch, ids)) >= 0:
                return cls(np.pad(text[: offsets[size]], (0, 8)), offsets[: size + 1], slots), ids
            room = min(4 * room, len(ids) + 1)

    @classmethod
    def sorted(cls, tokens: Spans) -> Self:
        """Distinct tokens in sorted order."""
        if len(tokens.starts) > MAX_VOCABULARY:
            raise GradgramError(
                f"{len(tokens.starts):,} distinct tokens are over the limit of {MAX_VOCABULARY:,}. Use `max_vocab`."
            )
        if (tokens.ends - tokens.starts).max(initial=0) > MAX_TOKEN_BYTES:
            raise GradgramError(
                "The text has a token of over 1 MB. Use `tokens='char'`, or drop it with `min_count=2`."
            )
        order = sorted_order(tokens)
        return cls.intern(Spans(tokens.data, tokens.starts[order], tokens.ends[order]))[0]

    @classmethod
    def of(cls, tokens: Sequence[str]) -> Self:
        """Some tokens in sorted order, each once."""
        return cls.sorted(spans.of_tokens(list(dict.fromkeys(tokens))))

    def spans(self, ids: Ids | Int64s | slice = slice(None)) -> Spans:
        """The spans of the tokens with these ids; by default, of them all."""
        starts, ends = self.offsets[:-1][ids], self.offsets[1:][ids] - 1
        if not np.all((starts >= 0) & (starts <= ends) & (ends < len(self.text) - 8)):
            raise DamagedModelError
        return Spans(self.text, starts.astype(np.int32), ends.astype(np.int32))

    def ids(self, tokens: Spans | Sequence[str], unlisted: int = -1, opener: int | None = None) -> Ids:
        """The id of each token. Markers get the id of `<s>`, or else `opener`, and that of `</s>`."""
        tokens = tokens if isinstance(tokens, Spans) else spans.of_tokens(list(tokens))
        return self._look_up(tokens, (unlisted, opener or self.start, self.stop))

    def _look_up(self, tokens: Spans, special: tuple[int, int, int]) -> Ids:
        ids = np.empty(len(tokens.starts), np.int32)
        look_up((*tokens,), self.arrays, special, np.empty(3 * _AHEAD, np.int64), ids)
        return ids

    def find(self, token: str, default: int = -1) -> int:
        return int(self._look_up(spans.of_tokens([token]), (default, 0, 0))[0])

    @cached_property
    def stop(self) -> int:
        """The id of `</s>`. A stream has none, and gets `padding`."""
        return self.find(STOP, self.padding)

    @cached_property
    def tokens(self) -> list[str]:
        tokens = self.text[:-8].tobytes().decode("utf-8", "replace").split("\0")[:-1]
        if len(tokens) != len(self):
            raise DamagedModelError
        return tokens

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice) or "tokens" in self.__dict__:
            return self.tokens[index]
        index = range(len(self))[index]
        return self.text[self.offsets[index] : self.offsets[index + 1]][:-1].tobytes().decode("utf-8", "replace")

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and "\0" not in token and self.find(token) >= 0

    def index(self, value: str, start: int = 0, stop: int | None = None) -> int:
        if value not in self or self.find(value) not in range(len(self))[start:stop]:
            raise ValueError(f"{value!r} is not in the vocabulary")
        return self.find(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self.tokens == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.arrays

    def __repr__(self) -> str:
        shown = ", ".join(repr(self[index]) for index in range(min(len(self), 8)))
        return f"<Vocabulary of {len(self):,}: {shown}{', ...' * (len(self) > 8)}>"


def sorted_order(tokens: Spans) -> Int64s:
    """The argsort of distinct tokens, as Python sorts strings: by eight bytes, then the next eight where they tie."""
    eights = np.ndarray(len(tokens.data) - 7, ">u8", tokens.data, strides=(1,))
    masks = np.array([(1 << 64) - (1 << (64 - 8 * length)) for length in range(9)], np.uint64)
    order, tied = np.arange(len(tokens.starts)), np.arange(len(tokens.starts))
    group, offset = np.zeros(len(order), np.int64), 0
    while len(tied):
        ends = tokens.ends[order[tied]]
        starts = np.minimum(tokens.starts[order[tied]] + offset, ends)
        keys = eights[starts] & masks[np.minimum(ends - starts, 8)]
        by_key = np.argsort(keys)
        by_key = by_key[stable_order(group[by_key])]
        order[tied], keys = order[tied][by_key], keys[by_key]
        same = (group[1:] == group[:-1]) & (keys[1:] == keys[:-1]) & (keys[1:] != 0)
        still = np.append(same, False) | np.append(False, same)
        tied, group, offset = tied[still], np.cumsum(~np.append(False, same))[still], offset + 8
    return order
