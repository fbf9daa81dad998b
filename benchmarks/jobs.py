"""Jobs that time themselves inside one process, and jobs that make the races' files. Each prints its seconds."""

import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import gradgram as gg


def timed(function, warm_up=None):
    if warm_up:
        warm_up()
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def each(function, items):
    """The seconds for one item, after a first call that may load or compile."""
    return timed(lambda: [function(item) for item in items], lambda: function(items[-1])) / len(items)


def lines(path):
    return Path(path).read_text(encoding="utf-8").split("\n")[:-1]


def save(path, texts):
    with Path(path).open("w", encoding="utf-8") as file:
        file.writelines(text + "\n" for text in texts)


def kenlm_model(path):
    import kenlm

    return kenlm.Model(path)


# Files


def cut(text, low, high, out):
    """The lines that start between two counts of tokens."""
    kept, tokens = [], 0
    for line in lines(text):
        kept += [line] * (int(low) <= tokens < int(high))
        tokens += len(line.split())
    save(out, kept)


def regroup(text, size, kind, out):
    """Records or lines of `size` lines each; for 0, lines of two words."""
    items, size = (lines(text), int(size)) if int(size) else (" ".join(lines(text)).split(), 2)
    groups = (items[low : low + size] for low in range(0, len(items), size))
    if kind == "jsonl":
        return save(out, (json.dumps({"id": index, "text": "\n".join(group)}) for index, group in enumerate(groups)))
    return save(out, map(" ".join, groups))


def rename_unknown(text, out):
    save(out, (line.replace("<unk>", "UNK") for line in lines(text)))


def tokenise(text, tokens, out):
    corpus = gg.read(text, tokens=tokens)
    names = ["\n" if token == "</s>" else "".join(token.split()) or "_" for token in corpus.vocabulary] + [""]
    Path(out).write_text(
        " ".join(names[token] for chunk in corpus.chunks for token in chunk.tolist()).rstrip(" "), "utf-8"
    )


def generate(text, times, out):
    """Samples of a smoothed 3-gram model. They are new text, so the number of distinct n-grams keeps growing."""
    corpus = gg.read(text, tokens="space")
    save(out, gg.count(corpus).sample_each(corpus.sequences * int(times), seed=0))


# Loading and scoring


def load(model):
    return timed(lambda: gg.load(model))


def kenlm_load(model):
    return timed(lambda: kenlm_model(model))


def reopen(model):
    return each(gg.load, [model] * 20)


def score_each(model, text, threads):
    model, texts = gg.load(model), lines(text)
    return timed(
        lambda: sum(score.surprise for score in model.score_each(texts, threads=int(threads) or None)),
        lambda: list(model.score_each(["a"])),
    )


def kenlm_score(model, text):
    model, texts = kenlm_model(model), lines(text)
    return timed(lambda: sum(map(model.score, texts)))


def kenlm_records(model, records, out):
    model = kenlm_model(model)

    def scored(line):
        record = json.loads(line)
        texts = record["text"].split("\n")
        tokens = sum(len(text.split()) + 1 for text in texts)
        return json.dumps(record | {"tokens": tokens, "perplexity": 10 ** (-sum(map(model.score, texts)) / tokens)})

    return timed(lambda: save(out, map(scored, lines(records))))


def sentences(text):
    return [" ".join(words[:20]) for line in lines(text) if len(words := line.split()) >= 20][:50_000]


def sentence(model, text):
    return each(gg.load(model).score, sentences(text))


def kenlm_sentence(model, text):
    return each(kenlm_model(model).score, sentences(text))


def score_tokens(model, text):
    model = gg.load(model)
    return each(model.score, [lines(text)]) / model.score(Path(text)).tokens


def nltk_tokens(train, text):
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline
    from nltk.util import trigrams

    model = KneserNeyInterpolated(3)
    model.fit(*padded_everygram_pipeline(3, [line.split() for line in lines(train)]))
    ngrams = list(islice(trigrams(Path(text).read_text().split()), 100))
    return each(lambda ngram: model.score(ngram[-1], ngram[:-1]), ngrams)


def contexts(text, count):
    """Pairs of words from all through a text, so that common contexts are as common as in use."""
    rng = random.Random(0)
    chosen = rng.sample([words for line in lines(text)[::5] if len(words := line.split()) > 1], count)
    return [words[(at := rng.randrange(len(words) - 1)) : at + 2] for words in chosen]


def next_token(model, text, method):
    function = getattr(gg.load(model), method)
    return each(lambda context: len(function(context)), contexts(text, 2000))


def kenlm_distribution(model, ours, text):
    import kenlm

    model, vocabulary = kenlm_model(model), list(gg.load(ours).vocabulary)

    def distribution(context):
        state, spare = kenlm.State(), kenlm.State()
        model.BeginSentenceWrite(state)
        for word in context:
            model.BaseScore(state, word, spare)
            state, spare = spare, state
        return len([model.BaseScore(state, word, spare) for word in vocabulary])

    return each(distribution, contexts(text, 30))


# Sampling


def per_token(draw):
    texts = []
    return timed(lambda: texts.extend(draw())) / sum(text.count(" ") + 2 for text in texts)


def sample_tokens(model):
    model = gg.load(model)
    model.sample(seed=0)
    return per_token(lambda: model.sample(200_000, seed=1))


def markovify_chain(text):
    import markovify

    return markovify.NewlineText(Path(text).read_text("utf-8"), state_size=2, retain_original=False, well_formed=False)


def markovify_tokens(text):
    chain = markovify_chain(text).compile(inplace=True)
    return per_token(lambda: [chain.make_sentence(test_output=False) for _ in range(50_000)])


def first_sentence(text):
    return timed(lambda: gg.count(text, 3, tokens="space").sample())


def markovify_first_sentence(text):
    return timed(lambda: markovify_chain(text).compile(inplace=True).make_sentence(test_output=False))


# Training


def toy_run():
    from gradgram.lesson import toy

    corpus = gg.Corpus.from_texts(toy.sentences(), tokens="space", unit="stream", closed_vocab=True)
    return gg.train(corpus, optimizer="gd", lr=10, steps=3000, init_scale=0.1)


def pairs(corpus):
    import numpy as np

    ids = np.concatenate(corpus.chunks)
    ids = ids[np.append(True, ids[1:] != corpus.vocabulary.start)]
    ids[0] = min(ids[0], corpus.vocabulary.stop)  # one marker both ends a line and starts the next
    return ids[:-1], ids[1:]


def lesson_steps():
    run = toy_run()
    return each(lambda _: run.again(), range(5))


def per_pair_steps():
    """A tenth of the steps, times ten: each costs the same."""
    import numpy as np

    from gradgram.lesson import reference

    run = toy_run()
    table = np.random.default_rng(0).standard_normal([len(run.vocabulary)] * 2) * 0.1
    return 10 * timed(lambda: reference.descend(table, *pairs(run.experiment.training), steps=300, lr=10))


def step(text, tokens):
    run = gg.train(text, tokens=tokens, steps=1000)
    return timed(run.again) / 1000


def torch_step(text, tokens):
    import numpy as np
    import torch

    corpus = gg.train(text, tokens=tokens, steps=0).experiment.training
    size, (x, y) = len(corpus.vocabulary), pairs(corpus)
    frequencies = torch.tensor(np.bincount(x * np.int64(size) + y, minlength=size**2) / len(x), dtype=torch.float32)
    logits = torch.zeros(size, size, requires_grad=True)
    optimizer = torch.optim.Adam([logits], lr=0.1, fused=True)

    def update(_):
        optimizer.zero_grad()
        (-frequencies.dot(logits.log_softmax(dim=1).ravel())).backward()
        optimizer.step()

    return each(update, range(1000 if size < 1000 else 3))


def uncompiled(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-m", "gradgram", *arguments], os.environ | {"NUMBA_CACHE_DIR": cache}
        return timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))


if __name__ == "__main__":
    module, _, name = sys.argv[1].rpartition(".")
    job = getattr(importlib.import_module(f"races.{module}"), name) if module else globals()[name]
    print(job(*sys.argv[2:]) or 0)
