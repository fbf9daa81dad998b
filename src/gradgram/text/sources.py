"""Read files, folders and globs as blocks: pieces of about a megabyte that can be worked on alone."""

import glob
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import orjson

from gradgram.errors import GradgramError, extra
from gradgram.options.reading import Reading
from gradgram.runtime.files import PathLike, reading, suffix
from gradgram.runtime.workspace import show_size

Files = PathLike | Iterable[PathLike]

BLOCK = 1 << 20  # characters
MAX_LINE = 1 << 29  # a line is held whole, and an offset into its bytes is 32 bits


@dataclass(frozen=True)
class Prose:
    """Whole lines of a plain text file. Where documents count, each line is one."""

    text: str
    opens_file: bool = False

    def texts(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")


@dataclass(frozen=True)
class JsonLines:
    """Whole lines of a JSONL file. They are parsed by the worker that takes the block."""

    text: str
    field: str
    path: str
    first_line: int

    def records(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        """Each record's line, its fields and its text."""
        for number, line in enumerate(self.text.split("\n"), self.first_line):
            if line := line.strip().removeprefix("\ufeff"):
                record = self._parse(line, number)
                yield line, record, _document(record[self.field], self.field, self.path, "line", number)

    def texts(self) -> list[str]:
        return [text for _, _, text in self.records()]

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            try:  # Python itself writes NaN and half surrogate pairs, which the strict parser refuses
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise GradgramError(
                    f"{self.path}, line {number}: not JSON ({getattr(error, 'msg', error)}). "
                    "Give one whole object on each line."
                ) from None
        if not isinstance(record, dict) or self.field not in record:
            fields = list(record) if isinstance(record, dict) else []
            raise _no_field(f"{self.path}, line {number}", self.field, fields)
        return record


@dataclass(frozen=True)
class Documents:
    """Texts from Python, or from a Parquet file together with their `rows`."""

    documents: list[str]
    rows: Any = None

    def texts(self) -> list[str]:
        return self.documents


Block = Prose | JsonLines | Documents


def _no_field(place: str, field: str, fields: list[str]) -> GradgramError:
    return GradgramError(f"{place}: no field {field!r} among {fields[:8]}. Name the text's field with `field`.")


def _document(value: object, field: str, path: str, unit: str, number: int) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise GradgramError(f"{path}, {unit} {number}: the field {field!r} is not text. Name another with `field`.")


def expand(files: Files) -> list[str]:
    """The files that some names, folders and globs stand for. Hidden files in a folder are left out."""
    found: list[str] = []
    given: Iterable[PathLike] = [files] if isinstance(files, str | os.PathLike) else files
    for name in (os.fspath(path) for path in given):
        if "\n" in name or len(name) > 4096:
            raise GradgramError("Text was given where a file's name belongs. Use Corpus.from_texts for text.")
        if name != "-" and Path(name).is_dir():
            pattern = str(Path(glob.escape(name), "**"))
        elif not Path(name).exists() and glob.escape(name) != name:
            pattern = name
        else:
            found.append(name)
            continue
        matches = sorted(path for path in glob.glob(pattern, recursive=True) if Path(path).is_file())  # noqa: PTH207
        if not matches:
            raise GradgramError(f"There are no files in {name}. Check the name.")
        found += matches
    for name in found:
        if name != "-" and not Path(name).exists():
            raise GradgramError(f"{name} does not exist. Check the name.")
    return found


def last_line_end(text: str) -> int:
    return text.rfind("\n") + 1


def from_files(
    files: Files,
    options: Reading,
    *,
    cut: Callable[[str], int] = last_line_end,
    longest: int = MAX_LINE,
    whole_rows: bool = False,
) -> Iterator[Block]:
    """`cut` says where a piece of plain text may end; `whole_rows` keeps the other columns of a Parquet file."""
    for path in expand(files):
        kind = suffix(path)
        if kind in (".gg", ".arpa"):
            raise _model_as_text(path)
        if kind == ".parquet":
            yield from _parquet(path, options.field, whole_rows)
            continue
        with reading(path, options.encoding) as file:
            pieces = _pieces(file, path, options.encoding, last_line_end if _is_jsonl(kind) else cut, longest)
            yield from _text_blocks(pieces, path, options.field)


def _is_jsonl(kind: str) -> bool:
    return kind in (".jsonl", ".ndjson", ".json")


def _model_as_text(path: str) -> GradgramError:
    return GradgramError(f"{path} is a model, and text belongs here. Check the order of the arguments.")


def _text_blocks(pieces: Iterator[str], path: str, field: str) -> Iterator[Block]:
    line, records = 1, _is_jsonl(suffix(path))
    for index, piece in enumerate(pieces):
        if index == 0:
            piece = piece.removeprefix("\ufeff")
            if piece.lstrip().startswith("\\data\\\nngram "):
                raise _model_as_text(path)
            # A pipe has no suffix to go by, so it holds records if it opens as one does.
            records |= not Path(path).is_file() and re.match(r'\s*\{ *"', piece) is not None
        if records:
            if piece and not piece.isspace():  # a block holds at least one document
                yield JsonLines(piece, field, path, line)
            line += piece.count("\n")
        elif piece:
            yield Prose(piece, opens_file=index == 0)


def _pieces(file: IO[str], path: str, encoding: str, cut: Callable[[str], int], longest: int) -> Iterator[str]:
    held: list[str] = []
    while True:
        try:
            text = file.read(BLOCK)
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise GradgramError(
                f"{path} is not {encoding} text. If it is text, name its encoding, as in `encoding='utf-16'` or cp1252."
            )
        if len(text) < BLOCK:
            yield "".join([*held, text])
            return
        if end := cut(text):
            yield "".join([*held, text[:end]])
            held = []
        held.append(text[end:])
        if (len(held) - 1) * BLOCK > min(longest, MAX_LINE):
            cure = "Break it into lines" + (", or raise `memory`." if longest < MAX_LINE else ".")
            raise GradgramError(f"{path} has a line of over {show_size(min(longest, MAX_LINE))}. {cure}")


def _parquet(path: str, field: str, whole_rows: bool) -> Iterator[Block]:
    parquet, arrow = extra("pyarrow.parquet", "parquet"), extra("pyarrow", "parquet")
    try:
        with parquet.ParquetFile(path, buffer_size=BLOCK, pre_buffer=False) as file:
            if field not in file.schema_arrow.names:
                raise _no_field(path, field, file.schema_arrow.names)
            done = 0
            for rows in file.iter_batches(1024, columns=None if whole_rows else [field]):
                values = enumerate(rows[field].to_pylist(), done + 1)
                at = 0
                for block in from_texts(_document(value, field, path, "row", row) for row, value in values):
                    yield Documents(block.documents, rows.slice(at, len(block.documents)) if whole_rows else None)
                    at += len(block.documents)
                done += at
    except (arrow.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise GradgramError(f"{path} cannot be read as Parquet ({cause}). Check that it is whole.") from None


def from_texts(texts: Iterable[str]) -> Iterator[Documents]:
    remaining, batch, size, step = iter([texts] if isinstance(texts, str) else texts), [], 0, 1
    while more := list(islice(remaining, step)):
        batch += more
        added = sum(map(len, more)) + 16 * len(more)  # so that a batch of tiny texts ends too
        size, step = size + added, min(2 * step, 256, BLOCK * len(more) // (4 * added) + 1)
        if size >= BLOCK:
            yield Documents(batch)
            batch, size = [], 0
    if batch:
        yield Documents(batch)
