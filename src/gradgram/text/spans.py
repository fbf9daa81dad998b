"""Find where each token starts and ends in UTF-8 text."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Bytes, Int32s
from gradgram.runtime.kernels import bytes_at_most, frozen, inline, kernel, load8, trailing_zeros
from gradgram.text import words
from gradgram.text.characters import ASCII_SPACE, BREAK, END, ODD_SPACE, SPACE, spacing_kinds, word_kinds
from gradgram.text.words import DOUBLE_QUOTE, FIRST_OPENER, FRESH, MAY_END, SINGLE_QUOTE, TOUCHING, WORD

TAIL = "\0" * 9  # a NUL ends a document, and kernels read eight bytes at a time
MAX_BYTES = (1 << 31) - 1  # a span's ends are 32 bits
OPEN, CLOSE = -1, -2  # in place of a start: the markers around a sequence
WORDS, SPACED, CHARACTERS, OLD_WORDS, OLD_SPACED = range(5)  # the old modes are for models made by version 1's rules
NO_MARKERS, SEQUENCES, DOCUMENTS = range(3)  # mark nothing; open and close each line; open each document
_SPACE, _LESS = b" <"
_START, _STOP = (int.from_bytes(marker, "little") for marker in (b"<s>", b"</s>"))


class Spans(NamedTuple):
    data: Bytes  # bytes, with eight to spare
    starts: Int32s
    ends: Int32s


@cache
def rules(mode: int, only_ascii: bool) -> tuple[Bytes, Bytes]:
    """The class of each code point, and the automaton that finds a token's end."""
    if mode in (WORDS, OLD_WORDS):
        classes = words.classes(word_kinds(only_ascii))
    else:  # only white space matters
        classes = spacing_kinds(ASCII_SPACE if mode == SPACED else ASCII_SPACE + ODD_SPACE)
    return frozen(classes), frozen(words.automaton(old=mode != WORDS))


@inline
def _character(data: Bytes, at: int, classes: Bytes) -> tuple[int, int]:
    """The class of the character at a byte, and how many bytes it takes."""
    point: Any = np.int64(data[np.uint64(at)])
    width = 1
    if point >= 0x80:
        width = 2 + (point >= 0xE0) + (point >= 0xF0)
        point &= 0x7F >> width
        for offset in range(1, width):
            point = (point << 6) | (data[at + offset] & 0x3F)
    return np.int64(classes[np.uint64(point if point < len(classes) else len(classes) - 1)]), width  # type: ignore[return-value]


@inline
def _run(data: Bytes, at: int, first: int, last: int) -> int:
    """How many of the next eight bytes are in a range. Testing them at once spares a mispredicted branch a token."""
    eight, ones = load8(data, at), 0x0101010101010101
    low = eight & (0x7F * ones)
    inside = (low + (0x80 - first) * ones) & ~(low + (0x7F - last) * ones) & ~eight  # in the top bit of each byte
    return trailing_zeros(~inside & (ones << 7)) >> 3


@inline
def _is_marker(data: Bytes, start: int, length: int) -> bool:
    eight = load8(data, start)
    return (length == 3 and (eight & 0xFFFFFF) == _START) or (length == 4 and (eight & 0xFFFFFFFF) == _STOP)


@inline
def _plain_words(data: Bytes, start: int, count: int, starts: Int32s, ends: Int32s) -> tuple[int, int]:
    """Add the words from `start` on that each end in one space and are no marker. Returns the new `start` and `count`.

    To find the spaces 64 bytes at a time splits tokenised text in 0.6 of the time.
    """
    for low in range(start, len(data) - 64, 64):
        gaps = bytes_at_most(data, low, _SPACE)
        while gaps:
            end, gaps = low + trailing_zeros(gaps), gaps & (gaps - 1)
            if (data[np.uint64(end)] != _SPACE) | (end == start) | (data[np.uint64(start)] == _LESS):
                return start, count
            starts[np.uint64(count)], ends[np.uint64(count)] = start, end
            start, count = end + 1, count + 1
    return start, count


@kernel
def split(
    data: Bytes, classes: Bytes, steps: Bytes, mode: int, markers: int, starts: Int32s, ends: Int32s, documents: Int32s
) -> tuple[int, int]:
    """Fill in the spans of the tokens and markers, and the span after each document. Returns how many of each."""
    at: Any = np.int64(0)  # a plain 0 has a type of its own, for which each step would be compiled again
    count = done = solid = quoted = 0  # `quoted` has the kinds of quotation that are open on the line
    inside, fresh = False, True
    keeps_space = mode == CHARACTERS and markers != SEQUENCES
    # The bytes that surely go on with a word: a to z, or all that are visible.
    first, last = (0x61, 0x7A) if (mode == WORDS) | (mode == OLD_WORDS) else (0x21, 0x7F)
    while at < len(data) - 8:
        kind, width = _character(data, at, classes)
        start, at = at, at + width
        if kind <= SPACE:
            fresh, quoted = True, quoted if kind == SPACE else 0
        if kind == END or (kind == BREAK and markers == SEQUENCES):
            if inside and markers == SEQUENCES:
                starts[solid] = ends[solid] = CLOSE  # this drops the white space that ends a line
                count = solid + 1
            inside = False
            if kind == END:
                documents[done] = count
                done += 1
        elif kind > SPACE or keeps_space or (mode == CHARACTERS and inside):
            end = at
            if mode != CHARACTERS:
                state = steps[np.uint64(quoted), np.uint64(FRESH if fresh else TOUCHING), np.uint64(kind)]
                while state:  # the longest match
                    if state == WORD:
                        end = at = at + _run(data, at, first, last)
                        if data[np.uint64(at)] == _SPACE:  # the usual end, without the table
                            break
                    following, width = _character(data, at, classes)
                    step = steps[np.uint64(quoted), np.uint64(state), np.uint64(following)]
                    end = at if step >= MAY_END else end
                    state, at = step & (MAY_END - 1), at + width
                if kind >= DOUBLE_QUOTE and end == start + 1:
                    quote = 2 if kind == SINGLE_QUOTE else 1
                    quoted = quoted & ~quote if quoted & quote or data[end] <= _SPACE else quoted | quote
                at, fresh = end, fresh and kind >= FIRST_OPENER and kind != SINGLE_QUOTE
                if data[np.uint64(at)] == _SPACE:  # the usual case, without another turn
                    at, fresh = at + 1, True
                if data[np.uint64(start)] == _LESS and _is_marker(data, start, end - start):  # a literal <s> or </s>
                    continue
            if not inside and markers != NO_MARKERS:
                starts[np.uint64(count)] = ends[np.uint64(count)] = OPEN
                count += 1
            inside = True
            starts[np.uint64(count)], ends[np.uint64(count)] = start, end
            count += 1
            if kind > SPACE:
                solid = count
            if mode == SPACED:
                at, count = _plain_words(data, at, count, starts, ends)
                solid = count
    return count, done


def _addressable(data: Bytes) -> Bytes:
    if len(data) > MAX_BYTES:
        raise GradgramError("One line, or the distinct tokens, take over 2 GB. Break lines, or use other `tokens`.")
    return data


def find(text: str, mode: int, markers: int) -> tuple[Spans, Int32s]:
    """The spans of a text in which NUL separates documents, and where each document's spans end."""
    data = _addressable(np.frombuffer((text + TAIL).encode("utf-8", "replace"), np.uint8))
    # A line of one letter is two bytes and three spans. Pages that are never written take no memory.
    starts, ends, documents = np.empty((3, len(data) * 3 // 2), np.int32)
    count, done = split(data, *rules(mode, text.isascii()), mode, markers, starts, ends, documents)
    return Spans(data, starts[:count], ends[:count]), documents[:done].copy()


def of_tokens(tokens: list[str]) -> Spans:
    """The spans of tokens that are already apart."""
    return of_joined(np.frombuffer("\0".join([*tokens, TAIL[1:]]).encode("utf-8", "replace"), np.uint8))


def spelled(tokens: Spans) -> list[str]:
    edges = zip(tokens.starts.tolist(), tokens.ends.tolist(), strict=True)
    return [tokens.data[start:end].tobytes().decode("utf-8", "replace") for start, end in edges]


def of_joined(data: Bytes) -> Spans:
    """The spans of tokens that each end in a NUL."""
    ends = np.flatnonzero(_addressable(data)[:-8] == 0).astype(np.int32)
    return Spans(frozen(data), np.concatenate([[0], ends + 1], dtype=np.int32)[:-1], ends)
