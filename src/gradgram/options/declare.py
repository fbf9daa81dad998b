"""Declare an option's default, help and range, for both Python and the command line."""

import dataclasses
from typing import Any, get_args

from gradgram.errors import GradgramError


def option(default: Any, description: str, metavar: str | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"help": description, "metavar": metavar})


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise GradgramError(f"`{name}` cannot be {value!r}. Give {expected}.")


def require_choice(name: str, value: str, choices: Any) -> None:
    require(value in get_args(choices), name, value, "one of " + ", ".join(get_args(choices)))


def take(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    """Remove from `options`, and return, those that the dataclass `kind` declares."""
    return {field.name: options.pop(field.name) for field in dataclasses.fields(kind) if field.name in options}
