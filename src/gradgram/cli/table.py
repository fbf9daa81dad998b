"""`gradgram table`."""

import re
from collections.abc import Sequence
from typing import Any

import click

from gradgram.cli import show
from gradgram.cli.parameters import files_argument, given, json_option, takes
from gradgram.options.declare import take
from gradgram.options.estimating import Counting
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources

_WORDS = 6  # by default; with the markers and the totals, so many fit in 80 columns
_LISTED = re.compile(r"(,|[^,]+)(?:,|$)")  # in a,,,b the comma in the middle is a word


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3g}".replace("e-0", "e-")


def _show(
    contexts: Sequence[Sequence[str]], words: list[str], rows: Sequence[Sequence[Any]], totals: list[int]
) -> None:
    names = (" ".join(map(show.token, context)) or "(nothing)" for context in contexts)
    lines = [(name, *map(_figure, row), f"{total:,}") for name, row, total in zip(names, rows, totals, strict=True)]
    show.table(("after", *map(show.token, words), "seen"), lines, "l" + "r" * (len(words) + 1))


@click.command()
@files_argument
@click.option("--words", metavar="i,want,to", help="The rows and columns. By default, the commonest words.")
@click.option("--probabilities", is_flag=True, help="Print each row's shares, or a model's if smoothing is given.")
@click.option("--order", default=2, show_default=True, help="Tokens in an n-gram: the context and the one predicted.")
@takes(Counting, "smoothing", "k", "prune", unset=True)
@json_option
@takes(Reading)
@takes(Resources, "threads", "memory", "work_dir")
def table(
    files: tuple[str, ...], words: str | None, probabilities: bool, order: int, json: bool, **options: Any
) -> None:
    """Print how often some words follow each other, or how likely they are to.

    A row is a context and a column is the next word. The last column says how often the context was seen in all.
    """
    from gradgram.estimate import tabulate
    from gradgram.runtime.workspace import Workspace
    from gradgram.text.corpus import as_corpus

    options = given(options)
    smoothing = take(Counting, options)
    if "k" in smoothing:
        smoothing.setdefault("smoothing", "add-k")
    counting = Counting(order, **smoothing)
    with Workspace(Resources(**take(Resources, options))) as work:
        corpus = as_corpus(files, options, work)
        listed = [corpus.tokenizer.clean(word.strip() or word) for word in _LISTED.findall(words or "")]
        found = tabulate.tabulate(corpus, listed or tabulate.commonest(corpus, _WORDS), order, work)
        shares = tabulate.shares(found) if probabilities else None
        if smoothing:
            shares = tabulate.smoothed_shares(found, corpus, counting, work)
    if json:
        show.as_json(found._asdict() | {"probabilities": shares})
    else:
        _show(found.contexts, found.words, shares or found.counts, found.totals)
