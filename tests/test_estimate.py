"""Kneser-Ney and add-k give the probabilities of their definitions, and the figures that others have published."""

import math
import random
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
import judges
from judges import arrays, prose


def counted(text, order, **options):
    return gg.count(gg.Corpus.from_texts([text], tokens=options.pop("tokens", "word")), order, **options)


@pytest.mark.parametrize("unit", ["line", "sentence", "stream"])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-k"])
@given(
    seed=st.integers(0, 999),
    lines=st.sampled_from([5, 12, 80]),
    words=st.sampled_from([3, 12, 40]),
    thresholds=st.lists(st.sampled_from([0, 0, 0, 1, 2]), min_size=1, max_size=5).map(sorted),
    tokens=st.sampled_from(["word", "space", "char"]),
)
def test_every_row_is_the_judges(smoothing, unit, seed, lines, words, thresholds, tokens):
    text = prose(seed, lines, words)
    sequences = judges.sequences(text, tokens, unit)
    judge = (judges.AddK if smoothing == "add-k" else judges.KneserNey)(sequences, thresholds)
    given = text.replace("\n", "\n\n") if unit == "sentence" else text
    corpus, k = gg.Corpus.from_texts([given], tokens=tokens, unit=unit), {"k": 0.5} if smoothing == "add-k" else {}
    model = gg.count(corpus, len(thresholds), smoothing=smoothing, prune=thresholds, **k)
    assert model.vocabulary == judge.vocabulary
    other = prose(seed + 1, 4, words + 2)
    held_out = list(judges.windows(judges.sequences(other, tokens, unit), model.order))
    for *context, _ in [*judges.windows(sequences, model.order)][:40] + held_out:
        row = model.distribution(context)
        np.testing.assert_allclose(row, judge.distribution(context), rtol=1e-5)
        assert row.sum() == pytest.approx(1, abs=1e-5)
    explained = model.explain(other.replace("\n", "\n\n") if unit == "sentence" else other)
    for (*context, word), token in zip(held_out, explained, strict=True):
        expected = judge.distribution(context)[judge.vocabulary.index(word if word in judge.vocabulary else "<unk>")]
        assert (token.token, token.probability) == (word, pytest.approx(expected, rel=1e-5))


def test_pruning_keeps_a_token_that_opens_a_stream():
    text = "a z a z b b"  # a is predicted once, but "a z" is seen twice
    model = gg.count(gg.Corpus.from_texts([text], unit="stream"), 2, prune="1")
    judge = judges.KneserNey(judges.sequences(text, unit="stream"), [1, 1])
    for context in "abz":
        assert model.distribution(context) == pytest.approx(judge.distribution([context]))


def test_two_lines_take_the_fallback_discounts(write, cli, tmp_path):
    result = cli("count", write("red bus\nred car\n"), "--order", 2, "-o", tmp_path / "m.gg")
    assert result.code == 0 and result.err.count("discounts") == 1
    unigram = 0.5 / 5 + 0.5 / 5  # bus keeps half of its 1 in 5; half of all is shared among 5 tokens
    rows = cli("predict", tmp_path / "m.gg", "red", "--top", 0, "--json").json
    assert rows[0] == {"token": "bus", "probability": pytest.approx(0.5 / 2 + 0.5 * unigram)}  # 0.35
    assert dict(gg.load(tmp_path / "m.gg").predict("unseen", 0))["<unk>"] == pytest.approx(0.5 / 5)


def test_add_one():
    model = counted("a b\na b\na a b", 2, smoothing="add-k", k=1)
    assert dict(model.predict("a", 0))["b"] == pytest.approx((3 + 1) / (4 + 4))  # seen 3 of 4, add-one, V = 4


def test_only_the_orders_that_fail_fall_back(write, cli):
    result = cli("count", write(prose(0, 400, 30)), "--tokens", "char", "--order", 5, "--json")
    judge = judges.KneserNey(judges.sequences(prose(0, 400, 30), "char"), [0] * 5)
    failed = [order for order, found in enumerate(judge.discounts, 1) if found == [0, 0.5, 1, 1.5]]
    assert 0 < len(failed) < 5 and result.json["about"]["fallback_orders"] == failed
    assert result.err.count("discounts") == 1


@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-k"])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("the same line\n" * 50, {"order": 3}),
        (prose(0), {"order": 1}),
        (prose(0), {"order": 3, "min_count": 2}),
        (prose(0), {"order": 3, "prune": "1000"}),
        (string.ascii_lowercase, {"order": 20, "tokens": "char"}),
        (string.ascii_lowercase, {"order": 20, "tokens": "char", "unit": "stream"}),
        ("a b\nc\n", {"order": 32}),
        ("a", {"order": 1, "unit": "stream", "closed_vocab": True}),
    ],
    ids=["repeated", "unigram", "min-count", "all pruned", "alphabet", "alphabet stream", "too long", "one token"],
)
def test_odd_jobs_train_save_load_and_export(text, options, smoothing, write, tmp_path):
    model = gg.count(write(text), smoothing=smoothing, **options)
    assert math.isfinite(model.score(text).loss)
    for name in ("m.gg", "m.arpa"):
        model.save(tmp_path / name)
        loaded = gg.load(tmp_path / name)
        assert loaded.order == model.order and loaded.score(text) == pytest.approx(model.score(text))
        assert [loaded.distribution(context).sum() for context in ("", text[:9], "?")] == pytest.approx([1] * 3)


def test_the_order_of_the_lines_changes_nothing():
    lines = prose(3, 300, 50).splitlines()
    shuffled = random.Random(0).sample(lines, len(lines))
    assert arrays(counted("\n".join(lines), 4)) == arrays(counted("\n".join(shuffled), 4))


def test_a_closed_vocabulary_takes_in_the_held_out_text(write):
    model = gg.count(write("a b"), 2, closed_vocab=True, valid=write("a c", "valid.txt"))
    assert model.vocabulary == ["</s>", "a", "b", "c"]
    assert math.isfinite(model.score("a c").loss) and model.score("a d").loss == math.inf


def test_a_model_that_loses_to_the_unigram_says_so(real, write, cli):
    lines = real("tinyshakespeare.txt").read_text().splitlines(keepends=True)
    files = write("".join(lines[:36000])), "--valid", write("".join(lines[36000:]), "valid.txt"), "--tokens", "space"
    result = cli("count", *files, "--smoothing", "add-k", "--json")
    assert "loses to a unigram" in result.err and "kneser-ney" in result.err
    assert cli("count", *files, "--json").json["valid"]["loss"] < result.json["valid"]["loss"]


@pytest.mark.parametrize(("order", "perplexity"), [(2, 185.705), (3, 148.281), (5, 141.186)])
def test_penn_treebank_gives_kenlms_perplexity(order, perplexity, real):
    model = gg.count(real("ptb.train.txt"), order, tokens="space")
    assert model.score(real("ptb.test.txt")).perplexity == pytest.approx(perplexity, abs=0.001)


@pytest.mark.parametrize(("k", "loss"), [(0, 2.454014), (1, 2.454577)])
def test_names_give_makemores_loss(k, loss, real, cli):
    options = "--tokens", "char", "--closed-vocab", "--order", 2, "--smoothing", "add-k", "--k", k, "--json"
    result = cli("count", real("names.txt"), "--valid", real("names.txt"), *options).json
    assert (result["vocabulary"], result["valid"]["tokens"]) == (27, 228_146)
    assert result["valid"]["loss"] == pytest.approx(loss, abs=1e-6)
