"""The manual's recipes for other programs, run against those programs.

pyctcdecode needs NumPy 1, so these tests have an environment of their own. `-m "not pipelines"` leaves them out.
"""

import subprocess
import sys

import pytest

import gradgram as gg
from gradgram.lesson import toy
from test_docs import ROOT, examples

pytestmark = pytest.mark.pipelines

DECODE = """
import numpy as np
from pyctcdecode import build_ctcdecoder

labels, rng = ["", " ", *"abcdefghijklmnopqrstuvwxyz"], np.random.default_rng(0)
decoder = build_ctcdecoder(labels, "lm.arpa")
for line in open("spoken.txt"):
    logits = 6 * np.eye(len(labels))[[at for letter in line.strip() for at in (labels.index(letter), 0)]]
    logits += rng.normal(0, 1.4, logits.shape)
    print(decoder.decode(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)), beam_width=30))
"""


def recipe(page):
    (found,) = (example for example in examples(ROOT / "docs" / page) if "test_pipelines" in (example.excuse or ""))
    return found


def printed(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_pyctcdecode_recipe(peer, tmp_path):
    peer("pyctcdecode")
    gg.count(gg.Corpus.from_texts(toy.sentences(), tokens="space"), output=tmp_path / "lm.arpa")
    found = recipe("decoders.md")
    assert printed(found.code, tmp_path) == found.output
    assert printed(found.code.replace(', "lm.arpa"', ""), tmp_path) == "the cut saw a fish\n"


def test_pyctcdecode_gives_the_real_modules_transcripts(peer, real, tmp_path):
    peer("pyctcdecode"), peer("kenlm")
    gg.count(real("ptb.train.txt"), tokens="space", output=tmp_path / "lm.arpa")
    lines = [line.split()[:12] for line in real("ptb.valid.txt").read_text().splitlines()]
    spoken = [" ".join(words) for words in lines if all(word.isalpha() and word.islower() for word in words)][:12]
    (tmp_path / "spoken.txt").write_text("\n".join(spoken))
    ours = printed(recipe("decoders.md").code.partition("\n")[0] + DECODE, tmp_path)
    assert ours == printed(DECODE, tmp_path) != printed(DECODE.replace(', "lm.arpa"', ""), tmp_path)


def test_counts_of_shakespeare_improve_distilgpt2(peer, real, tmp_path):
    peer("transformers")
    text = real("tinyshakespeare.txt").read_text()
    (tmp_path / "train.txt").write_text(text[: len(text) * 9 // 10])
    (tmp_path / "test.txt").write_text(text[len(text) * 9 // 10 :])
    losses = {
        name: float(loss) for name, loss in map(str.split, printed(recipe("neural.md").code, tmp_path).splitlines())
    }
    print(losses)
    assert losses["mixed"] < min(losses["neural"], losses["n-gram"]) - 0.2
