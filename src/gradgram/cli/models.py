"""The commands that need only a model: `predict`, `sample`, `convert` and `info`."""

import sys
from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show
from gradgram.cli.parameters import (
    PATH,
    file_option,
    given,
    json_option,
    model_argument,
    opens_model,
    takes,
)
from gradgram.options.declare import take
from gradgram.options.resources import Resources
from gradgram.options.sampling import Sampling
from gradgram.options.saving import FULL_BITS, Saving


@click.command()
@model_argument
@click.argument("context", default="")
@click.option("--top", default=5, show_default=True, help="How many tokens to list; 0 lists them all.")
@json_option
@opens_model
def predict(model: Path, context: str, top: int, json: bool, **options: Any) -> None:
    """List the likeliest tokens after CONTEXT, the start of a line."""
    predictions = gg.load(model, **given(options)).predict(context, top)
    if json:
        show.as_json([prediction._asdict() for prediction in predictions])
    else:
        show.table(("probability", "token"), [(f"{p:#.4g}", show.token(token)) for token, p in predictions], "rl")


@click.command()
@model_argument
@click.option("-n", default=1, show_default=True, help="How many samples.")
@takes(Sampling)
@file_option("--unlike", multiple=True, help="Reject copies of this text's lines and long runs.")
@json_option
@opens_model
@takes(Resources, "threads")
def sample(model: Path, n: int, unlike: tuple[Path, ...], json: bool, **options: Any) -> None:
    """Generate new text."""
    sampling = given(take(Sampling, options) | take(Resources, options))
    texts = gg.load(model, **given(options)).sample_each(n, unlike=unlike or None, **sampling)
    if json:
        show.as_json(list(texts))
    else:
        sys.stdout.writelines(show.printable(text) + "\n" for text in texts)


@click.command()
@model_argument
@click.argument("output", type=PATH)
@takes(Saving)
@opens_model
@takes(Resources, "threads", "memory", "work_dir")
def convert(model: Path, output: Path, bits: int | None, **options: Any) -> None:
    """Convert a model to or from ARPA, or make it compact. OUTPUT ends in .gg, .arpa or .arpa.gz."""
    from gradgram.formats import files

    files.is_arpa(output, Saving(bits).bits)  # a bad name is refused before the work, not after it
    files.read(model, True, given(options), output, bits)


def show_info(model: "gg.Model") -> None:
    facts = model.info()
    text, about = facts["text"], facts["about"]
    rules = [f"{text['tokens']} tokens", f"unit {text['unit']}"]
    rules += [name.replace("_", " ") for name in ("lowercase", "closed_vocab") if text[name]]
    rows = [
        ("method", about.get("method", "unknown")),
        ("order", facts["order"]),
        ("text", ", ".join(rules)),
        ("vocabulary", f"{facts['vocabulary']:,}"),
        ("n-grams", " + ".join(f"{count:,}" for count in facts["ngrams"])),
        ("table", f"{facts['bytes'] / 1e6:,.2f} MB"),
    ]
    if facts["bits"] != FULL_BITS:
        each = facts["file_bytes"] / sum(facts["ngrams"])
        rows[-1] = ("table", f"compact, {facts['bits']} bits for each number")
        rows.append(("file", f"{facts['file_bytes'] / 1e6:,.2f} MB, {each:,.2f} bytes for each n-gram"))
    for name, value in about.items():
        if name != "method" and isinstance(value, int | float | str):
            spec = "" if isinstance(value, str) else "," if isinstance(value, int) else ",.10g"
            rows.append((name.replace("_", " "), format(value, spec)))
    show.facts(rows)


@click.command()
@model_argument
@click.option("--verify", is_flag=True, help="Check every byte of a large .gg file.")
@json_option
def info(model: Path, verify: bool, json: bool) -> None:
    """Describe a model: its order, its size, and how it reads text."""
    loaded = gg.load(model, verify=verify)
    show.as_json(loaded.info()) if json else show_info(loaded)
