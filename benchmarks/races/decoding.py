"""What decoders and neural models ask of a model: `gradgram.kenlm`, pyctcdecode and `logprobs`."""

import sys

import numpy as np
from jobs import each, lines, sentences, timed

import gradgram as gg
from races.core import KENLM, Race, count

RECIPES = {"ptb3.arpa": count("@ptb.txt", 3, "OUT"), "gpt.gg": "job decoding.count_ids @large.txt OUT"}
GPT_SIZE = 50_257


def sentence(model, text):
    from gradgram import kenlm

    return each(kenlm.Model(model).score, sentences(text))


def decode(module, model, text):
    """A hundred sentences, each a noisy frame and a blank for every letter."""
    if module == "gradgram":
        from gradgram import kenlm

        sys.modules["kenlm"] = kenlm
    from pyctcdecode import build_ctcdecoder

    labels, rng, frames = ["", " ", *"abcdefghijklmnopqrstuvwxyz"], np.random.default_rng(0), []
    decoder = build_ctcdecoder(labels, model)
    for line in [line.strip() for line in lines(text) if set(line) <= set(labels)][:100]:
        logits = 7 * np.eye(len(labels))[[at for letter in line for at in (labels.index(letter), 0)]]
        logits += rng.normal(0, 1.4, logits.shape)
        frames.append(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))
    return each(decoder.decode, frames)


def commonest_ids(text):
    corpus = gg.read(text, tokens="space", unit="stream", max_vocab=GPT_SIZE - 1)
    return corpus.ids


def count_ids(text, out):
    gg.count(gg.Corpus.from_ids(commonest_ids(text), vocab_size=GPT_SIZE), 4, output=out)


def logprobs(model, text):
    model, ids = gg.load(model), commonest_ids(text)
    batches = [ids[start : start + 512 * 64].reshape(512, 64) for start in range(0, 10**7, 10**6)]
    return each(lambda batch: len(model.logprobs(batch)), batches)


def fill():
    return timed(lambda: [len(np.full((512, GPT_SIZE), -1, np.float32)) for _ in range(10)]) / 10


RACES = [
    Race(
        "decode: gradgram.kenlm, one 20-word sentence",
        "job decoding.sentence @part5.gg @rest.txt",
        {"kenlm": "job kenlm_sentence @part5.bin @rest.txt"},
        KENLM,
    ),
    Race(
        "decode: pyctcdecode, one sentence",
        "job decoding.decode gradgram @ptb3.arpa @ptb.test.txt",
        {"with kenlm": "job decoding.decode kenlm @ptb3.arpa @ptb.test.txt"},
        ("kenlm", "pyctcdecode"),
    ),
    Race(
        "decode: logprobs, 512 contexts over 50,257 ids",
        "job decoding.logprobs @gpt.gg @large.txt",
        {"filling such an array": "job decoding.fill"},
    ),
]
