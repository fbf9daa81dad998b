"""Print the tables of docs/learned.md: python benchmarks/quality.py FOLDER... [--only TABLE]

The folders hold ptb.{train,valid,test}.txt, large.txt, large.heldout.txt, tinyshakespeare.txt, de.txt, zh.txt and
names.txt.
"""

import argparse
import logging
import math
import random
import sys
import tempfile
import time
from pathlib import Path

import gradgram as gg

SMOOTHERS = ("kneser-ney", "learned")
CORPORA = {
    "Large": ("large.txt", "space"),
    "Shakespeare": ("tinyshakespeare.txt", "word"),
    "German": ("de.txt", "word"),
    "Chinese": ("zh.txt", "word"),
    "Names": ("names.txt", "char"),
}


def row(*cells):
    print("|", " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def head(*names):
    row(*names)
    row("---", *["---:"] * (len(names) - 1))


def change(before, after):
    return before, after, f"{after / before - 1:+.1%}"


def lines(path):
    return [line for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def split(texts):
    """Nine tenths of the lines, in their order, and a random tenth."""
    held = set(random.Random(0).sample(range(len(texts)), len(texts) // 10))
    return [text for at, text in enumerate(texts) if at not in held], [texts[at] for at in sorted(held)]


def treebank(find, scratch):
    import kenlm

    head("Order", "Prune", "Validation: Kneser-Ney", "Learned", "Test: Kneser-Ney", "Learned", "Change", "By `kenlm`")
    corpus, valid, test = gg.read(find("ptb.train.txt"), tokens="space"), find("ptb.valid.txt"), find("ptb.test.txt")
    for order, prune in ((2, "0"), (3, "0"), (5, "0"), (5, "0,0,1")):
        models = [gg.count(corpus, order, smoothing=name, prune=prune) for name in SMOOTHERS]
        models[1].save(scratch / "learned.arpa")
        judge = kenlm.Model(str(scratch / "learned.arpa"))
        judged = 10 ** (-sum(map(judge.score, lines(test))) / models[1].score(test).tokens)
        on_valid, on_test = ([model.score(text).perplexity for model in models] for text in (valid, test))
        row(order, prune, *on_valid, *change(*on_test), judged)


def last_tenth(texts):
    return texts[: len(texts) * 9 // 10], texts[len(texts) * 9 // 10 :]


def corpora(find, scratch, chosen=CORPORA, split=split, orders=(2, 3, 5)):
    head("Corpus", "Order", "All tokens: Kneser-Ney", "Learned", "Change", "Known: Kneser-Ney", "Learned", "Change")
    for name, (file, tokens) in chosen.items():
        texts = lines(find(file))
        texts, held = (texts, find("large.heldout.txt")) if name == "Large" else split(texts)
        corpus = gg.Corpus.from_texts(texts, tokens=tokens)
        for order in orders:
            plain = gg.count(corpus, order).score(held)
            model = gg.count(corpus, order, smoothing="learned")
            score, label = model.score(held), name + " (kept Kneser-Ney)" * (model.table.about["method"] != "learned")
            known = change(plain.known_perplexity, score.known_perplexity)
            row(label, order, *change(plain.perplexity, score.perplexity), *known)


def shifted(find, scratch):
    chosen = {name: corpus for name, corpus in CORPORA.items() if name != "Large"}
    corpora(find, scratch, chosen | {"Shakespeare's characters": ("tinyshakespeare.txt", "char")}, last_tenth, (3, 5))


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def domains(find, scratch):
    models, tune, valid = [], [], []
    for texts in (lines(find("tinyshakespeare.txt")), lines(find("large.txt"))[:10_000]):
        texts, held = split(texts)
        models.append(gg.count(gg.Corpus.from_texts(texts, lowercase=True)))
        tune += held[::2]
        valid += held[1::2]
    tune, valid = (gg.Corpus.from_texts(texts, lowercase=True) for texts in (tune, valid))
    about = gg.mix(models, tune=tune, valid=valid).info()["about"]
    losses = about["losses"]["valid"]
    head("Model", "Weight", "Perplexity", "Unknown tokens")
    for name, weight, own in zip(("Shakespeare", "Computing"), about["weights"], losses["models"], strict=True):
        row(name, weight, math.exp(own["loss"]), f"{own['unknown']:,}")
    for name, key in (("Exact mixture", "exact"), ("Merged table", "merged")):
        row(name, "", math.exp(losses[key]), f"{losses['unknown']:,}")


def scaling(find, scratch):
    head("N-grams in the mix", "Seconds", "Nanoseconds for each")
    texts = lines(find("large.txt"))
    for step in (64, 16, 4, 1):
        halves = (gg.Corpus.from_texts(texts[first :: 2 * step], tokens="space") for first in (0, 1))
        models = [gg.count(half, 5) for half in halves]
        taken = min(seconds(gg.mix, models, output=scratch / "mix.gg") for _ in range(2))
        ngrams = sum(gg.load(scratch / "mix.gg").info()["ngrams"])
        row(f"{ngrams:,}", taken, round(taken / ngrams * 1e9))


def main():
    tables = {table.__name__: table for table in (treebank, corpora, shifted, domains, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", action="append", choices=tables)
    arguments = parser.parse_args()
    logging.getLogger("gradgram").setLevel(logging.ERROR)

    def find(name):
        paths = [folder / name for folder in arguments.folders if (folder / name).exists()]
        return paths[0] if paths else sys.exit(f"{name} is in none of the folders. Name the one that holds it.")

    for name in arguments.only or tables:
        print(f"\n{name}\n")
        with tempfile.TemporaryDirectory() as scratch:
            tables[name](find, Path(scratch))


if __name__ == "__main__":
    main()
