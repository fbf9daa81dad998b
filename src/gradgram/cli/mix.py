"""`gradgram mix`."""

import math
from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.models import show_info
from gradgram.cli.parameters import (
    PATH,
    file_option,
    given,
    json_option,
    opens_model,
    output_option,
    takes,
    valid_option,
)
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources


def _flattered(found: dict[str, Any]) -> bool:
    return any(own["unknown"] > found["unknown"] and own["loss"] < found["merged"] for own in found["models"])


def _show_losses(names: tuple[Path, ...], weights: list[float], losses: dict[str, dict[str, Any]]) -> None:
    head, labels = ["model", "weight"], [*map(str, names), "exact mixture", "merged table"]
    columns = [labels, [*(f"{weight:.4f}" for weight in weights), "", ""]]
    for text, found in losses.items():
        scores = [*found["models"], *(found | {"loss": found[name]} for name in ("exact", "merged"))]
        head += [f"{text} loss", "perplexity", "unknown"]
        columns.append([show.number(score["loss"], 4) for score in scores])
        columns.append([show.number(score["loss"] and math.exp(score["loss"])) for score in scores])
        columns.append([f"{score['unknown']:,}" for score in scores])
    rows = list(zip(*columns, strict=True))
    show.table(head, rows if losses else rows[:-2], "l" + "r" * (len(head) - 1))


@click.command()
@click.argument("models", nargs=-1, required=True, type=PATH)
@output_option
@click.option("--weights", metavar="0.7,0.3", help="One for each model. By default they are equal.")
@file_option("--tune", help="Text to fit the weights on.")
@valid_option
@json_option
@takes(Reading, "vocab")
@opens_model
@takes(Resources, "threads", "memory", "work_dir")
def mix(models: tuple[Path, ...], output: Path | None, json: bool, **options: Any) -> None:
    """Interpolate models into one, with given or fitted weights."""
    model = gg.mix(models, output=output, **given(options))
    shares, losses = model.table.about["weights"], model.table.about.get("losses", {})
    if json:
        show.as_json(model.info() | {"weights": shares, "tune": losses.get("tune"), "valid": losses.get("valid")})
    else:
        show_info(model)
        print()
        _show_losses(models, shares, losses)
    if any(map(_flattered, losses.values())):
        status.say("note: A model that knows fewer tokens may owe its lower loss to <unk>, which is easy to guess.")
    if not losses:
        status.say("note: Merging is an approximation. Add --valid FILE to see its loss beside the exact mixture's.")
        if not output:
            status.say("note: The model was not saved. Add -o MODEL.gg to keep it.")
