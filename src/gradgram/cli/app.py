"""The list of commands."""

from typing import Annotated

import typer

import gradgram
from gradgram.cli import count, lesson, mix, models, report, score, status, train

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")


def _version(asked: bool) -> None:
    if asked:
        print("gradgram", gradgram.__version__)
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["--help", "-h"]})
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """N-gram language models, learned by gradient descent or counted. Start with `gradgram lesson`."""
    status.watch()


for command in (
    lesson.lesson,
    train.train,
    count.count,
    score.score,
    models.predict,
    models.sample,
    mix.mix,
    models.convert,
    report.report,
    models.info,
):
    app.command()(command)
