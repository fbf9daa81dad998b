"""Turn the fields of the option dataclasses into command-line options, and name the arguments that commands share."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import typer

from gradgram.options import Reading

Command = TypeVar("Command", bound=Callable[..., None])

FilesArgument = Annotated[
    list[str], typer.Argument(help="Text, JSONL or Parquet files, folders or globs; - is standard input.")
]
ModelArgument = Annotated[Path, typer.Argument(help="A .gg or ARPA file.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model as .gg, .arpa or .arpa.gz.")
]
ValidOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Held-out text. It is only ever scored.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _parameter(field: dataclasses.Field[Any], panel: str | None, overriding: bool) -> inspect.Parameter:
    kind: Any = field.type
    if kind is Any or str in get_args(kind):
        kind = str | None  # Python also takes a richer type for this
    name, metavar = "--" + field.name.replace("_", "-"), field.metadata["metavar"]
    declared = typer.Option(name, help=field.metadata["help"], metavar=metavar, rich_help_panel=panel)
    annotation = Annotated[kind | None, declared]
    default = None if overriding else field.default
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def takes(kind: type, *only: str, panel: str | None = None, overriding: bool = False) -> Callable[[Command], Command]:
    """Give a command an option for each field of `kind`, or `only` for some. They arrive in its `**options`.

    An `overriding` option has no default, and arrives as None unless it is given.
    """

    def decorate(command: Command) -> Command:
        own = [part for part in inspect.signature(command).parameters.values() if part.kind != part.VAR_KEYWORD]
        fields = [field for field in dataclasses.fields(kind) if not only or field.name in only]
        parameters = own + [_parameter(field, panel, overriding) for field in fields]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {part.name: part.annotation for part in parameters}
        return command

    return decorate


reads_text = takes(Reading, panel="Text")
opens_model = takes(
    Reading,
    "tokens",
    "unit",
    "lowercase",
    "field",
    "encoding",
    panel="Text (by default, as the model's)",
    overriding=True,
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
