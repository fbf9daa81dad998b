"""Start the command line, and end it well: one line for bad input, and nothing for Ctrl-C or a closed pipe."""

import gc
import io
import logging
import os
import signal
import sys

import click

from gradgram.cli import status
from gradgram.cli.app import app
from gradgram.errors import GradgramError


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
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


def main() -> None:
    # Start-up is most of a small job. Numba would import SciPy's linear algebra, if it is there, and never use it.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000, 50, 100)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a polite kill cleans up as Ctrl-C does
    logging.getLogger("gradgram").addHandler(status.Notes())
    code = run(sys.argv[1:])
    if code:
        try:
            sys.stdout.flush()
        except OSError:  # Python would try again on its way out, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # spares a last collection of all Numba's objects
    sys.exit(code)
