"""Put lines of output together from columns of spans, without a Python object for each field."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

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


class Chosen(NamedTuple):
    """A column whose rows are some items of a table."""

    table: Spans
    rows: Array | int  # each row's item, or one for them all


Column = Spans | Chosen | bytes  # bytes are the same in every row


@cache
def _constant(text: bytes) -> Chosen:
    return Chosen(of_bytes([text]), 0)


@kernel
def _copy(data: Bytes, starts: Int64s, widths: Int32s, items: Int32s, out: Bytes) -> None:
    at: Any = np.int64(0)
    for row in range(items.shape[1]):
        for column in range(len(items)):
            item = np.uint64(items[column, row])
            at = copy_bytes(data, starts[item], widths[item], out, at)


def _as_chosen(column: Column) -> Chosen:
    if isinstance(column, Spans):
        return Chosen(column, np.arange(len(column.starts)))
    return _constant(column) if isinstance(column, bytes) else column


def joined(columns: Sequence[Column]) -> bytes:
    """Each row's fields, one after another. The columns' tables become one, so that one pass copies every field."""
    tables, rows = zip(*map(_as_chosen, columns), strict=True)
    items, starts, first_item, first_byte = np.empty((len(rows), max(map(np.size, rows))), np.int32), [], 0, 0
    for index, table in enumerate(tables):
        items[index] = rows[index]
        items[index] += first_item
        starts.append(np.add(table.starts, first_byte, dtype=np.int64))
        first_item, first_byte = first_item + len(table.starts), first_byte + len(table.data)
    widths = np.concatenate([table.ends - table.starts for table in tables])
    out = np.empty(int(widths.take(items).sum()) + 8, np.uint8)
    _copy(np.concatenate([table.data for table in tables]), np.concatenate(starts), widths, items, out)
    return out[:-8].tobytes()
