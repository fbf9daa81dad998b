"""Spell tokens and figures for people to read, in a terminal or on a page."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text with its control characters, except tabs and line breaks, spelled out."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def token(text: str) -> str:
    """One token, visible even if it is white space."""
    return printable(text).replace(" ", "␣").replace("\n", "\\n").replace("\t", "\\t")


def number(value: float | None, decimals: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:,.{decimals}f}" if abs(value) < 1e9 else f"{value:.3g}"
