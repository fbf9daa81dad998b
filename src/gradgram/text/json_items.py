"""Read a JSON array, or objects that each take several lines, an item at a time and in constant memory."""

import json
import re
from collections.abc import Iterator

from gradgram.errors import GradgramError
from gradgram.runtime.workspace import show_size
from gradgram.text.blocks import JsonItems, Origin, not_json

_SPACE = re.compile(r"\s*")
_LONGEST_ATOM = 16  # characters: an error this near the end of what has been read may be only a word that is cut


class _Scanner:
    """A window on the text, which moves on as items are taken."""

    def __init__(self, chunks: Iterator[str], path: str, longest: int) -> None:
        self._chunks, self._longest, self._decode = chunks, longest, json.JSONDecoder().raw_decode
        self._text, self._at, self.origin = "", 0, Origin(path)

    def _read_more(self) -> bool:
        """Double what is held, so that parsing a long item again and again costs only twice as much."""
        held, added = [self._text[self._at :]], 0
        if len(held[0]) > self._longest:
            raise GradgramError(
                f"{self.origin}: a record of over {show_size(self._longest)}. Break it up, or raise `memory`."
            )
        while added <= len(held[0]) and (chunk := next(self._chunks, None)) is not None:
            held.append(chunk)
            added += len(chunk)
        self._text, self._at = "".join(held), 0
        return added > 0

    def take(self, length: int) -> str:
        taken, self._at = self._text[self._at : self._at + length], self._at + length
        if "\n" in taken:
            self.origin = self.origin.after(taken.count("\n"))
        return taken

    def next_mark(self) -> tuple[str, str]:
        """The indent of the next character that is not white space, and that character; empty at the end."""
        space = ""
        while True:
            space += self.take(_SPACE.match(self._text, self._at).end() - self._at)  # type: ignore[union-attr]
            space = space[space.rfind("\n") + 1 :][:80]
            if self._at < len(self._text) or not self._read_more():
                return space, self._text[self._at : self._at + 1]

    def item(self) -> str:
        while True:
            try:
                return self.take(self._decode(self._text, self._at)[1] - self._at)
            except json.JSONDecodeError as error:
                place = self.origin.after(self._text.count("\n", self._at, error.pos))
                maybe_cut = error.pos > len(self._text) - _LONGEST_ATOM or error.msg.startswith("Unterminated")
                if not (maybe_cut and self._read_more()):
                    raise not_json(place, error) from None
            except (ValueError, RecursionError) as error:
                raise not_json(self.origin, error) from None


def _items(scanner: _Scanner, in_array: bool) -> Iterator[tuple[Origin, str]]:
    """Arrays can follow one another, as objects can."""
    indent, mark = scanner.next_mark()
    while mark and not in_array:
        yield scanner.origin, scanner.item() + "\n"
        _, mark = scanner.next_mark()
    while mark:
        if mark not in "[,":
            raise not_json(scanner.origin, ValueError("Expecting ',' or ']'"))
        scanner.take(1)
        indent, mark = scanner.next_mark()
        if mark != "]":
            yield scanner.origin, indent + scanner.item()
            _, mark = scanner.next_mark()
        if not mark:
            raise not_json(scanner.origin, ValueError("the array is cut short"))
        if mark == "]":
            scanner.take(1)
            _, mark = scanner.next_mark()


def read(chunks: Iterator[str], path: str, field: str, size: int, longest: int) -> Iterator[JsonItems]:
    """Blocks of about `size` characters."""
    scanner = _Scanner(chunks, path, longest)
    in_array = scanner.next_mark()[1] == "["
    items, origins, held = [], [], 0
    for origin, item in _items(scanner, in_array):
        items.append(item)
        origins.append(origin)
        if (held := held + len(item)) >= size:
            yield JsonItems(items, origins, field, held, in_array)
            items, origins, held = [], [], 0
    if items:
        yield JsonItems(items, origins, field, held, in_array)
