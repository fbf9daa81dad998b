"""Read a size such as 50M, for every option that takes one."""

import re


def bytes_in(size: str | int | None) -> int:
    """K, M, G and T are powers of 1024. What is not a size gives 0."""
    parts = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", str(size).strip().upper())
    return int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " ")) if parts else 0
