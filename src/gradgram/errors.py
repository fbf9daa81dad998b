"""The errors that a user can cure. Each message is one line: the cause, then the cure.

A message or a note names an option as Python does, in backticks: `min_count`, or `tokens='char'`. The command line
prints those as --min-count and --tokens char.
"""

import importlib
from types import ModuleType


class GradgramError(ValueError):
    """Bad input, a bad option, or a job past a stated limit."""


class CallError(GradgramError, TypeError):
    """A call from Python with an unknown keyword, or with a value of the wrong type."""


class DamagedModelError(GradgramError):
    """A model whose arrays contradict each other. Kernels raise it, so its message is fixed."""

    def __str__(self) -> str:
        return "The model file is damaged. Copy or build it again."


def extra(module: str, name: str) -> ModuleType:
    """Import a module that comes with the extra `name`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GradgramError(
            f'This needs the {name} extra ({error}). In the gradgram folder, run: pip install ".[{name}]"'
        ) from None
