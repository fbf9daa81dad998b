"""`gradgram lesson`."""

import sys
import textwrap
from pathlib import Path

import click

from gradgram.cli import show
from gradgram.cli.parameters import (
    file_option,
    json_option,
    report_option,
)
from gradgram.lesson.parts import Heading, Parts, Quote, TextTable

_WIDTH = 79


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _show(parts: Parts) -> None:
    for index, part in enumerate(parts):
        if index:
            print()
        if isinstance(part, Heading):
            print(show.emphasised(part.text) + "\n" + "-" * len(part.text))
        elif isinstance(part, TextTable):
            show.table(*part)
        elif isinstance(part, Quote):
            whole = part.exact or not sys.stdout.isatty()  # in a pipe, a sample stays on one line to be searched for
            for line in map(show.printable, part.lines):
                print("    " + line if whole else _wrapped(line, "    ", "    "))
        else:
            print(_wrapped(part, rest="  " * part.startswith("- ")))


@click.command()
@file_option("--corpus", help="Write the toy corpus to this file.")
@report_option
@json_option
def lesson(corpus: Path | None, report: Path | None, json: bool) -> None:
    """Watch a bigram model learn a toy language, with exercises."""
    from gradgram.lesson.figures import Lesson
    from gradgram.lesson.practice import practice
    from gradgram.lesson.story import story
    from gradgram.runtime.files import check_writable, writing

    for path in filter(None, (corpus, report)):  # what cannot be written is refused before the work, not after it
        check_writable(path)
    if report:
        from gradgram import report as pages

        pages.require(report)
    worked = Lesson()
    figures = worked.figures(str(corpus or "toy.txt"))
    if corpus:
        with writing(corpus) as file:
            file.writelines(f"{sentence}\n".encode() for sentence in worked.sentences)
    if report:
        pages.write_page(worked.run, report, title="A bigram model learns a toy language")
    if json:
        show.as_json(figures | {"report": report and str(report)})
        return
    _show(part for parts in (story(figures), practice(figures)) for part in parts)
    if report:
        print(show.printable(f"\nTo watch it learn, open this page in a browser: {report}"))
