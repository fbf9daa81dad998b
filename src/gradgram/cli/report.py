"""`gradgram report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gradgram as gg
from gradgram.cli import status
from gradgram.cli.parameters import ModelArgument, ValidOption, given, opens_model


def write(subject: "gg.Run | gg.Model", page: Path, **options: Any) -> None:
    gg.write_page(subject, page, **options)
    status.say(f"Wrote {page}. Open it in a browser.")


@opens_model
def report(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")],
    valid: ValidOption = None,
    **options: Any,
) -> None:
    """Look inside any model, on one page that works offline."""
    from gradgram.report import require

    require(output)
    write(gg.load(model, **given(options)), output, title=f"Inside {model.name}", valid=valid)
