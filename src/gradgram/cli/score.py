"""`gradgram score`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.parameters import (
    files_argument,
    given,
    json_option,
    model_argument,
    opens_model,
    takes,
)
from gradgram.errors import GradgramError
from gradgram.options.declare import take
from gradgram.options.resources import Resources


def show_score(score: dict[str, Any]) -> None:
    """`score` is a `Score.as_dict()`."""
    rows = [
        ("tokens", f"{score['tokens']:,}"),
        ("unknown", f"{score['unknown']:,} ({score['unknown_rate'] or 0:.2%})"),
        ("loss", f"{show.number(score['loss'], 6)} nats per token"),
        ("perplexity", show.number(score["perplexity"])),
    ]
    if score["unknown"]:
        known = f"loss {show.number(score['known_loss'], 6)}, perplexity {show.number(score['known_perplexity'])}"
        rows.append(("without unknown", known))
    if score["bits_per_byte"] is not None:
        rows.append(("bits per byte", show.number(score["bits_per_byte"], 4)))
    show.facts(rows)


@click.command()
@model_argument
@files_argument
@click.option("--each", is_flag=True, help="Print a JSON line for each line or record, in order.")
@click.option("--output", "-o", metavar="OUT", help="Write --each to .jsonl, .json, .csv, .tsv, .parquet or a FOLDER/.")
@click.option("--explain", is_flag=True, help="Print a row for each token.")
@json_option
@opens_model
@takes(Resources)
def score(
    model: Path, files: tuple[str, ...], each: bool, output: str | None, explain: bool, json: bool, **options: Any
) -> None:
    """Measure a model's loss and perplexity on some text."""
    # Scoring's arrays are short-lived and half used. To clear huge pages for them adds a fifth to --explain.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    from gradgram.text.outputs import inputs_for

    resources = take(Resources, options)
    if output and not each:
        raise GradgramError("-o writes the rows of --each. Add --each, or redirect the output with >.")
    if each and explain:
        raise GradgramError("--each and --explain print different rows. Choose one.")
    if resources["scheduler"] and not each:
        raise GradgramError("Only `score --each` runs on a cluster. Add --each, or drop --scheduler.")
    loaded = gg.load(model, **given(resources | options | {"scheduler": None}))
    status.watch(bars=not sys.stdout.isatty() or not (each or explain))
    paths: Any = inputs_for(output or "-", files, loaded.table.tokenizer.options, options["field"] is not None)
    if each:
        loaded.write_scores(paths, output or "-", **resources)
    elif explain:
        from gradgram.cli.explain import print_explained

        print_explained(loaded, paths, json, Resources(**resources))
    else:
        result = loaded.score(paths, threads=resources["threads"], memory=resources["memory"])
        if not result.tokens:
            raise GradgramError(f"There is no text to score in {', '.join(files[:3])}. Give some that has words.")
        (show.as_json if json else show_score)(result.as_dict())
