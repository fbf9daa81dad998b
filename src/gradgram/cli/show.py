"""Results, on standard output. Users' text stays text: no markup is read in it, and no control code is sent."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from gradgram.text.visible import number as number
from gradgram.text.visible import printable as printable
from gradgram.text.visible import token as token


def strict(value: Any) -> Any:
    """A value that strict JSON can hold: an infinite figure becomes null."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: Any) -> None:
    print(json.dumps(strict(value), ensure_ascii=sys.stdout.isatty(), allow_nan=False))


def facts(rows: Iterable[tuple[str, object]]) -> None:
    """Names and values, one pair to a line."""
    table(None, [(name, str(value)) for name, value in rows], "ll")


def _width(cell: str) -> int:
    if cell.isascii() and cell.isprintable():
        return len(cell)
    from rich.cells import cell_len  # it takes a while to load

    return cell_len(cell)


def table(head: Sequence[str] | None, rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has an l or an r for each column. No cell is ever cut or wrapped, so the output is safe to parse."""
    lines = [[printable(cell) for cell in row] for row in ([head, *rows] if head else rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        text = "  ".join(
            gap + cell if side == "r" else cell + gap for cell, gap, side in zip(line, gaps, align, strict=True)
        )
        print(emphasised(text.rstrip()) if head and not index else text.rstrip())


def emphasised(text: str) -> str:
    if not sys.stdout.isatty():
        return text
    from rich.console import Console

    with (console := Console(soft_wrap=True, markup=False, highlight=False, emoji=False)).capture() as styled:
        console.print(text, style="bold", end="")
    return styled.get()
