"""Find where each token starts and ends in UTF-8 text."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import frozen, inline, kernel, load8, trailing_zeros

TAIL = "\0" * 9  # a NUL ends a document, and kernels read eight bytes at a time
MAX_BYTES = (1 << 31) - 1  # a span's ends are 32 bits
ODD_SPACE = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
WHITE_SPACE = " \t\n\v\f\r" + ODD_SPACE  # Unicode's list
OPEN, CLOSE = -1, -2  # in place of a start: the markers around a sequence
WORDS, SPACED, CHARACTERS = range(3)
NO_MARKERS, SEQUENCES, DOCUMENTS = range(3)  # mark nothing; open and close each line; open each document

# The kinds of character. Those from MARK up make words; an ALONE one is a token by itself.
END, BREAK, SPACE, SYMBOL, ALONE, MARK, DIGIT, LETTER = range(8)
_PATTERNS = {
    LETTER: r"[\p{L}\p{Pc}]",
    DIGIT: r"\p{N}",
    ALONE: r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\uff70\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]",
    MARK: r"[\p{M}\p{Cf}\p{Emoji_Modifier}]",
}


class Spans(NamedTuple):
    data: Array  # bytes, with eight to spare
    starts: Array
    ends: Array


@cache
def character_kinds(mode: int, only_ascii: bool) -> Array:
    """The kind of each code point. The last entry stands for all later ones, which are tags and selectors."""
    if mode != WORDS:  # then only white space matters
        kinds = np.full(max(map(ord, WHITE_SPACE)) + 2, SYMBOL, np.uint8)
    else:
        import regex  # it takes a while to load

        points = np.arange(128 if only_ascii else 0x34000, dtype=np.uint32)
        characters = points.tobytes().decode("utf-32-le", "surrogatepass")
        kinds = np.full(len(points) + 1, SYMBOL, np.uint8)
        for kind, pattern in _PATTERNS.items():
            for run in regex.finditer(pattern + "+", characters):
                kinds[run.start() : run.end()] = kind
    kinds[[point for point in map(ord, WHITE_SPACE) if point < len(kinds)]] = SPACE
    kinds[[0, ord("\n"), -1]] = END, BREAK, MARK
    return frozen(kinds)


@inline
def code_point(data: Any, at: int) -> tuple[int, int]:
    """The character at a byte, and how many bytes it takes."""
    point: Any = np.int64(data[at])
    if point < 0x80:
        return point, 1
    width = 2 + (point >= 0xE0) + (point >= 0xF0)
    point &= 0x7F >> width
    for offset in range(1, width):
        point = point << 6 | data[at + offset] & 0x3F
    return point, width


@inline
def _character(data: Any, at: int, kinds: Array) -> tuple[int, int, int]:
    point, width = code_point(data, at)
    return point, width, kinds[min(point, len(kinds) - 1)]


@inline
def _lower_case_run(data: Any, at: int) -> int:
    """How many of the next eight bytes are a to z. Testing them at once spares a mispredicted branch a token."""
    eight, ones = load8(data, at), 0x0101010101010101
    low = eight & 0x7F * ones
    inside = (low + (0x80 - 0x61) * ones) & ~(low + (0x7F - 0x7A) * ones) & ~eight
    return trailing_zeros(~inside >> 7 & ones) >> 3


@inline
def _token_end(data: Any, at: int, first: int, mode: int, kinds: Array) -> int:
    """Where a token ends, given the kind of its first character and the byte after that one."""
    runs_on = mode == SPACED or first >= MARK
    while True:
        if runs_on:
            at += _lower_case_run(data, at)
        point, width, kind = _character(data, at, kinds)
        if kind <= SPACE:
            return at
        if mode == WORDS and kind != MARK and not (runs_on and kind > MARK):
            after = _character(data, at + width, kinds)[2]
            in_word = (point == 0x27 or point == 0x2D or point == 0x2019) and after >= DIGIT  # don't, well-known
            in_number = (point == 0x2C or point == 0x2E) and after == DIGIT and 0x30 <= data[at - 1] <= 0x39  # 3.14
            if not (runs_on and (in_word or in_number)):
                return at
        at += width


@inline
def _is_marker(data: Any, start: int, length: int) -> bool:
    eight = load8(data, start)
    return (length == 3 and eight & 0xFFFFFF == 0x3E733C) or (length == 4 and eight & 0xFFFFFFFF == 0x3E732F3C)


@kernel
def split(
    data: Any, kinds: Array, mode: int, markers: int, starts: Array, ends: Array, documents: Array
) -> tuple[int, int]:
    """Fill in the spans of the tokens and markers, and the span after each document. Returns how many of each."""
    at = count = done = solid = 0
    inside = False
    keeps_space = mode == CHARACTERS and markers != SEQUENCES
    while at < len(data) - 8:
        _, width, kind = _character(data, at, kinds)
        start = at
        at += width
        if kind == END or (kind == BREAK and markers == SEQUENCES):
            if inside and markers == SEQUENCES:
                starts[solid] = ends[solid] = CLOSE  # this drops the white space that ends a line
                count = solid + 1
            inside = False
            if kind == END:
                documents[done] = count
                done += 1
        elif kind > SPACE or keeps_space or (mode == CHARACTERS and inside):
            if mode != CHARACTERS:
                at = _token_end(data, at, kind, mode, kinds)
                if data[start] == 0x3C and _is_marker(data, start, at - start):  # a literal <s> or </s>
                    continue
            if not inside and markers != NO_MARKERS:
                starts[count] = ends[count] = OPEN
                count += 1
            inside = True
            starts[count], ends[count] = start, at
            count += 1
            if kind > SPACE:
                solid = count
            if mode != CHARACTERS and data[at] == 0x20:
                at += 1
    return count, done


def _addressable(data: Array) -> Array:
    if len(data) > MAX_BYTES:
        raise GradgramError("One line, or the distinct tokens, take over 2 GB. Break lines, or use other `tokens`.")
    return data


def find(text: str, mode: int, markers: int) -> tuple[Spans, Array]:
    """The spans of a text in which NUL separates documents, and where each document's spans end."""
    data = _addressable(np.frombuffer((text + TAIL).encode("utf-8", "replace"), np.uint8))
    # A line of one letter is two bytes and three spans. Pages that are never written take no memory.
    starts, ends, documents = np.empty((3, len(data) * 3 // 2), np.int32)
    count, done = split(data, character_kinds(mode, text.isascii()), mode, markers, starts, ends, documents)
    return Spans(data, starts[:count], ends[:count]), documents[:done].copy()


def of_tokens(tokens: list[str]) -> Spans:
    """The spans of tokens that are already apart."""
    return of_joined(np.frombuffer("\0".join([*tokens, TAIL[1:]]).encode("utf-8", "replace"), np.uint8))


def of_joined(data: Array) -> Spans:
    """The spans of tokens that each end in a NUL."""
    ends = np.flatnonzero(_addressable(data)[:-8] == 0).astype(np.int32)
    return Spans(frozen(data), np.concatenate([[0], ends + 1], dtype=np.int32)[:-1], ends)
