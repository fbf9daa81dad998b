"""Parse the entries of one ARPA section: a number, as many tokens as the section's order, and perhaps a number."""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Bytes, Float32s, Int32s
from gradgram.runtime.kernels import bytes_at_most, inline, kernel, load8, trailing_zeros
from gradgram.text.spans import Spans

_POWERS = 10.0 ** np.arange(-300, 301)
_NEWLINE, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E = b"\n -+.09e"
_WHITE_SPACE = sum(1 << byte for byte in b"\n\t\r ")
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))


class Entries(NamedTuple):
    tokens: Spans
    logs: Float32s
    backoffs: Float32s
    lines: Int32s  # each entry's, counted from 0
    breaks: int  # the lines that were read
    whole: bool  # if not, the line after them is no entry


@inline
def _digits(data: Bytes, at: int, number: int) -> tuple[int, int, int]:
    """Add the digits from a byte on to a number. Returns where they end, the number, and how many did not fit in it."""
    dropped = 0
    while _ZERO <= data[np.uint64(at)] <= _NINE:
        if number < 10**17:
            number = number * 10 + data[np.uint64(at)] - _ZERO
        else:
            dropped += 1
        at += 1
    return at, number, dropped


@inline
def _eight_digits(data: Bytes, at: int, count: int) -> int:
    """The number that up to eight bytes spell, or -1. To take them at once spares a branch that cannot be guessed."""
    eight, ones = load8(data, at) ^ (_ZERO * 0x0101010101010101), 0x0101010101010101
    eight = (eight << (32 - 4 * count)) << (32 - 4 * count)  # zeros go before them
    above_nine = ((eight + 0x76 * ones) | eight) & (ones << 7)
    eight = (eight * 10 + (eight >> 8)) & 0x00FF00FF00FF00FF  # four numbers of two digits
    eight = (eight * 100 + (eight >> 16)) & 0x0000FFFF0000FFFF  # two of four
    return -1 if above_nine else (eight * 10000 + (eight >> 32)) & 0xFFFFFFFF


@inline
def _number(data: Bytes, start: int, end: int) -> float:
    """The number in a field, or NaN."""
    places = end - start - 3
    if 0 < places <= 14 and data[np.uint64(start)] == _MINUS and data[np.uint64(start + 2)] == _POINT:  # as most are
        whole, head = np.int64(data[np.uint64(start + 1)]) - _ZERO, min(places, 8)
        high, low = _eight_digits(data, start + 3, head), _eight_digits(data, start + 3 + head, places - head)
        if (whole >= 0) & (whole <= 9) & ((high | low) >= 0):
            scale = _POWERS[np.uint64(300 + places)]
            size: float = (whole * scale + high * _POWERS[np.uint64(300 + places - head)] + low) / scale
            return -size
    sign = -1.0 if data[start] == _MINUS else 1.0
    start += (data[start] == _MINUS) | (data[start] == _PLUS)
    at, number, exponent = _digits(data, start, 0)
    digits = at - start
    if data[at] == _POINT:
        first = at + 1
        at, number, dropped = _digits(data, first, number)
        digits, exponent = digits + at - first, exponent + dropped - (at - first)
    if not digits:
        word = load8(data, start) | 0x2020202020202020
        infinite = (end - start == 3 and (word & 0xFFFFFF) == _INF) or (end - start == 8 and word == _INFINITY)
        return sign * np.inf if infinite else np.nan
    if (data[at] | 0x20) == _E:
        first = at + 1 + ((data[at + 1] == _MINUS) | (data[at + 1] == _PLUS))
        direction = -1 if data[at + 1] == _MINUS else 1
        at, power, _ = _digits(data, first, 0)
        exponent += direction * min(power, 999)
        at -= at == first
    return sign * number / _POWERS[300 - max(-300, min(exponent, 300))] if at == end else np.nan


@kernel
def _parse(
    data: Bytes, order: int, starts: Int32s, ends: Int32s, numbers: Float32s, lines: Int32s
) -> tuple[int, int, bool]:
    """Go from each byte that may be white space to the next. To find them 64 bytes at a time halves the time."""
    start = count = line = column = low = 0
    log, backoff, gaps = 0.0, 0.0, bytes_at_most(data, 0, _SPACE)
    while True:
        while not gaps:
            low += 64
            if low > len(data) - 64:
                return count, line, True
            gaps = bytes_at_most(data, low, _SPACE)
        end, gaps = low + trailing_zeros(gaps), gaps & (gaps - 1)
        byte = data[np.uint64(end)]
        if not (_WHITE_SPACE >> byte) & 1:
            if byte == 0:
                return count, line, False
            continue
        if start < end:
            if 0 < column <= order:
                at = np.uint64(count * order + column - 1)
                starts[at], ends[at] = start, end
            else:
                backoff = _number(data, start, end)
                log, backoff = (log, backoff) if column else (backoff, 0.0)
            column += 1
        start = end + 1
        if byte == _NEWLINE:
            if column:
                if not (order < column <= order + 2 and log < 0.01 and backoff < 300):  # rounding can put a log above 0
                    return count, line, False
                numbers[0, count], numbers[1, count], lines[count] = min(log, 0.0), backoff, line
                count += 1
            line, column = line + 1, 0


def parse(text: bytes | memoryview, order: int) -> Entries:
    """`text` is whole lines."""
    data = np.frombuffer(b"".join([text, b"~" * 64]), np.uint8)
    most = len(data) // (2 * order + 2) + 1
    starts, ends = np.empty((2, most * order), np.int32)
    numbers, lines = np.empty((2, most), np.float32), np.empty(most, np.int32)
    count, breaks, whole = _parse(data, order, starts, ends, numbers, lines)
    tokens = Spans(data, starts[: count * order], ends[: count * order])
    return Entries(tokens, numbers[0, :count], numbers[1, :count], lines[:count], breaks, whole)
