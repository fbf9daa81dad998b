"""Parse the entries of one ARPA section: a number, as many tokens as the section's order, and perhaps a number."""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Bytes, Float32s, Int32s
from gradgram.runtime.kernels import inline, kernel, load8, trailing_zeros
from gradgram.text.spans import Spans

_POWERS = 10.0 ** np.arange(-300, 301)
_NEWLINE, _TAB, _RETURN, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _NINE = b"\n\t\r -+.09"
_INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"inf", b"infinity"))


class Entries(NamedTuple):
    tokens: Spans
    logs: Float32s
    backoffs: Float32s
    lines: Int32s  # each entry's, counted from 0
    breaks: int  # the lines that were read
    whole: bool  # if not, the line after them is no entry


@inline
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _RETURN)


@inline
def _skip_blanks(data: Bytes, at: int) -> int:
    while _is_blank(data[np.uint64(at)]):
        at += 1
    return at


@inline
def _field_end(data: Bytes, at: int) -> int:
    while True:
        eight, ones = load8(data, at), 0x0101010101010101
        above_space = ((eight & (0x7F * ones)) + (0x7F - _SPACE) * ones) | eight  # in the top bit of each byte
        plain = trailing_zeros(~above_space & (ones << 7)) // 8
        at += plain
        if plain < 8:
            byte = data[np.uint64(at)]
            if _is_blank(byte) | (byte == _NEWLINE) | (byte == 0):
                return at
            at += 1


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
def _number(data: Bytes, start: int, end: int) -> float:
    """The number in a field, or NaN."""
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
    if (data[at] | 0x20) == ord("e"):
        first = at + 1 + ((data[at + 1] == _MINUS) | (data[at + 1] == _PLUS))
        direction = -1 if data[at + 1] == _MINUS else 1
        at, power, _ = _digits(data, first, 0)
        exponent += direction * min(power, 999)
        at -= at == first
    return sign * number / _POWERS[300 - max(-300, min(exponent, 300))] if at == end else np.nan


@kernel
def _parse(
    data: Bytes, order: int, starts: Int32s, ends: Int32s, logs: Float32s, backoffs: Float32s, lines: Int32s
) -> tuple[int, int, bool]:
    at = count = line = 0
    while at < len(data) - 8:
        at = _skip_blanks(data, at)
        if data[at] != _NEWLINE:
            end = _field_end(data, at)
            log, backoff = _number(data, at, end), 0.0
            for column in range(count * order, count * order + order):
                starts[column] = at = _skip_blanks(data, end)
                ends[column] = end = _field_end(data, at)
                if end == at:
                    return count, line, False
            at = _skip_blanks(data, end)
            if data[at] != _NEWLINE:
                end = _field_end(data, at)
                backoff, at = _number(data, at, end), _skip_blanks(data, end)
            if data[at] != _NEWLINE or not (log < 0.01 and backoff < 300):  # rounding can leave a log just above 0
                return count, line, False
            logs[count], backoffs[count], lines[count] = min(log, 0.0), backoff, line
            count += 1
        at, line = at + 1, line + 1
    return count, line, True


def parse(text: bytes | memoryview, order: int) -> Entries:
    """`text` is whole lines."""
    data = np.frombuffer(b"".join([text, bytes(8)]), np.uint8)
    most = len(data) // (2 * order + 2) + 1
    starts, ends = np.empty((2, most * order), np.int32)
    (logs, backoffs), lines = np.empty((2, most), np.float32), np.empty(most, np.int32)
    count, breaks, whole = _parse(data, order, starts, ends, logs, backoffs, lines)
    tokens = Spans(data, starts[: count * order], ends[: count * order])
    return Entries(tokens, logs[:count], backoffs[:count], lines[:count], breaks, whole)
