"""The commands that need only a model: `predict`, `sample`, `convert` and `info`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import gradgram as gg
from gradgram.cli import show
from gradgram.cli.parameters import JsonOption, ModelArgument, given, opens_model, takes
from gradgram.options import Resources, Sampling, take


@opens_model
def predict(
    model: ModelArgument,
    context: Annotated[str, typer.Argument(help="The text so far, from the start of a line.")] = "",
    top: Annotated[int, typer.Option(help="How many tokens to list; 0 lists them all.")] = 5,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """List the likeliest next tokens."""
    predictions = gg.load(model, **given(options)).predict(context, top)
    if json:
        show.as_json([prediction._asdict() for prediction in predictions])
    else:
        show.table(("probability", "token"), [(f"{p:#.4g}", show.token(token)) for token, p in predictions], "rl")


@takes(Resources, "threads", panel="Resources")
@opens_model
@takes(Sampling)
def sample(
    model: ModelArgument,
    n: Annotated[int, typer.Option("-n", help="How many samples.")] = 1,
    unlike: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Reject copies of this text's lines and long runs.")
    ] = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Generate new text."""
    sampling = take(Sampling, options) | take(Resources, options)
    texts = gg.load(model, **given(options)).sample_each(n, unlike=unlike or None, **sampling)
    if json:
        show.as_json(list(texts))
    else:
        sys.stdout.writelines(show.printable(text) + "\n" for text in texts)


@takes(Resources, "threads", "memory", "work_dir", panel="Resources")
@opens_model
def convert(
    model: ModelArgument,
    output: Annotated[Path, typer.Argument(help="The .gg, .arpa or .arpa.gz file to write.")],
    **options: Any,
) -> None:
    """Convert a model to or from ARPA."""
    from gradgram.formats.files import is_arpa

    is_arpa(output)  # a bad name is refused before the work, not after it
    resources = take(Resources, options)
    gg.load(model, verify=True, **resources, **given(options)).save(output, **resources)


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
    for name, value in about.items():
        if name != "method" and isinstance(value, int | float | str):
            spec = "" if isinstance(value, str) else "," if isinstance(value, int) else ",.10g"
            rows.append((name.replace("_", " "), format(value, spec)))
    show.facts(rows)


def info(
    model: ModelArgument,
    verify: Annotated[bool, typer.Option("--verify", help="Check every byte of a large .gg file.")] = False,
    json: JsonOption = False,
) -> None:
    """Describe a model: its order, its size, and how it reads text."""
    loaded = gg.load(model, verify=verify)
    show.as_json(loaded.info()) if json else show_info(loaded)
