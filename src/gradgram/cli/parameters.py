"""Turn the fields of the option dataclasses into command-line options, and name the arguments that commands share."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click

from gradgram.options.reading import Reading

Command = TypeVar("Command", bound=Callable[..., Any])

_DEFAULT = click.core.ParameterSource.DEFAULT
PATH = click.Path(path_type=Path, readable=False)  # the library says what is wrong with a file


def file_option(*names: str, help: str, metavar: str = "FILE", **more: Any) -> Callable[[Command], Command]:
    return click.option(*names, type=PATH, metavar=metavar, help=help, **more)


files_argument = click.argument("files", nargs=-1, required=True)
model_argument = click.argument("model", type=PATH)
output_option = file_option("--output", "-o", metavar="MODEL", help="Save the model as .gg, .arpa or .arpa.gz.")
valid_option = file_option("--valid", help="Held-out text. It is scored, and never trained on.")
report_option = file_option("--report", metavar="PAGE", help="Write an HTML page that replays the run.")
json_option = click.option("--json", is_flag=True, help="Print the result as JSON.")


def _option(
    field: dataclasses.Field[Any], overriding: bool, repeatable: bool, unset: bool
) -> Callable[[Command], Command]:
    kinds, description = get_args(field.type) or (field.type,), field.metadata["help"]
    kind: Any = next((kind for kind in (str, bool, int, float) if kind in kinds), str)  # Python also takes richer types
    if get_origin(field.type) is Literal:
        kind = click.Choice(kinds)
    more: dict[str, Any] = {"is_flag": True} if kind is bool else {"type": kind, "metavar": field.metadata["metavar"]}
    if field.default == ():
        more, description = more | {"multiple": True}, description + " It can be repeated."
    elif repeatable:
        more, description = more | {"multiple": True}, description + " Repeat it to compare runs."
    elif overriding:
        more |= {"default": None}
        description += " By default, as the model's." * (field.name != "encoding")
    elif not unset:
        more |= {"default": field.default, "show_default": True}
    return click.option("--" + field.name.replace("_", "-"), help=description, **more)


def takes(
    kind: type, *only: str, overriding: bool = False, repeatable: bool = False, unset: bool = False
) -> Callable[[Command], Command]:
    """Give a command an option for each field of `kind`, or `only` for some.

    An `overriding` option's default is the model's, an `unset` one has none, and a `repeatable` one is a tuple.
    """

    def decorate(command: Command) -> Command:
        for field in reversed(dataclasses.fields(kind)):
            if not only or field.name in only:
                command = _option(field, overriding, repeatable, unset)(command)
        return command

    return decorate


opens_model = takes(Reading, "tokens", "vocab_size", "unit", "lowercase", "field", "encoding", overriding=True)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed. The library knows the defaults, and some options mean more than their value."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if value is not None and source(name) != _DEFAULT}
