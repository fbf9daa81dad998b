"""`gradgram count`."""

from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.models import show_info
from gradgram.cli.parameters import (
    file_option,
    files_argument,
    given,
    json_option,
    output_option,
    takes,
    valid_option,
)
from gradgram.cli.score import show_score
from gradgram.options.estimating import Counting
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.options.saving import Saving


@click.command()
@files_argument
@output_option
@takes(Saving)
@takes(Counting)
@valid_option
@file_option("--tune", help="Text to fit learned smoothing on.")
@json_option
@takes(Reading)
@takes(Resources)
def count(files: tuple[str, ...], output: Path | None, valid: Path | None, json: bool, **options: Any) -> None:
    """Build a model by counting n-grams and smoothing the counts."""
    model = gg.count(files, valid=valid, output=output, **given(options))
    score = model.table.about.get("valid")
    if json:
        show.as_json(model.info() | {"valid": score})
    else:
        show_info(model)
        if score:
            print("\nOn the held-out text:")
            show_score(score)
    if not output and not valid:
        status.say("note: The model was not saved. Add -o MODEL.gg to keep it.")
