"""Number tokens: a hash table from a token's bytes to its id, in plain arrays that a file can map."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np

from gradgram.errors import DamagedModelError, GradgramError
from gradgram.runtime.kernels import Array, copy_bytes, frozen, inline, kernel, load8, prefetch, scramble, stable_order
from gradgram.text import spans
from gradgram.text.spans import Spans

UNKNOWN, START, STOP = "<unk>", "<s>", "</s>"
MAX_VOCABULARY = 30_000_000
MAX_TOKEN_BYTES = 1 << 20
_AHEAD = 12  # tokens between the prefetch of a slot and its use


@inline
def _key(data: Any, start: int, length: int) -> int:
    """A short token is its own key. A longer one's is a negative hash, so a match needs a second look."""
    if length < 8:
        return load8(data, start) & ((1 << 8 * length) - 1) | (length + 1) << 56
    key = length
    for at in range(start, start + length - 8, 8):
        key = (key ^ load8(data, at)) * 0x2545F4914F6CDD1D
        key ^= key >> 29
    return (key ^ load8(data, start + length - 8)) * 0x2545F4914F6CDD1D >> 1 | -1 << 63


@inline
def _home(key: int, slots: Array) -> int:
    return scramble(key ^ key >> 31) * (len(slots) >> 1) >> 32


@inline
def _slot(key: int, data: Any, start: int, length: int, text: Array, offsets: Array, slots: Array) -> int:
    """The slot that holds a token, or the empty one where it belongs. A slot is a key, then an id."""
    size = len(slots) >> 1
    slot = _home(key, slots)
    for _ in range(size):
        held, token = slots[2 * slot], slots[2 * slot + 1]
        if held == 0:
            return 2 * slot
        if held == key:
            if not 0 <= token < len(offsets) - 1:
                break
            if key > 0:
                return 2 * slot
            at = offsets[token]
            if not 0 <= at <= len(text) - length:
                break
            different = offsets[token + 1] - at - 1 ^ length | load8(text, at + length - 8) ^ load8(
                data, start + length - 8
            )
            for offset in range(0, length - 8, 8):
                different |= load8(text, at + offset) ^ load8(data, start + offset)
            if not different:
                return 2 * slot
        slot = slot + 1 if slot + 1 < size else 0
    raise DamagedModelError


@kernel
def _intern(
    data: Array, starts: Array, ends: Array, text: Array, offsets: Array, slots: Array, counts: Array, ids: Array
) -> int:
    """Number tokens as they first appear; markers stay negative. Returns how many there are, or -1 if too many."""
    size = 0
    for index in range(len(starts)):
        start, length = starts[index], ends[index] - starts[index]
        if start < 0:
            ids[index] = start
            continue
        key = _key(data, start, length)
        slot = _slot(key, data, start, length, text, offsets, slots)
        if slots[slot] == 0:
            if size == len(counts):
                return -1
            end = copy_bytes(data, start, length, text, offsets[size])
            text[end] = 0
            slots[slot], slots[slot + 1], offsets[size + 1] = key, size, end + 1
            size += 1
        ids[index] = slots[slot + 1]
        counts[slots[slot + 1]] += 1
    return size


@kernel
def look_up(
    data: Any, starts: Array, ends: Array, text: Array, offsets: Array, slots: Array, special: Any, ids: Array
) -> None:
    """Fill in each span's id. `special` holds the ids of an unlisted token, of OPEN and of CLOSE."""
    for index in range(len(starts)):
        ahead = index + _AHEAD
        if ahead < len(starts) and starts[ahead] >= 0:
            prefetch(slots, 2 * _home(_key(data, starts[ahead], ends[ahead] - starts[ahead]), slots))
        start, length = starts[index], ends[index] - starts[index]
        if start < 0:
            ids[index] = special[-start]
        else:
            slot = _slot(_key(data, start, length), data, start, length, text, offsets, slots)
            ids[index] = slots[slot + 1] if slots[slot] else special[0]


class Vocabulary(Sequence[str]):
    """The tokens that a model can predict, as a sequence whose indices are their ids.

    Three ids lie past its end: `start` for `<s>`, which is only ever context; `nothing`, for no token at all;
    and `outside`, for a token that a closed vocabulary lacks.
    """

    def __init__(self, text: Array, offsets: Array, slots: Array) -> None:
        self.text = frozen(text)  # each token and a NUL, with eight bytes to spare
        self.offsets = frozen(offsets)
        self.slots = frozen(slots)
        self.start, self.nothing, self.outside = range(len(self), len(self) + 3)

    @classmethod
    def intern(cls, tokens: Spans, expected: int | None = None) -> tuple[Self, Array, Array]:
        """The distinct tokens in order of appearance, each span's id, and each token's count."""
        room = min(expected or len(tokens.starts), len(tokens.starts)) + 1
        ids = np.empty(len(tokens.starts), np.int32)
        text = np.empty(int((tokens.ends - tokens.starts).sum()) + len(ids) + 8, np.uint8)
        while True:
            offsets, slots, counts = (np.zeros(size, np.int64) for size in (room + 1, 4 * room + 4, room))
            if (size := _intern(*tokens, text, offsets, slots, counts, ids)) >= 0:
                return cls(np.pad(text[: offsets[size]], (0, 8)), offsets[: size + 1], slots), ids, counts[:size]
            room *= 4

    @classmethod
    def sorted(cls, tokens: Spans) -> tuple[Self, Array]:
        """A model's vocabulary, from distinct tokens, and the id that each of them gets."""
        if len(tokens.starts) > MAX_VOCABULARY:
            raise GradgramError(
                f"{len(tokens.starts):,} distinct tokens are over the limit of {MAX_VOCABULARY:,}. Use --max-vocab."
            )
        if (tokens.ends - tokens.starts).max(initial=0) > MAX_TOKEN_BYTES:
            raise GradgramError("The text has a token of over 1 MB. Use --tokens char, or drop it with --min-count 2.")
        order = sorted_order(tokens)
        ids = np.empty(len(order), np.int32)
        ids[order] = np.arange(len(order))
        return cls.intern(Spans(tokens.data, tokens.starts[order], tokens.ends[order]))[0], ids

    @classmethod
    def of(cls, tokens: Sequence[str]) -> Self:
        """A model's vocabulary, from tokens in any order."""
        return cls.sorted(spans.of_tokens(list(dict.fromkeys(tokens))))[0]

    def spans(self, ids: Array | slice = slice(None)) -> Spans:
        """The spans of the tokens with these ids; by default, of them all."""
        starts, ends = self.offsets[:-1][ids], self.offsets[1:][ids] - 1
        if not np.all((starts >= 0) & (starts <= ends) & (ends < len(self.text) - 8)):
            raise DamagedModelError
        return Spans(self.text, starts.astype(np.int32), ends.astype(np.int32))

    def ids(self, tokens: Spans | Sequence[str], unlisted: int = -1) -> Array:
        """The id of each token. Markers get the ids of `<s>` and `</s>`."""
        tokens = tokens if isinstance(tokens, Spans) else spans.of_tokens(list(tokens))
        return self._look_up(tokens, (unlisted, self.start, self.stop))

    def _look_up(self, tokens: Spans, special: tuple[int, int, int]) -> Array:
        ids = np.empty(len(tokens.starts), np.int32)
        look_up(*tokens, self.text, self.offsets, self.slots, special, ids)
        return ids

    def find(self, token: str, default: int = -1) -> int:
        return int(self._look_up(spans.of_tokens([token]), (default, 0, 0))[0])

    @cached_property
    def stop(self) -> int:
        """The id of `</s>`. A stream has none, and gets `nothing`."""
        return self.find(STOP, self.nothing)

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
        return type(self), (self.text, self.offsets, self.slots)

    def __repr__(self) -> str:
        shown = ", ".join(repr(self[index]) for index in range(min(len(self), 8)))
        return f"<Vocabulary of {len(self):,}: {shown}{', ...' * (len(self) > 8)}>"


def sorted_order(tokens: Spans) -> Array:
    """The argsort of distinct tokens, as Python sorts strings: by eight bytes, then the next eight where they tie."""
    eights = np.ndarray(len(tokens.data) - 7, ">u8", tokens.data, strides=(1,))
    masks = np.array([-1 << 8 * (8 - length) & (1 << 64) - 1 for length in range(9)], np.uint64)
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
