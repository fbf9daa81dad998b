"""Counting token ids against counting the same tokens as text, and word tokens against space tokens."""

from pathlib import Path

import numpy as np

import gradgram as gg
from races.core import Race, count

SIZE = 50_257
IDS = f"--tokens ids --vocab-size {SIZE}"

RECIPES = {
    "large.bin": "job tokens.as_ids @large.txt 1 OUT",
    "hundred-million.bin": "job tokens.as_ids @large.txt 7 OUT",
    "large.limited.txt": "job tokens.as_text @large.txt OUT",
}


def limited(text):
    return gg.read(text, tokens="space", unit="stream", max_vocab=SIZE - 1)


def as_ids(text, copies, out):
    """Each copy numbers the words anew, so that no two share their n-grams."""
    ids = limited(text).ids
    with Path(out).open("wb") as file:
        for copy in range(int(copies)):
            np.random.default_rng(copy).permutation(SIZE).astype(np.uint16)[ids].tofile(file)


def as_text(text, out):
    corpus = limited(text)
    Path(out).write_text(" ".join(map(corpus.vocabulary.tokens.__getitem__, corpus.ids.tolist())), encoding="utf-8")


RACES = [
    Race(
        "ids: large, order 4",
        count("@large.bin", 4, options=IDS),
        {"the same as text": count("@large.limited.txt", 4, options="--tokens space --unit stream")},
    ),
    Race(
        "ids: 100M, order 4, 1G",
        count("@hundred-million.bin", 4, options=f"{IDS} --memory 1G --work-dir %."),
        {},
        once=True,
    ),
    Race("words: large, order 3", count("@large.txt", 3, options=""), {"space tokens": count("@large.txt", 3)}),
]
