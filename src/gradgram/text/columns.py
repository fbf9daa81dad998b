"""Put lines of output together from columns of spans, without a Python object for each field."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import orjson

from gradgram.runtime.arrays import Array, Bytes, Int32s, Int64s
from gradgram.runtime.kernels import copy_bytes, kernel
from gradgram.text import spans
from gradgram.text.spans import Spans


def of_bytes(items: list[bytes]) -> Spans:
    """A column of items, which a NUL within one divides further."""
    return spans.of_joined(np.frombuffer(b"\0".join([*items, bytes(8)]), np.uint8))


def _between(text: bytes, separator: int) -> Spans:
    """The items of a text that opens and closes with a bracket or a quote."""
    data = np.frombuffer(text + bytes(8), np.uint8)
    edges = np.concatenate([[0], np.flatnonzero(data == separator), [len(text) - 1]], dtype=np.int32)
    return Spans(data, edges[:-1] + 1, edges[1:])


def of_lines(text: str) -> Spans:
    """A column of the lines of a text, each escaped as the inside of a JSON string."""
    text = text.removesuffix("\n")
    if "\x7f" in text:
        return of_bytes([orjson.dumps(line)[1:-1] for line in text.split("\n")])
    return _between(orjson.dumps(text.replace("\n", "\x7f")), 0x7F)  # JSON leaves that character alone


def of_numbers(numbers: Array) -> Spans:
    """A column of numbers as JSON text, in which NaN and infinity are null."""
    return _between(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY), ord(","))


@cache
def _constant(text: bytes) -> Spans:
    return of_bytes([text])


def chosen(column: Spans, rows: Int32s | Int64s) -> Spans:
    return Spans(column.data, column.starts.take(rows), column.ends.take(rows))


@kernel
def _place(data: Bytes, starts: Int32s, ends: Int32s, places: Int64s, out: Bytes) -> None:
    """Copy each row's field to that row's place, and move the place on. A single field serves every row."""
    for row in range(len(places)):
        at = row if len(starts) > 1 else 0
        places[row] = copy_bytes(data, starts[at], ends[at] - starts[at], out, places[row])


@kernel
def _close_up(starts: Int64s, ends: Int64s, wide: Bytes, out: Bytes) -> None:
    at = 0
    for row in range(len(starts)):
        at = copy_bytes(wide, starts[row], ends[row] - starts[row], out, at)


def joined(columns: Sequence[Spans | bytes]) -> bytes:
    """Each row's fields, one after another. Bytes in place of a column are the same in every row."""
    fields = [_constant(column) if isinstance(column, bytes) else column for column in columns]
    widths = np.zeros(max(len(field.starts) for field in fields), np.int64)
    for field in fields:
        widths += field.ends - field.starts
    size = int(widths.sum())
    starts = (widths + 8).cumsum() - widths - 8  # a copy can overrun, so the rows are first kept apart
    ends, wide, out = starts.copy(), np.empty(size + 8 * len(widths) + 8, np.uint8), np.empty(size + 8, np.uint8)
    for field in fields:
        _place(*field, ends, wide)
    _close_up(starts, ends, wide, out)
    return out[:size].tobytes()
