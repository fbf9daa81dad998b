"""Hold the calls of a public function to its signature, so that a mistake is reported where it was made."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import wraps
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from gradgram.errors import CallError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_WORDS = {int: "a whole number", float: "a number", bool: "True or False", str: "a string", NoneType: "None"}
_named: ContextVar[dict[str, Any]] = ContextVar("the arguments of the checked call under way")


def _classes(annotation: Any) -> tuple[type, ...]:
    """The classes that an annotation allows. What a container holds is checked by whatever reads it."""
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return tuple(kind for member in get_args(annotation) for kind in _classes(member))
    if hasattr(origin, "__value__"):  # a `type` statement's alias, as NumPy's NDArray is from 2.5 on
        return _classes(origin.__value__)
    if origin is Literal:
        return tuple(map(type, get_args(annotation)))
    return (origin,) if isinstance(origin, type) and origin not in (Any, inspect.Parameter.empty) else (object,)


def wrong_type(call: str, name: str, value: object, expected: str) -> CallError:
    shown = " ".join(repr(value)[:60].split())
    return CallError(f"{call}(): `{name}` cannot be {shown}. Give {expected}.")


def given(kind: type) -> dict[str, Any]:
    """Inside a checked function: the options of the dataclass `kind` that its caller named, even at their defaults."""
    named = _named.get()
    return {field.name: named[field.name] for field in dataclasses.fields(kind) if field.name in named}


def checked(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Refuse an unknown keyword or a value of the wrong type. NumPy's numbers arrive as Python's.

    It takes about a microsecond, so a method that takes only a few checks by itself, and raises `wrong_type`.
    """
    call = function.__qualname__
    allowed = {name: _classes(part.annotation) for name, part in inspect.signature(function).parameters.items()}

    def accepted(name: str, value: Any) -> Any:
        if name not in allowed:
            import difflib

            hint = [f"Did you mean {near}?" for near in difflib.get_close_matches(name, allowed, 1)]
            raise CallError(f"{call}() has no keyword {name}. {[*hint, f'See help({call}).'][0]}")
        kinds = allowed[name]
        if name == "vocab" and isinstance(value, Iterator):  # options are read more than once
            value = list(value)
        if type(value) in kinds:
            return value
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        if isinstance(value, bool) and bool not in kinds and object not in kinds:
            kinds = ()  # True is an int to Python, but no number to a reader
        if isinstance(value, kinds) or (type(value) is int and float in kinds):
            return value
        expected = dict.fromkeys(_WORDS.get(kind, f"a {kind.__name__}") for kind in allowed[name])
        raise wrong_type(call, name, value, " or ".join(expected).replace("a I", "an I"))

    @wraps(function)
    def checking(*arguments: Any, **keywords: Any) -> Result:
        values = [*map(accepted, allowed, arguments), *arguments[len(allowed) :]]
        keywords = {name: accepted(name, value) for name, value in keywords.items()}
        outer = _named.set(dict(zip(allowed, values, strict=False)) | keywords)
        try:
            return function(*values, **keywords)
        finally:
            _named.reset(outer)

    return checking
