"""Measure perplexity against size for gradgram, `lmplz --prune` and OpenGrm, and draw the README's chart.

    python benchmarks/pruning.py measure CORPORA [--corpus ptb] [--tool lmplz]
    python benchmarks/pruning.py draw

`measure` keeps its points in pruning.json, beside this file. CORPORA holds ptb.train.txt, ptb.test.txt, large.txt and
large.heldout.txt. `lmplz` cannot be asked for a size, so it goes first and the others are given the sizes that it
reaches. `draw` prints the tables of docs/pruning.md and saves docs/pruning.png; it needs vl-convert-python.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import gradgram as gg

POINTS = Path(__file__).with_suffix(".json")
PICTURE = Path(__file__).parent.parent / "docs" / "pruning.png"


class Corpus(NamedTuple):
    title: str
    train: str
    test: str
    order: int
    cutoffs: list[str]  # for lmplz


CORPORA = {
    "ptb": Corpus(
        "Penn Treebank, 5-grams",
        "ptb.train.txt",
        "ptb.test.txt",
        5,
        ["0", "0 0 0 1", "0 0 1", "0 1", "0 1 2", "0 2", "0 3", "0 5"],
    ),
    "large": Corpus("Large corpus, 3-grams", "large.txt", "large.heldout.txt", 3, ["0", "0 0 1", "0 1", "0 2", "0 6"]),
}


def run(command, scratch):
    subprocess.run(command, shell=True, check=True, cwd=scratch, capture_output=True)


def point(model, scratch):
    """Every tool's model is scored here, without the unknown words, which each treats in its own way."""
    model = model if isinstance(model, gg.Model) else gg.load(scratch / model)
    return [sum(model.info()["ngrams"]), round(model.score(scratch / "test.txt").known_perplexity, 2)]


def lmplz(corpus, _, scratch):
    for cutoffs in corpus.cutoffs:
        run(f"lmplz -o {corpus.order} -S 1G -T . --prune {cutoffs} --text train.txt --arpa m.arpa", scratch)
        yield point("m.arpa", scratch)


def opengrm(corpus, sizes, scratch):
    """Entropy pruning: the better, at each size, of a Katz and a modified Kneser-Ney model."""
    run(f"lmplz -o {corpus.order} -S 1G -T . --text train.txt --arpa m.arpa && ngramread --ARPA m.arpa kn.fst", scratch)
    run("ngramsymbols train.txt words && farcompilestrings --symbols=words --keep_symbols train.txt text.far", scratch)
    run(
        f"ngramcount --order={corpus.order} text.far counts.fst && ngrammake --method=katz counts.fst katz.fst", scratch
    )

    def shrunk(model, size):
        run(f"ngramshrink --method=relative_entropy --target_number_of_ngrams={size} {model} m.fst", scratch)
        run("ngramprint --ARPA m.fst m.arpa", scratch)
        return point("m.arpa", scratch)

    yield point("m.arpa", scratch)  # unpruned, Kneser-Ney is the better
    models = ["katz.fst", "kn.fst"]
    for size in sizes[1:]:
        found = [shrunk(model, size) for model in models]
        yield (best := min(found, key=lambda pair: pair[1]))
        if best is found[0]:  # Kneser-Ney only falls further behind
            del models[1:]


def ours(smoothing):
    def measure(corpus, sizes, scratch):
        model = gg.count(scratch / "train.txt", corpus.order, smoothing=smoothing, tokens="space")
        for size in sizes:
            yield point(gg.prune(model, ngrams=size), scratch)

    return measure


class Tool(NamedTuple):
    label: str
    colour: str
    measure: Callable


TOOLS = {
    "lmplz": Tool("KenLM: lmplz --prune", "#e69f00", lmplz),
    "opengrm": Tool("OpenGrm: ngramshrink", "#8c8c8c", opengrm),
    "kneser-ney": Tool("gradgram, from Kneser-Ney", "#56b4e9", ours("kneser-ney")),
    "learned": Tool("gradgram, from the learned model", "#0b5394", ours("learned")),
}


def saved():
    return json.loads(POINTS.read_text()) if POINTS.exists() else {name: {} for name in CORPORA}


def measure(folder, name, tool):
    corpus = CORPORA[name]
    with tempfile.TemporaryDirectory() as scratch:
        for source, copy in ((corpus.train, "train.txt"), (corpus.test, "test.txt")):
            text = (folder / source).read_bytes().replace(b"<unk>", b"<rare>")  # lmplz refuses a text with <unk>
            Path(scratch, copy).write_bytes(text)
        sizes = [size for size, _ in saved()[name].get("lmplz", [])]
        if not sizes and tool != "lmplz":
            raise SystemExit("Measure lmplz first: the others are given its sizes.")
        found = []
        for pair in TOOLS[tool].measure(corpus, sizes, Path(scratch)):
            print(name, tool, *pair, flush=True)
            found.append(pair)
            points = saved()  # after each one, since a peer can take minutes
            points[name][tool] = found
            POINTS.write_text(json.dumps(points) + "\n")


def panel(corpus, points):
    import altair as alt

    labels, colours, _ = zip(*TOOLS.values(), strict=True)
    rows = [{"tool": TOOLS[tool].label, "size": x, "perplexity": y} for tool in points for x, y in points[tool]]
    ticks = [digit * 10**power for power in range(4, 8) for digit in (1, 2, 5)]
    return (
        alt.Chart(alt.Data(values=rows), title=corpus.title, width=360, height=280)
        .mark_line(point=True)
        .encode(
            alt.X("size:Q", title="n-grams").scale(type="log", nice=False, padding=12).axis(values=ticks, format="~s"),
            alt.Y("perplexity:Q", title="Test perplexity (lower is better)").scale(zero=False, nice=False, padding=10),
            alt.Color("tool:N", title=None).scale(domain=labels, range=colours).legend(orient="bottom", labelLimit=0),
        )
    )


def draw():
    import altair as alt

    points = saved()
    for name, corpus in CORPORA.items():
        tools = [tool for tool in TOOLS if tool in points[name]]
        print(f"\n### {corpus.title}\n\n| N-grams | Cutoffs | {' | '.join(TOOLS[tool].label for tool in tools)} |")
        print("|---:|---|" + "---:|" * len(tools))
        for cutoffs, *found in zip_longest(corpus.cutoffs, *(points[name][tool] for tool in tools)):
            cells = (f"{pair[1]:.1f}" if pair else "not measured" for pair in found)
            print(f"| {found[0][0]:,} | {cutoffs} | {' | '.join(cells)} |")
    chart = alt.hconcat(*(panel(corpus, points[name]) for name, corpus in CORPORA.items()), spacing=30)
    chart.configure_axis(gridColor="#eeeeee").configure_legend(labelFontSize=12).save(PICTURE, scale_factor=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("measure", "draw"))
    parser.add_argument("corpora", type=Path, nargs="?", default=Path())
    parser.add_argument("--corpus", action="append", choices=CORPORA)
    parser.add_argument("--tool", action="append", choices=TOOLS)
    arguments = parser.parse_args()
    logging.getLogger("gradgram").setLevel(logging.ERROR)
    if arguments.action == "draw":
        draw()
        return
    for name in arguments.corpus or CORPORA:
        for tool in arguments.tool or TOOLS:
            measure(arguments.corpora, name, tool)


if __name__ == "__main__":
    main()
