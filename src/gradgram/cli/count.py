"""`gradgram count`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.models import show_info
from gradgram.cli.parameters import FilesArgument, JsonOption, OutputOption, ValidOption, reads_text, takes
from gradgram.cli.score import show_score
from gradgram.options import Counting, Resources


@takes(Resources, panel="Resources")
@reads_text
@takes(Counting)
def count(
    files: FilesArgument,
    output: OutputOption = None,
    valid: ValidOption = None,
    tune: Annotated[Path | None, typer.Option(metavar="FILE", help="Text to fit learned smoothing on.")] = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Build a model by counting n-grams and smoothing the counts."""
    model = gg.count(files, valid=valid, tune=tune, output=output, **options)
    score = model.score(valid) if valid else None
    if json:
        show.as_json(model.info() | {"valid": score and score.as_dict()})
    else:
        show_info(model)
        if score:
            print("\nOn the held-out text:")
            show_score(score)
    if not output and not valid:
        status.say("note: The model was not saved. Add -o MODEL.gg to keep it.")
