"""Notes and progress, on standard error."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from gradgram.cli.show import printable
from gradgram.runtime import progress

_QUIET_SECONDS = 0.5  # a stage that is shorter shows nothing
_LOG_SECONDS = 5.0  # between lines, where standard error is not a terminal
_KEYWORD = re.compile(r"`(\w+)(?:=True|='?([^`']*)'?)?`")

flags: dict[str, str] = {}  # how the command line spells each keyword


def _as_flag(keyword: re.Match[str]) -> str:
    return " ".join(filter(None, (flags[keyword[1]], keyword[2]))) if keyword[1] in flags else keyword[0]


def say(message: str) -> None:
    print(printable(_KEYWORD.sub(_as_flag, message)), file=sys.stderr, flush=True)


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("note: " + record.getMessage())


def _logged(items: Iterable[Any], stage: str, total: int | None) -> Iterator[Any]:
    started = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last > _LOG_SECONDS:
            say(f"{stage}: {done:,}{f' of {total:,}' if total else ''} after {now - started:.0f} s")
            last = now


def _drawn(items: Iterable[Any], stage: str, total: int | None) -> Iterator[Any]:
    started, done, items = time.monotonic(), 0, iter(items)
    for item in items:
        yield item
        done += 1
        if time.monotonic() - started > _QUIET_SECONDS:
            break
    else:
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(stage, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)


def _say_compiling() -> None:
    say("Compiling, which only a first run has to do ...")


def watch(bars: bool = True) -> None:
    """Show each long stage from here on, and say so if Numba has to compile."""
    progress.displays[:] = [_drawn if bars and sys.stderr.isatty() else _logged]
    if _say_compiling not in progress.on_compile:
        progress.on_compile.append(_say_compiling)
