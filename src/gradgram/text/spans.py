"""Find where each token starts and ends in UTF-8 text."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Bytes, Int32s
from gradgram.runtime.kernels import frozen, inline, kernel, load8, trailing_zeros
from gradgram.text.characters import (
    ASCII_SPACE,
    BREAK,
    END,
    LETTER,
    MARK,
    ODD_SPACE,
    PATTERNS,
    SPACE,
    SYMBOL,
    character,
)
from gradgram.text.words import joins_emoji, symbol_goes_on, word_goes_on, word_went_on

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
def character_kinds(mode: int, only_ascii: bool) -> Bytes:
    """The kind of each code point. The last entry stands for all later ones, which are tags and selectors."""
    if mode not in (WORDS, OLD_WORDS):  # then only white space matters
        kinds = np.full(max(map(ord, ODD_SPACE)) + 2, LETTER, np.uint8)
    else:
        import regex  # it takes a while to load

        points = np.arange(128 if only_ascii else 0x34000, dtype=np.uint32)
        characters = points.tobytes().decode("utf-32-le", "surrogatepass")
        kinds = np.full(len(points) + 1, SYMBOL, np.uint8)
        for kind, pattern in PATTERNS.items():
            for run in regex.finditer(pattern + "+", characters):
                kinds[run.start() : run.end()] = kind
    white_space = ASCII_SPACE if mode == SPACED else ASCII_SPACE + ODD_SPACE
    kinds[[point for point in map(ord, white_space) if point < len(kinds)]] = SPACE
    kinds[[0, ord("\n"), -1]] = END, BREAK, MARK
    return frozen(kinds)


@inline
def _lower_case_run(data: Bytes, at: int) -> int:
    """How many of the next eight bytes are a to z. Testing them at once spares a mispredicted branch a token."""
    eight, ones = load8(data, at), 0x0101010101010101
    low = eight & (0x7F * ones)
    inside = (low + (0x80 - 0x61) * ones) & ~(low + (0x7F - 0x7A) * ones) & ~eight  # in the top bit of each byte
    return trailing_zeros(~inside & (ones << 7)) >> 3


@inline
def _token_end(data: Bytes, start: int, at: int, is_word: bool, mode: int, kinds: Bytes) -> int:
    """Where a token ends, given how far it is known to go. One that is no word takes only marks, such as accents."""
    while True:
        if is_word:
            at += _lower_case_run(data, at)
        point, width, kind = character(data, at, kinds)
        if kind <= SPACE:
            return at
        if is_word and kind >= MARK:
            at += width
        elif kind == MARK:
            at += width
            _, width, kind = character(data, at, kinds)
            at += width if mode == WORDS and joins_emoji(point, kind) else 0
        elif is_word and kind == SYMBOL:
            end = word_goes_on(data, start, at, kinds) if mode == WORDS else word_went_on(data, at, kinds)
            if not end:
                return at
            at = end
        else:
            return at


@inline
def _is_marker(data: Bytes, start: int, length: int) -> bool:
    eight = load8(data, start)
    return (length == 3 and (eight & 0xFFFFFF) == _START) or (length == 4 and (eight & 0xFFFFFFFF) == _STOP)


@kernel
def split(
    data: Bytes, kinds: Bytes, mode: int, markers: int, starts: Int32s, ends: Int32s, documents: Int32s
) -> tuple[int, int]:
    """Fill in the spans of the tokens and markers, and the span after each document. Returns how many of each."""
    at = count = done = solid = 0
    inside = False
    keeps_space = mode == CHARACTERS and markers != SEQUENCES
    while at < len(data) - 8:
        _, width, kind = character(data, at, kinds)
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
                is_word = kind >= MARK
                if kind == SYMBOL and mode == WORDS:
                    touches = count > 0 and ends[count - 1] == start
                    before = character(data, starts[count - 1], kinds)[0] if touches else _SPACE
                    at, is_word = symbol_goes_on(data, start, before, kinds)
                at = _token_end(data, start, at, is_word, mode, kinds)
                if data[start] == _LESS and _is_marker(data, start, at - start):  # a literal <s> or </s>
                    continue
            if not inside and markers != NO_MARKERS:
                starts[count] = ends[count] = OPEN
                count += 1
            inside = True
            starts[count], ends[count] = start, at
            count += 1
            if kind > SPACE:
                solid = count
            if mode != CHARACTERS and data[at] == _SPACE:
                at += 1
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
    count, done = split(data, character_kinds(mode, text.isascii()), mode, markers, starts, ends, documents)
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
