"""What the lesson is written in. A plain string is a paragraph; the command line lays them all out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Heading(NamedTuple):
    text: str


class Quote(NamedTuple):
    """Lines to show apart from the prose: samples and formulas."""

    lines: Sequence[str]


class Commands(NamedTuple):
    """Lines to copy into a shell, so a long one is continued with a backslash."""

    lines: Sequence[str]


class TextTable(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # an l or an r for each column


Parts = Iterator[str | Heading | Quote | Commands | TextTable]


def row_table(rows: dict[str, dict[str, float]], *contexts: str) -> TextTable:
    """The words that are worth a mention after each context."""
    likely = ("  ".join(f"{word} {p:.3f}" for word, p in rows[context].items() if p > 0.01) for context in contexts)
    return TextTable(("after", "likeliest next"), list(zip(contexts, likely, strict=True)), "ll")
