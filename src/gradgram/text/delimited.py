"""Read CSV and TSV files, whatever their separator, as records."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from gradgram.errors import GradgramError
from gradgram.text.blocks import Block, Frame, Origin, Record, no_field, split_lines

_SEPARATORS = ",\t;|"
_MOST_TITLE_LINES = 30


class Header(NamedTuple):
    names: tuple[str, ...]
    column: int  # of the text
    separator: str
    padded: bool  # a space follows each separator


class Row(NamedTuple):
    original: str
    cells: list[str]
    line: int


@dataclass(frozen=True)
class Rows(Block):
    rows: list[Row]
    header: Header
    opening: str  # the header as the file has it
    path: str
    size: int

    @property
    def frame(self) -> Frame:
        return Frame("CSV", self.opening, columns=self.header)

    def values(self) -> list[str]:
        column = self.header.column
        return [row.cells[column] for row in self.rows]

    def place(self, index: int) -> str:
        return str(Origin(self.path, self.rows[index].line))

    def originals(self) -> list[str]:
        return [row.original for row in self.rows]

    def records(self) -> list[Record]:
        names: list[str] = []
        for name in self.header.names:  # two columns can have one name, but two fields cannot
            while name in names:
                name += "_"
            names.append(name)
        return [dict(zip(names, row.cells, strict=False)) for row in self.rows]


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _widest(line: str) -> tuple[list[str], str]:
    return max(((_cells(line, separator), separator) for separator in _SEPARATORS), key=lambda split: len(split[0]))


def find_header(opening: str, field: str) -> tuple[int, Header] | None:
    """How many lines of titles lie above the header that names `field`, and that header.

    A row is data, even if it has the field's name in a cell, when it follows straight on from one that is as wide.
    """
    above = ""
    for skipped, line in enumerate(split_lines(opening)[:_MOST_TITLE_LINES]):
        splits = [(_cells(line, separator), separator) for separator in _SEPARATORS]
        for names, separator in sorted(splits, key=lambda split: -len(split[0])):
            spelled = names if field in names else [name.casefold() for name in names]
            wanted = field if field in names else field.casefold()
            titled = sum(map(bool, _cells(above, separator))) < sum(map(bool, names)) or above.startswith(("#", "sep="))
            if wanted in spelled and titled:
                return skipped, Header(tuple(names), spelled.index(wanted), separator, separator + " " in line)
        above = line
    return None


class _RowReader:
    """Rows, with their own text. A row is one line, unless a quoted cell holds a line break."""

    def __init__(self, lines: Iterator[str], header: Header, origin: Origin, longest: int) -> None:
        self._lines, self._header, self._path, self._line, self._longest = (
            lines,
            header,
            origin.path,
            origin.number,
            longest,
        )
        self._again: deque[str] = deque()  # lines that were read ahead

    def _next_line(self) -> str:
        return self._again.popleft() if self._again else next(self._lines, "")

    def __iter__(self) -> Iterator[Row]:
        separator, width = self._header.separator, len(self._header.names)
        while line := self._next_line():
            taken = [line]
            cells = self._quoted(taken) if '"' in line or self._header.padded else None
            if cells is None:
                self._again.extendleft(reversed(taken[1:]))
                taken, cells = [line], line.rstrip("\r\n").split(separator)
            if len(cells) != width:
                cells = self._fitted(cells)
            if any(cells) and not line.isspace() and (width == 1 or tuple(cells) != self._header.names):
                yield Row("".join(taken), cells, self._line)
            self._line += len(taken)

    def _quoted(self, taken: list[str]) -> list[str] | None:
        """The cells of a row, whose later lines join `taken`; None if its quotes are only part of its text.

        Many TSV files quote nothing. That shows where the quotes do not pair up, or would join two whole rows.
        """
        separator, width = self._header.separator, len(self._header.names)
        may_be_plain = (separator == "\t" or width == 1) and taken[0].count(separator) == width - 1

        def later_lines() -> Iterator[str]:
            size = 0
            while size < self._longest and (line := self._next_line()):
                taken.append(line)
                if may_be_plain and len(taken) == 2 and line.count(separator) == width - 1 > 0:
                    return
                size += len(line)
                yield line

        lines = chain(taken[:1], later_lines())
        try:
            return next(csv.reader(lines, delimiter=separator, skipinitialspace=self._header.padded, strict=True))
        except csv.Error as error:
            if may_be_plain:
                return None
            raise GradgramError(
                f"{Origin(self._path, self._line)}: the quotes do not pair up ({error}). "
                "Close the quoted cell, and double each quote inside it."
            ) from None

    def _fitted(self, cells: list[str]) -> list[str]:
        """Spreadsheets drop or add empty cells at the end of a row, and may not quote a lone column."""
        separator, width = self._header.separator, len(self._header.names)
        if width == 1:
            return [separator.join(cells)]
        if any(map(str.strip, cells[width:])):
            raise GradgramError(
                f"{Origin(self._path, self._line)}: {len(cells)} cells, but the header has {width}. "
                f"Put quotes around each cell that holds {separator!r}."
            )
        return (cells + [""] * width)[:width]


def read(pieces: Iterable[str], path: str, field: str, size: int, longest: int, mark: str) -> Iterator[Rows]:
    """Blocks of about `size` characters. `mark` is the file's byte-order mark, which Excel needs to see again."""
    csv.field_size_limit(max(csv.field_size_limit(), longest))
    lines = chain.from_iterable(map(split_lines, filter(None, pieces)))
    first = list(islice(lines, _MOST_TITLE_LINES))
    if not "".join(first).strip():
        return
    if not (found := find_header("".join(first), field)):
        names, _ = _widest(next(line for line in first if not line.isspace()))
        raise GradgramError(
            f"{no_field(path, field, names)} If the file has no header, add one, or end its name in .txt."
        )
    skipped, header = found
    rows, held = [], 0
    for row in _RowReader(chain(first[skipped + 1 :], lines), header, Origin(path, skipped + 2), longest):
        rows.append(row)
        if (held := held + len(row.original) + 16 * len(row.cells)) >= size:
            yield Rows(rows, header, mark + first[skipped], path, held)
            rows, held = [], 0
    if rows:
        yield Rows(rows, header, mark + first[skipped], path, held)
