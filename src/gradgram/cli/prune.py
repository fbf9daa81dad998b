"""`gradgram prune`."""

from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.parameters import given, json_option, model_argument, opens_model, output_option, takes, valid_option
from gradgram.options.pruning import Budget
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.options.saving import Saving


def _file_size(path: Path | None) -> int | None:
    return path.stat().st_size if path and path.is_file() else None


def _row(name: str, facts: dict[str, Any]) -> list[str]:
    row = [name, f"{sum(facts['ngrams']):,}", f"{facts['file_bytes']:,}" if facts["file_bytes"] else "-"]
    if score := facts["valid"]:
        row += [show.number(score["loss"], 4), show.number(score["perplexity"]), f"{score['unknown']:,}"]
    return [*row, " + ".join(f"{count:,}" for count in facts["ngrams"])]


@click.command()
@model_argument
@output_option
@takes(Budget)
@takes(Saving)
@valid_option
@json_option
@takes(Reading, "vocab")
@opens_model
@takes(Resources, "threads", "memory", "work_dir")
def prune(model: Path, output: Path | None, json: bool, **options: Any) -> None:
    """Shrink a model to a number of n-grams, a file size or a threshold."""
    size_before = _file_size(model)  # the output may replace it
    info = gg.prune(model, output=output, **given(options)).info()
    before = {"valid": None, "file_bytes": size_before} | info["about"]["unpruned"]
    after = {"valid": info["about"].get("valid"), "file_bytes": _file_size(output), "ngrams": info["ngrams"]}
    if json:
        show.as_json(info | {"before": before, "after": after})
    else:
        head = ["", "n-grams", "file bytes", *(["loss", "perplexity", "unknown"] if after["valid"] else []), "by order"]
        show.table(head, [_row("before", before), _row("after", after)], "l" + "r" * (len(head) - 2) + "l")
    if not output and not after["valid"]:
        status.say("note: The model was not saved. Add -o MODEL.gg to keep it.")
