"""Blocks: runs of documents, of about a megabyte, that can be worked on alone and written out again unchanged."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array

Record = dict[str, Any]

_NOT_STRICT = object()


class Origin(NamedTuple):
    """Where a block starts, for messages."""

    path: str
    number: int = 1  # of its line or row
    unit: str = "line"
    start: int = 0  # the byte from which the lines are numbered, by a worker that reads only part of the file
    location: str = ""  # where that worker finds the file

    def after(self, count: int) -> "Origin":
        return self._replace(number=self.number + count)

    def __str__(self) -> str:
        number, left = self.number, self.start
        if left:
            with Path(self.location).open("rb") as file:
                while data := file.read(min(left, 1 << 20)):
                    number, left = number + data.count(b"\n"), left - len(data)
        return f"{self.path}, {self.unit} {number}"


class Frame(NamedTuple):
    """What a file has around and between its documents. Documents can share a file if they share a frame."""

    name: str  # of the format
    opening: str = ""
    separator: str = ""
    closing: str = ""
    columns: Any = None  # a CSV file's header, or a Parquet file's schema
    compression: str = "snappy"  # inside a Parquet file


LINES, JSON_LINES, JSON_ARRAY = Frame("plain text"), Frame("JSON lines"), Frame("a JSON array", "[\n", ",\n", "\n]\n")


def no_field(place: object, field: str, fields: Sequence[str]) -> GradgramError:
    return GradgramError(f"{place}: no field {field!r} among {list(fields[:8])}. Name the text's field with `field`.")


def not_json(place: object, error: Exception) -> GradgramError:
    return GradgramError(f"{place}: not JSON ({getattr(error, 'msg', error)}). Mend it, or give one object a line.")


def field_of(record: Any, field: str) -> Any:
    """A record's field, or a nested one such as `meta.text` or `turns.0.text`. A bare string is its own text."""
    if record is None or isinstance(record, str):
        return record
    if isinstance(record, dict) and field in record:
        return record[field]
    first, _, rest = field.partition(".")
    inner = record[int(first)] if isinstance(record, list) and first.isdecimal() else record[first]
    if rest and isinstance(inner, str):
        raise KeyError(rest)
    return field_of(inner, rest) if rest else inner


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_lines(text: str) -> list[str]:
    """Lines with their own line breaks, of any kind. The last gets one if it has none."""
    if "\r" not in text:
        return [line + "\n" for line in text.removesuffix("\n").split("\n")]
    return io.StringIO(text if text.endswith(("\n", "\r")) else text + "\n", newline="").readlines()


class Block:
    """Each list that a block gives has an item for each document."""

    size: int  # about how many characters it holds

    @property
    def frame(self) -> Frame:
        return LINES

    def values(self) -> list[Any]:
        """The field that is to be read, whatever it holds."""
        raise NotImplementedError

    def place(self, index: int) -> str:
        """Where a document is, for messages."""
        raise NotImplementedError

    def texts(self) -> list[str]:
        values = self.values()
        if set(map(type, values)) <= {str}:
            return values
        for index, value in enumerate(values):
            if not (value is None or isinstance(value, str)):
                raise GradgramError(
                    f"{self.place(index)}: {value!r:.40} is not text. Give text, or name another `field`."
                )
        return [value or "" for value in values]

    def originals(self) -> list[str]:
        """The documents as their file has them."""
        return [text + "\n" for text in self.texts()]

    def records(self) -> list[Record]:
        return [{"text": value} for value in self.values()]


@dataclass(frozen=True)
class Prose(Block):
    """Whole lines of plain text. Where documents count, each line is one."""

    original: str
    opens_file: bool = False
    origin: Origin = Origin("The text")  # noqa: RUF009

    @cached_property
    def text(self) -> str:
        return with_line_feeds(self.original)

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.original)

    def values(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    texts = values

    def place(self, index: int) -> str:
        return str(self.origin.after(index))

    def originals(self) -> list[str]:
        return split_lines(self.original)


@dataclass(frozen=True)
class Documents(Block):
    """Texts, or lists of tokens or ids, from Python or from an array."""

    documents: list[Any]
    size: int = 0
    origin: Origin = Origin("The input", unit="document")  # noqa: RUF009

    def values(self) -> list[Any]:
        return self.documents

    def place(self, index: int) -> str:
        return str(self.origin.after(index))


@dataclass(frozen=True)
class IdRun(Block):
    """A run of the token ids in a `.bin` or `.npy` file."""

    ids: Array
    path: str
    first: int  # the index in the file of its first id

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.ids)

    def values(self) -> list[Array]:
        return [self.ids]

    def place(self, index: int) -> str:
        return self.path


def _parsed_if_strict(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _NOT_STRICT


class JsonRecords(Block):
    """Records that keep their own JSON text. They are parsed by the worker that takes the block."""

    field: str

    @cached_property
    def _strictly_parsed(self) -> list[Any]:
        with suppress(orjson.JSONDecodeError):
            return list(map(orjson.loads, self.originals()))
        return list(map(_parsed_if_strict, self.originals()))

    @cached_property
    def irregular(self) -> set[int]:
        """The records that are not strict JSON. Python itself writes NaN and half surrogate pairs."""
        return {index for index, record in enumerate(self._strictly_parsed) if record is _NOT_STRICT}

    @cached_property
    def parsed(self) -> list[Any]:
        records = self._strictly_parsed.copy()
        for index in sorted(self.irregular):
            records[index] = self.record(index)
        return records

    def record(self, index: int) -> Record:
        """One record, from the slower parser, which is lenient and keeps integers of any size."""
        try:
            record = json.loads(self.originals()[index].strip().removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise not_json(self.place(index), error) from None
        return record if isinstance(record, dict) else {self.field: record}

    def values(self) -> list[Any]:
        records = self.parsed
        with suppress(LookupError, TypeError):
            return [record[self.field] for record in records]
        values: list[Any] = []
        try:
            values.extend(map(partial(field_of, field=self.field), records))
        except (LookupError, TypeError):
            fields = list(record) if isinstance(record := records[len(values)], dict) else []
            raise no_field(self.place(len(values)), self.field, fields) from None
        return values

    def records(self) -> list[Record]:
        return list(map(self.record, range(len(self.originals()))))


@dataclass(frozen=True)
class JsonLines(JsonRecords):
    """Whole lines of a JSONL file."""

    original: str
    field: str
    origin: Origin

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.original)

    @property
    def frame(self) -> Frame:
        return JSON_LINES

    def place(self, index: int) -> str:
        numbers = [number for number, line in enumerate(split_lines(self.original)) if not line.isspace()]
        return str(self.origin.after(numbers[index]))

    @cached_property
    def _lines(self) -> list[str]:
        return list(filterfalse(str.isspace, split_lines(self.original)))

    def originals(self) -> list[str]:
        return self._lines


@dataclass(frozen=True)
class JsonItems(JsonRecords):
    """Items of a JSON array, or objects that follow one another."""

    items: list[str]
    origins: list[Origin]
    field: str
    size: int
    in_array: bool

    @property
    def frame(self) -> Frame:
        return JSON_ARRAY if self.in_array else JSON_LINES

    def place(self, index: int) -> str:
        return str(self.origins[index])

    def originals(self) -> list[str]:
        return self.items


@dataclass(frozen=True)
class Joined(Block):
    """The records of several small files with one frame, which are cheaper to work on together."""

    blocks: list[Block]
    size: int

    @property
    def frame(self) -> Frame:
        return self.blocks[0].frame

    def values(self) -> list[Any]:
        return [value for block in self.blocks for value in block.values()]

    def place(self, index: int) -> str:
        block, inside = [(block, at) for block in self.blocks for at in range(len(block.values()))][index]
        return block.place(inside)

    def originals(self) -> list[str]:
        return [original for block in self.blocks for original in block.originals()]

    def records(self) -> list[Record]:
        return [record for block in self.blocks for record in block.records()]
