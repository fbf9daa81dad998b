"""Read files, or texts from Python, as blocks."""

import codecs
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from typing import IO, Any, NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.reading import Reading
from gradgram.runtime.files import reading
from gradgram.runtime.workspace import show_size
from gradgram.text import delimited, id_files, inputs, json_items, parquet
from gradgram.text.blocks import Block, Documents, IdRun, Joined, JsonLines, Origin, Prose
from gradgram.text.inputs import Chosen, Files
from gradgram.text.kinds import CURES, OPENING, Kind, kind_of, refusal

BLOCK = 1 << 20  # bytes
MAX_LINE = 1 << 29  # a line is held whole, and an offset into its bytes is 32 bits
_MOST_SPACES = 8  # a string with more is a sentence, and asking the disk would double the cost of scoring it


class Extent(NamedTuple):
    """A file, or the part of it between two bytes or, in Parquet, between two row groups."""

    path: str
    start: int = 0
    stop: int | None = None
    kind: Kind | None = None  # None until the file is opened
    last: bool = False  # no file is read after this one
    needs_records: bool = False  # a field was asked for, and no other file has it
    copy: str | None = None  # the file to open, where that is not `path`

    @property
    def location(self) -> str:
        return self.copy or self.path


def last_line_end(text: str) -> int:
    return text.rfind("\n") + 1 or text.rfind("\r") + 1


@dataclass(frozen=True)
class Reader:
    """How files are cut into blocks."""

    options: Reading
    cut: Callable[[str], int] | None = None  # where a piece of running text may end; None where lines are documents
    longest: int = MAX_LINE  # a line or record that is longer is refused
    whole_rows: bool = False  # keep the other columns of a Parquet file
    size: int = 0  # of a block; by default, BLOCK

    def blocks(self, extents: Iterable[Extent]) -> Iterator[Block]:
        """Small files share a block, since a block has a cost of its own."""
        size, held = self.size or BLOCK, 0
        small: list[Block] = []
        for block in chain.from_iterable(map(self._read, extents)):
            if block.size > self.longest + 2 * size:
                raise GradgramError(
                    f"{block.place(0)}: from here on, a document has over {show_size(self.longest)}. "
                    "Break it up, or raise `memory`."
                )
            alone = block.size >= size // 2 or isinstance(block, IdRun | parquet.ArrowRows)
            if small and (alone or held >= size):
                yield from _joined(small)
                small, held = [], 0
            if alone:
                yield block
            else:
                small.append(block)
                held += block.size + 16
        yield from _joined(small)

    def _read(self, extent: Extent) -> Iterator[Block]:
        path, field, size, longest = extent.path, self.options.field, self.size or BLOCK, min(self.longest, MAX_LINE)
        with reading(extent.location) as file:
            opening = b"" if extent.start else file.read(min(OPENING, extent.stop or OPENING))
            kind = extent.kind or kind_of(path, opening, self.options)
            if kind in CURES:
                raise refusal(path, kind)
            if kind is Kind.PROSE and extent.needs_records:
                raise inputs.unused_field(self.options)
            chunks = _chunks(extent, opening, file, size)
            texts = _decoded(chunks, Origin(path, start=extent.start, location=extent.location), self.options.encoding)
            if kind is Kind.PROSE:
                yield from self._prose(extent, texts)
            elif kind is Kind.JSON_LINES:
                yield from (JsonLines(text, field, at) for at, text in self._pieces(texts) if text.strip())
            elif kind is Kind.JSON:
                yield from json_items.read((text for _, text in texts), path, field, size, longest)
            elif kind is Kind.DELIMITED:
                mark = "\ufeff" if opening.startswith(codecs.BOM_UTF8) else ""
                yield from delimited.read((text for _, text in self._pieces(texts)), path, field, size, longest, mark)
            elif kind is Kind.PARQUET:
                yield from self._parquet(extent, opening, file)
            else:
                yield from id_files.read(chunks, path, self.options.vocab_size or 0)

    def _prose(self, extent: Extent, texts: Iterator[tuple[Origin, str]]) -> Iterator[Prose]:
        """The end of a file ends its last line or sentence, so that the next file's text can follow it."""
        ending = "\n\n" if self.cut and self.options.unit == "sentence" else "\n"
        ends_file = extent.stop is None and not extent.last
        pieces = self._pieces(texts, self.cut or last_line_end, ending if ends_file else "")
        for index, (origin, text) in enumerate(pieces):
            if text:
                yield Prose(text, index == extent.start == 0, origin)

    def _pieces(
        self, texts: Iterator[tuple[Origin, str]], cut: Callable[[str], int] = last_line_end, ending: str = ""
    ) -> Iterator[tuple[Origin, str]]:
        """The same text, cut only where `cut` allows, with the place where each piece starts. It ends in `ending`."""
        held: list[str] = []
        size, longest = 0, min(self.longest, MAX_LINE)
        (origin, text), start = next(texts), None
        for following, next_text in texts:
            start = start or origin
            end = cut(text.removesuffix("\r"))  # a line feed may follow it
            if size + (text.find("\n") + 1 or end or len(text)) > longest:
                cure = "Break it into lines" + (", or raise `memory`." if longest < MAX_LINE else ".")
                raise GradgramError(f"{origin.path} has a line of over {show_size(longest)}. {cure}")
            if end:
                yield start, "".join([*held, text[:end]])
                held, size, start = [], 0, following.after(-text.count("\n", end))
            held.append(text[end:])
            size, origin, text = size + len(held[-1]), following, next_text
        text = "".join([*held, text])
        yield start or origin, text if not text or text.endswith(ending) else text.removesuffix("\n") + ending

    def _parquet(self, extent: Extent, opening: bytes, file: IO[bytes]) -> Iterator[Block]:
        with ExitStack() as stack:
            source: Any = extent.location
            if source == "-" or not (isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable()):
                source = stack.enter_context(tempfile.TemporaryFile())  # Parquet is read from its end
                source.write(opening)
                shutil.copyfileobj(file, source)
            table, groups = stack.enter_context(parquet.opened(extent.path, source)), slice(extent.start, extent.stop)
            yield from parquet.read(table, extent.path, self.options.field, self.size or BLOCK, self.whole_rows, groups)


def _joined(blocks: list[Block]) -> Iterator[Block]:
    for _, group in groupby(blocks, lambda block: (type(block), block.frame)):
        first, *others = alike = list(group)
        if not others:
            yield first
        elif isinstance(first, Prose):
            yield replace(first, original="".join(block.original for block in alike if isinstance(block, Prose)))
        else:
            yield Joined(alike, sum(block.size for block in alike))


def _chunks(extent: Extent, opening: bytes, file: IO[bytes], size: int) -> Iterator[bytes]:
    """An extent's bytes, `size` at a time. `opening` has been read already."""
    if extent.start:
        file.seek(extent.start)
    left = (extent.stop or sys.maxsize) - extent.start
    goes_on = extent.start > 0 or len(opening) == OPENING  # a terminal would wait for a second end of input
    if goes_on and len(opening) < size:
        opening += file.read(min(size, left) - len(opening))
    for low in range(0, len(opening), size):
        yield opening[low : low + size]
    left -= len(opening)
    while goes_on and (data := file.read(min(size, left))):
        left -= len(data)
        yield data


def _line_feeds(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # ten times as fast as bytes.count


def _not_text(origin: Origin, before: str, cause: str) -> GradgramError:
    place = origin.after(before.count("\n"))
    return GradgramError(
        f"{place}: {cause}. Mend the line or, if the whole file is in another encoding, name that, "
        "as in `encoding='cp1252'` or utf-16."
    )


def _decoded(chunks: Iterator[bytes], origin: Origin, encoding: str) -> Iterator[tuple[Origin, str]]:
    """At least one text, each with the place where it starts. A byte-order mark is dropped."""
    decoder, opens_file = codecs.getincrementaldecoder(encoding)(), not origin.start
    data, is_utf8 = next(chunks, b""), codecs.lookup(encoding).name == "utf-8"
    for following in chain(chunks, [b""]):
        try:
            text = decoder.decode(data, final=not following)
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise _not_text(origin, good.decode(encoding, "replace"), f"this is not {encoding} text") from None
        if "\0" in text:
            raise _not_text(origin, text.partition("\0")[0], f"it has a NUL, so it is not {encoding} text")
        if opens_file and text:
            text, opens_file = text.removeprefix("\ufeff"), False
        yield origin, text
        if following:
            origin = origin.after(_line_feeds(data) if is_utf8 else text.count("\n"))
        data = following


def whole_files(names: Chosen) -> list[Extent]:
    last, kinds, pipe = len(names) - 1, names.kinds, names.pipe_of_records
    return [Extent(name, 0, None, kinds.get(name), index == last, name == pipe) for index, name in enumerate(names)]


def from_files(
    files: Files,
    options: Reading,
    *,
    cut: Callable[[str], int] | None = None,
    longest: int = MAX_LINE,
    whole_rows: bool = False,
) -> Iterator[Block]:
    """The keywords are those of `Reader`."""
    yield from Reader(options, cut, longest, whole_rows).blocks(whole_files(inputs.choose(files, options)))


def _plain(value: Any) -> Any:
    """A cell of a PyArrow or pandas column as Python has it. A missing one is None."""
    value = value.as_py() if hasattr(value, "as_py") else value
    missing = (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"
    return None if missing else value


def from_texts(texts: Any) -> Iterator[Documents]:
    """Each item of an iterable, or of a PyArrow or pandas column, is a document. A missing one is empty."""
    if isinstance(texts, bytes | Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise GradgramError(f"A {type(texts).__name__} is not text. Give a string, or a list or one column of strings.")
    if hasattr(texts, "to_pylist"):
        column: Any = texts
        texts = chain.from_iterable(column[low : low + 1024].to_pylist() for low in range(0, len(column), 1024))
    remaining, batch, size, step = iter([texts] if isinstance(texts, str) else texts), list[Any](), 0, 1
    origin = Documents.origin
    while more := list(islice(remaining, step)):
        try:
            added = sum(map(len, more))
        except TypeError:
            more = list(map(_plain, more))
            added = sum(len(value) for value in more if hasattr(value, "__len__"))
        batch += more
        added += 16 * len(more)  # so that a batch of tiny texts ends too
        size, step = size + added, min(2 * step, 256, BLOCK * len(more) // (4 * added) + 1)
        if size >= BLOCK:
            yield Documents(batch, size, origin)
            batch, size, origin = [], 0, origin.after(len(batch))
    if batch:
        yield Documents(batch, size, origin)


def refuse_file_name(text: str) -> None:
    """A string is always text, so one that is plainly the name of a file is a slip."""
    like_a_name = len(text) < 4096 and ("." in text[-10:-1] or os.sep in text) and text.count(" ") < _MOST_SPACES
    if like_a_name and os.path.isfile(text):  # noqa: PTH113
        raise GradgramError(
            f"{text!r} is the name of a file, but a string is scored as text. "
            f"Give Path({text!r}) for the file, or [{text!r}] for the text."
        )


def paths_or_texts(given: Any) -> tuple[Files, Any]:
    """What was given to be scored: some `Path`s, or else none and some texts."""
    if isinstance(given, Chosen):
        return given, None
    if hasattr(given, "chunks") and hasattr(given, "tokenizer"):
        raise GradgramError("A corpus keeps no documents or spellings. Give the texts, or a Path.")
    if isinstance(given, str):
        refuse_file_name(given)
    if isinstance(given, Iterator):
        first = list(islice(given, 1))
        given = chain(first, given)
    else:
        first = list(islice(given, 1)) if isinstance(given, list | tuple | set | frozenset) else []
    if isinstance(given, os.PathLike):
        return [given], None
    return (list(given), None) if first and isinstance(first[0], os.PathLike) else ([], given)
