"""Time every command and public method on a tiny text, a usual one and ten times that, with default options.

    python benchmarks/growth.py CORPORA

A command's time is the whole process. A method's is its second call, so it leaves out start-up and compiling.
"""

import argparse
import logging
import tempfile
from pathlib import Path

from jobs import cut, lines, timed
from race import Track, show_time

import gradgram as gg

SIZES = (1_000, 1_450_000, 14_500_000)  # tokens from the start of large.txt
COMMANDS = [
    "count TEXT -o %out.gg",
    "count TEXT -o %out.gg --unit sentence",
    "count TEXT -o %out.gg --tokens char --order 12",
    "count TEXT -o %out.gg --smoothing add-k",
    "count TEXT -o %out.gg --smoothing learned",
    "count TEXT -o %out.gg --bits 8",
    "table TEXT",
    "train TEXT",
    "train TEXT --plain",
    "train TEXT --report %page.html",
    "score MODEL TEXT",
    "score MODEL TEXT --each",
    "score MODEL TEXT --explain",
    "filter MODEL TEXT --keep 0.3 -o %kept.txt",
    "predict MODEL the",
    "sample MODEL",
    "sample MODEL --unlike TEXT",
    "mix MODEL MODEL -o %out.gg",
    "prune MODEL --threshold 1e-7 -o %out.gg",
    "convert MODEL %out.arpa",
    "convert %out.arpa %out.gg",
    "report MODEL -o %page.html",
    "info MODEL",
]


def methods(text, model, run):
    corpus, texts = gg.read(text), lines(text)
    contexts = corpus.ids[:512].reshape(64, 8)
    return {
        "read": lambda: gg.read(text),
        "Corpus.from_texts": lambda: gg.Corpus.from_texts(texts),
        "count": lambda: gg.count(corpus),
        "corpus.count": lambda: corpus.count("of the"),
        "train, plain": lambda: gg.train(corpus, plain=True),
        "run.logits": lambda: run.logits("the", step=10),
        "run.gradient": lambda: run.gradient("the", step=10),
        "model.score": lambda: model.score(text),
        "model.score_each": lambda: list(model.score_each(texts)),
        "model.explain_each": lambda: sum(1 for _ in model.explain_each(texts)),
        "model.predict": lambda: model.predict("of the"),
        "model.distribution": lambda: model.distribution("of the"),
        "model.logprobs, 64 contexts": lambda: model.logprobs(contexts),
        "model.sample, 1": lambda: model.sample(seed=0),
        "model.sample, 10,000": lambda: model.sample(10_000, seed=0),
        "model.save": lambda: model.save(text.with_name("out.gg")),
        "load": lambda: gg.load(text.with_name("out.gg")),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    corpora, rows = parser.parse_args().corpora, {}
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        track, text = Track(corpora, Path(scratch)), Path(scratch, "text.txt")
        for index, size in enumerate((SIZES[1] // 10, *SIZES)):  # the first round only compiles
            cut(corpora / "large.txt", 0, size, text)
            model, times = gg.count(text, output=Path(scratch, "model.gg")), {}
            for command in COMMANDS:
                filled = command.replace("TEXT", "%text.txt").replace("MODEL", "%model.gg")
                times[command.replace(" -o %out.gg", "").replace("%", "")] = track.run("gradgram " + filled)[0]
            times |= {
                name: timed(call, call) for name, call in methods(text, model, gg.train(text, plain=True)).items()
            }
            for name, seconds in times.items() if index else ():
                rows.setdefault(name, []).append(show_time(seconds))
    print("| Job | " + " | ".join(f"{size:,} tokens" for size in SIZES) + " |\n|---|---:|---:|---:|")
    for name, cells in rows.items():
        print(f"| `{name}` | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
