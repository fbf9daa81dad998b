"""Print the tables of docs/learned.md: python benchmarks/quality.py FOLDER... [--only TABLE]

The folders hold ptb.{train,valid,test}.txt, large.txt, large.heldout.txt, tinyshakespeare.txt, de.txt, zh.txt,
names.txt and gpt2.json, which is GPT-2's tokenizer.json.
"""

import argparse
import logging
import random
import sys
import tempfile
from pathlib import Path

import gradgram as gg

SMOOTHERS = ("kneser-ney", "learned")
CORPORA = {
    "Large": ("large.txt", "space"),
    "Shakespeare": ("tinyshakespeare.txt", "word"),
    "German": ("de.txt", "word"),
    "Chinese": ("zh.txt", "word"),
    "Names": ("names.txt", "char"),
    "Shakespeare's characters": ("tinyshakespeare.txt", "char"),
    "Shakespeare in GPT-2's tokens": ("tinyshakespeare.txt", "gpt2.json"),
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

    scores = "Validation: Kneser-Ney", "Learned", "Test: Kneser-Ney", "Learned", "Change", "By `kenlm`"
    head("Order", "Prune", "N-grams: Kneser-Ney", "Learned", *scores)
    corpus, valid, test = gg.read(find("ptb.train.txt"), tokens="space"), find("ptb.valid.txt"), find("ptb.test.txt")
    for order, prune in ((5, "0"), (5, "0,0,1"), (3, "0"), (2, "0")):
        models = [gg.count(corpus, order, smoothing=name, prune=prune) for name in SMOOTHERS]
        models[1].save(scratch / "learned.arpa")
        judge = kenlm.Model(str(scratch / "learned.arpa"))
        judged = 10 ** (-sum(map(judge.score, lines(test))) / models[1].score(test).tokens)
        on_valid, on_test = ([model.score(text).perplexity for model in models] for text in (valid, test))
        row(order, prune, *(f"{sum(model.table.ngrams):,}" for model in models), *on_valid, *change(*on_test), judged)


def last_tenth(texts):
    return texts[: len(texts) * 9 // 10], texts[len(texts) * 9 // 10 :]


def compare(find, names, split, orders=(3,)):
    scores = "Known: Kneser-Ney", "Learned", "Change", "All tokens: Kneser-Ney", "Learned", "Change"
    head("Corpus", "Order", *scores, "Parts kept")
    for name in names:
        file, tokens = CORPORA[name]
        texts, held = split(lines(find(file)))
        corpus = gg.Corpus.from_texts(texts, tokens=find(tokens) if tokens.endswith(".json") else tokens)
        for order in orders:
            models = [gg.count(corpus, order, smoothing=smoothing) for smoothing in SMOOTHERS]
            plain, learned = (model.score(held) for model in models)
            known = change(plain.known_perplexity, learned.known_perplexity)
            parts = ", ".join(models[1].table.about.get("gains", ["none"]))
            row(name, order, *known, *change(plain.perplexity, learned.perplexity), parts)


def large(find, scratch):
    compare(find, ["Large"], lambda texts: (texts, find("large.heldout.txt")), (3, 5))


def corpora(find, scratch):
    compare(find, list(CORPORA)[1:], split)


def shifted(find, scratch):
    compare(find, list(CORPORA)[1:], last_tenth)


def characters(find, scratch):
    compare(find, ["Names", "Shakespeare's characters"], last_tenth, (5,))


def main():
    tables = {table.__name__: table for table in (treebank, large, corpora, shifted, characters)}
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
