"""Print the tables of docs/mixing.md: python benchmarks/mixing.py CORPORA

CORPORA holds ptb.{train,valid,test}.txt, tinyshakespeare.txt and large.txt.
"""

import argparse
import logging
import math
from pathlib import Path

from quality import head, lines, row, split

import gradgram as gg


def orders(folder):
    corpus = gg.read(folder / "ptb.train.txt", tokens="space")
    head("Smoothing", "Weights of orders 1, 2 and 3", "Exact mixture", "Merged table")
    for name, options in (
        ("None", {"smoothing": "add-k", "k": 0}),
        ("Add-0.01", {"smoothing": "add-k"}),
        ("Witten-Bell", {"smoothing": "witten-bell"}),
    ):
        models = [gg.count(corpus, order, **options) for order in (1, 2, 3)]
        about = gg.mix(models, tune=folder / "ptb.valid.txt", valid=folder / "ptb.test.txt").info()["about"]
        weights = ", ".join(f"{weight:.2f}" for weight in about["weights"])
        row(name, weights, *(math.exp(about["losses"]["valid"][key]) for key in ("exact", "merged")))


def domains(folder):
    models, tune, valid = [], [], []
    for texts in (lines(folder / "tinyshakespeare.txt"), lines(folder / "large.txt")[:10_000]):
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    folder = parser.parse_args().corpora
    logging.getLogger("gradgram").setLevel(logging.ERROR)
    for table in (orders, domains):
        table(folder)
        print()
