"""`gradgram lesson`."""

import re
import textwrap
from pathlib import Path

import click

from gradgram.cli import show
from gradgram.cli.parameters import file_option, json_option, report_option
from gradgram.lesson.parts import Commands, Heading, Parts, Quote, TextTable

_WIDTH = 79


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _continued(command: str) -> str:
    """A command on as many lines as it needs. It is broken only before an option, and never inside quotes."""
    first, *options = re.findall(r"(?:'[^']*'|\"[^\"]*\"|(?! --).)+", command)
    lines = ["    " + first]
    for option in options:
        if len(f"{lines[-1]} {option} \\") <= _WIDTH:
            lines[-1] += " " + option
        else:
            lines.append("        " + option)
    return " \\\n".join(lines)


def _show(parts: Parts) -> None:
    for index, part in enumerate(parts):
        if index:
            print()
        if isinstance(part, Heading):
            print(show.emphasised(part.text) + "\n" + "-" * len(part.text))
        elif isinstance(part, TextTable):
            show.table(*part)
        elif isinstance(part, Quote):
            print(*(_wrapped(line, "    ", "    ") for line in part.lines), sep="\n")
        elif isinstance(part, Commands):
            print(*(_continued(show.printable(line)) for line in part.lines), sep="\n")
        else:
            print(_wrapped(part, rest="  " * part.startswith("- ")))


@click.command()
@file_option("--corpus", help="Write the toy corpus to this file.")
@report_option
@json_option
def lesson(corpus: Path | None, report: Path | None, json: bool) -> None:
    """Watch a bigram model learn a toy language, with exercises."""
    from gradgram.lesson import toy
    from gradgram.lesson.figures import Lesson
    from gradgram.lesson.practice import practice
    from gradgram.lesson.story import story
    from gradgram.runtime.files import check_writable, writing
    from gradgram.text.inputs import protect_other_text

    for path in filter(None, (corpus, report)):  # what cannot be written is refused before the work, not after it
        check_writable(path)
    text = "".join(f"{sentence}\n" for sentence in toy.sentences()).encode() if corpus else b""
    if corpus:
        protect_other_text(corpus, text)
    if report:
        from gradgram import report as pages

        pages.require(report)
    worked = Lesson()
    figures = worked.figures(str(corpus or "toy.txt"))
    if corpus:
        with writing(corpus) as file:
            file.write(text)
    if report:
        pages.write_page(worked.run, report, title="A bigram model learns a toy language")
    if json:
        show.as_json(figures | {"report": report and str(report)})
        return
    _show(part for parts in (story(figures), practice(figures)) for part in parts)
    if report:
        advice, name = "To watch it learn, open this page in a browser:", show.printable(str(report))
        print("\n" + advice, name, sep=" " if len(advice) + len(name) < _WIDTH else "\n")
