"""Start the command line, and end it well: one line for bad input, and nothing for Ctrl-C or a closed pipe."""

import gc
import io
import logging
import os
import re
import signal
import sys
from itertools import takewhile
from pathlib import Path

import click

from gradgram.cli import status
from gradgram.cli.app import app
from gradgram.cli.compile import help_out
from gradgram.errors import GradgramError
from gradgram.runtime import progress

_NUMBER = re.compile(r"[\d.]+,?")


def _refuse_spaced_list(arguments: list[str]) -> None:
    """`lmplz` takes `--prune 0 0 1`, whose later numbers would be taken here for the names of files."""
    for flag in {"--prune", "--weights"}.intersection(arguments):
        numbers = list(takewhile(_NUMBER.fullmatch, arguments[arguments.index(flag) + 1 :]))
        if len(numbers) > 1 and not Path(numbers[1]).exists():
            raise click.UsageError(
                f"Separate the numbers with commas: {flag} {','.join(n.rstrip(',') for n in numbers)}"
            )


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        _refuse_spaced_list(arguments)
        code = app.main(arguments or ["--help"], "gradgram", standalone_mode=False)
        sys.stdout.flush()
        return int(code or 0)
    except (KeyboardInterrupt, click.Abort):
        return 130
    except BrokenPipeError:
        return 1
    except GradgramError as error:
        message, code = str(error), 1
    except MemoryError:
        message, code = "Out of memory. Lower --memory or --order, or use --min-count.", 1
    except OSError as error:
        message, code = f"{error.filename or 'Input or output'} failed: {error.strerror or error}.", 1
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "gradgram"
        message, code = f"{error.format_message().rstrip('.')}. See `{command} --help`.", 2
    status.say("error: " + " ".join(message.split("\n")))
    return int(code)


def _interrupt(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a closing terminal sends it twice, and the second would stop the clean-up
    raise KeyboardInterrupt


def main() -> None:
    # Start-up is most of a small job. Numba would import SciPy's linear algebra, if it is there, and never use it.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000, 50, 100)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # a polite kill, or closing the terminal, cleans up as Ctrl-C does
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), _interrupt)
    logging.getLogger("gradgram").addHandler(status.Notes())
    progress.on_compile.append(lambda: help_out(sys.argv[1:]))
    code = run(sys.argv[1:])
    if code:
        try:
            sys.stdout.flush()
        except OSError:  # Python would try again on its way out, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # spares a last collection of all Numba's objects
    sys.exit(code)
