"""`gradgram filter`."""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.parameters import file_option, files_argument, given, json_option, model_argument, opens_model, takes
from gradgram.options.declare import take
from gradgram.options.filtering import Filtering
from gradgram.options.resources import Resources


def _show(result: "gg.Filtered", compared: bool) -> None:
    rows = [("documents", f"{result.documents:,}"), ("kept", f"{result.kept:,} ({result.kept / result.documents:.1%})")]
    if result.cut is not None and compared:
        rows.append(("cut", f"perplexity ratio {result.cut:.6g}, loss difference {math.log(result.cut or 1e-300):.4f}"))
    elif result.cut is not None:
        rows.append(("cut", f"perplexity {result.cut:.6g}"))
    rows.append(("empty", f"{result.empty:,}"))
    rows.append(("suspect", f"{result.suspect:,} (unknown or repeated text), of which {result.suspect_kept:,} kept"))
    show.facts(rows)


@click.command("filter")
@model_argument
@files_argument
@click.option(
    "--output", "-o", default="-", metavar="OUT", help="A file, or a new FOLDER/; by default, standard output."
)
@takes(Filtering)
@file_option("--against", metavar="MODEL", help="Rank by MODEL's loss less this model's (Moore-Lewis).")
@json_option
@opens_model
@takes(Resources)
def filter_documents(
    model: Path, files: tuple[str, ...], output: str, against: Path | None, json: bool, **options: Any
) -> None:
    """Keep the lines or records that a model finds likeliest, unchanged and in order."""
    filtering, resources = take(Filtering, options), take(Resources, options)
    Filtering(**filtering)  # bad options are refused before a model is loaded
    records = {name: options.pop(name) for name in ("field", "encoding")}
    opening = given(resources | options | {"scheduler": None})
    first, second = gg.load(model, **opening), against and gg.load(against, **opening)
    status.watch(bars=output != "-" or not sys.stdout.isatty())
    result = gg.filter(first, files, output, against=second, **filtering, **records, **resources)
    with redirect_stdout(sys.stderr if output == "-" else sys.stdout):
        show.as_json(result.as_dict()) if json else _show(result, against is not None)
