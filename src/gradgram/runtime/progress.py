"""Notes and progress. The library reports them here, and the command line decides how they look."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

note = logging.getLogger("gradgram").warning
displays: list[Callable[[Iterable[Any], str, int | None], Iterable[Any]]] = []
on_compile: list[Callable[[], None]] = []  # each is called once, when Numba next has to compile


def track(items: Iterable[Item], stage: str | None, total: int | None = None) -> Iterator[Item]:
    """Pass `items` through, as the steps of a named stage."""
    return iter(displays[-1](items, stage, total) if displays and stage else items)
