"""`gradgram report`."""

from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import status
from gradgram.cli.parameters import (
    file_option,
    given,
    model_argument,
    opens_model,
    valid_option,
)


def write(subject: "gg.Run | gg.Model", page: Path, **options: Any) -> None:
    gg.write_page(subject, page, **options)
    status.say(f"Wrote {page}. Open it in a browser.")


@click.command()
@model_argument
@file_option("--output", "-o", metavar="PAGE", required=True, help="The HTML file to write.")
@valid_option
@opens_model
def report(model: Path, output: Path, valid: Path | None, **options: Any) -> None:
    """Look inside any model, on one page that works offline."""
    from gradgram.report import require

    require(output)
    write(gg.load(model, **given(options)), output, title=f"Inside {model.name}", valid=valid)
