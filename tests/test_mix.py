"""A mix lists the exact mixture's probabilities, sums to 1, and finds the weights that its text was drawn with."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import gradgram as gg
import judges
from gradgram.table import walk
from gradgram.tree import shards
from judges import arrays, prose
from test_subwords import byte_pairs

ENGLISH, OTHER = prose(1, 300, 30), prose(2, 300, 40).replace("a", "q").replace("c", "r")


def counted(text, order=3, unit="line", closed_vocab=False, **options):
    corpus = gg.Corpus.from_texts([text], tokens="space", unit=unit, closed_vocab=closed_vocab)
    return gg.count(corpus, order, **options)


def exact(models, weights, context):
    """The mixture, from the definition: a model gives 0 to a token that it lacks."""
    rows = [dict(model.predict(context, 0)) for model in models]
    return {
        token: sum(w * row.get(token, 0) for w, row in zip(weights, rows, strict=True)) for token in set().union(*rows)
    }


PART = st.fixed_dictionaries(
    {
        "text": st.builds(prose, st.integers(0, 99), st.sampled_from([6, 40]), st.sampled_from([3, 8, 25])),
        "order": st.integers(1, 4),
        "smoothing": st.sampled_from(["kneser-ney", "add-k"]),
        "prune": st.sampled_from(["0", "1"]),
        "closed_vocab": st.booleans(),
    }
)


@pytest.mark.parametrize("unit", ["line", "stream"])
@given(parts=st.lists(st.tuples(PART, st.integers(1, 9)), min_size=2, max_size=3))
def test_listed_ngrams_are_exact_and_every_context_sums_to_one(unit, parts):
    models = [counted(unit=unit, **options) for options, _ in parts]
    weights = np.array([weight for _, weight in parts])
    mixed = gg.mix(models, weights=weights)
    assert list(mixed.vocabulary) == sorted(set().union(*(model.vocabulary for model in models)))
    assert mixed.order == max(model.order for model in models)
    text = "".join(options["text"][:100] + "\n" for options, _ in parts) + prose(100, 3, 30)
    for *context, _ in judges.windows(judges.sequences(text, unit=unit), mixed.order):
        assert mixed.distribution(context).sum() == pytest.approx(1, abs=1e-5)
    for model in models:
        names = [*model.vocabulary, "<s>"]
        for ids, _ in walk.ngrams(model.table, mixed.order) if model.order == mixed.order else ():
            for *context, word in ([names[index] for index in row] for row in ids[:10]):
                expected = exact(models, weights / weights.sum(), context)[word]
                assert dict(mixed.predict(context, 0))[word] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("weights", [(1, 0), (0.3, 0.7)])
def test_a_model_alone_or_with_itself_is_unchanged(weights):
    model = counted(ENGLISH)
    mixed = gg.mix([model, model if weights[1] else counted(prose(3, 300, 30), 4)], weights=weights)
    assert mixed.score(prose(4, 50, 35)).loss == pytest.approx(model.score(prose(4, 50, 35)).loss, rel=1e-5)


def test_unsmoothed_models_follow_the_textbooks_formula():
    text = "I am Sam\nSam I am\nI do not like green eggs and ham"
    models = [counted(text, order, smoothing="add-k", k=0) for order in (1, 2, 3)]
    assert dict(gg.mix(models[:2]).predict("am", 0))["I"] == pytest.approx(0.5 * 3 / 17 + 0.5 * 0 / 2)
    mixed = gg.mix(models, weights=[0.2, 0.3, 0.5])
    for *context, _ in judges.windows(judges.sequences(text), 3):
        context = [token for token in context if token != "<s>"]
        assert dict(mixed.predict(context, 0)) == pytest.approx(exact(models, [0.2, 0.3, 0.5], context), abs=1e-6)


def test_penn_treebanks_unsmoothed_orders_lose_nothing_in_the_merge(real):
    corpus = gg.read(real("ptb.train.txt"), tokens="space")
    models = [gg.count(corpus, order, smoothing="add-k", k=0) for order in (1, 2, 3)]
    losses = gg.mix(models, tune=real("ptb.valid.txt"), valid=real("ptb.test.txt")).info()["about"]["losses"]["valid"]
    assert math.exp(losses["exact"]) == pytest.approx(178.5, abs=0.1) and losses["merged"] <= losses["exact"]


def moved(model, words):
    """A model in another vocabulary, by both of the calls that can move it."""
    return gg.mix([model, model], vocab=words), gg.prune(model, ngrams=10**6, vocab=words)


@pytest.mark.parametrize("unit", ["line", "stream"])
@given(options=PART, seed=st.integers(0, 99))
def test_the_words_that_a_vocab_lacks_become_unknown(unit, options, seed):
    model = counted(unit=unit, **options)
    words = [word for word in model.vocabulary if "<" not in word]
    kept = random.Random(seed).sample(words, len(words) // 2)
    assume(kept)
    for other in moved(model, kept):
        assert set(other.vocabulary) == {*kept, "<unk>", *["</s>"] * (unit == "line")}
        for line in options["text"].splitlines()[:8]:
            context = [word for word in line.split() if word in kept][:3]
            expected = dict.fromkeys(other.vocabulary, 0.0)
            for word, probability in model.predict(context, 0):
                expected[word if word in expected else "<unk>"] += probability
            assert dict(other.predict(context, 0)) == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_unseen_words_are_listed_and_stay_rare(write):
    model = counted(ENGLISH)
    new = [f"new{number}" for number in range(500)]
    for other in moved(model, write("".join(f"{word} N UW\n" for word in [*model.vocabulary, *new]), "lexicon.txt")):
        assert set(other.vocabulary) == {*model.vocabulary, *new}
        after = dict(other.predict("new7", 0))  # only the unigrams say what follows it
        assert min(after.values()) > 0 and sum(after.values()) == pytest.approx(1)
        assert sum(after[word] for word in new) == pytest.approx(0.05 / 1.05)
        assert other.score(ENGLISH).loss == pytest.approx(model.score(ENGLISH).loss, abs=0.02)


def test_ids_are_kept():
    rng = np.random.default_rng(0)
    ids = [rng.integers(low, low + 20, 2000) for low in (0, 5)]
    models = [gg.count(gg.Corpus.from_ids(part, vocab_size=120)) for part in ids]
    mixed = gg.mix(models)
    for model in (mixed, gg.prune(mixed, ngrams=500)):
        assert list(model.vocabulary) == list(map(str, range(120)))
        assert set(np.argsort(model.logprobs([[7, 8]])[0])[-25:]) == set(range(25))
    with pytest.raises(gg.GradgramError, match="Ids are used as they are"):
        gg.prune(mixed, ngrams=500, vocab=["1"])


def test_a_tokenizers_ids_are_kept(write, peer):
    peer("tokenizers")
    definition = byte_pairs(ENGLISH, 30)
    path, own = write(json.dumps(definition), "tokenizer.json"), definition["model"]["vocab"]
    mixed = gg.mix([gg.count(gg.Corpus.from_texts([text], tokens=path)) for text in (ENGLISH, OTHER)])
    for model in (mixed, gg.prune(mixed, ngrams=400)):
        assert {token: model.vocabulary.index(token) for token in own} == own


def test_an_old_model_keeps_its_text_rules_unless_a_newer_one_joins_it(caplog):
    old = gg.load(Path(__file__).with_name("formats") / "1" / "kneser-ney.gg")
    new, text = gg.count(gg.Corpus.from_texts([ENGLISH])), ["a@b.org"]
    assert old.score(text).tokens > new.score(text).tokens
    for model in (gg.mix([old, old]), gg.prune(old, ngrams=100), *moved(old, ["a"])):
        assert model.score(text).tokens == old.score(text).tokens
    assert gg.mix([old, new]).score(text).tokens == new.score(text).tokens and "older gradgram" in caplog.text


@pytest.mark.parametrize("option", ["--valid", "--vocab"])
@pytest.mark.parametrize("command", [["mix", "a.gg", "a.gg"], ["prune", "a.gg", "--ngrams", 100]])
def test_an_input_text_is_never_replaced(command, option, cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counted(ENGLISH).save("a.gg")
    text = write("a\nb\n", "words.txt")
    Path("words.lm").hardlink_to(text)
    assert (
        "words.lm" in cli(*command, option, text, "-o", "words.lm").error and Path("words.lm").read_text() == "a\nb\n"
    )


def test_the_fitted_weights_are_those_that_drew_the_text():
    models = [counted(text, 1, unit="stream", closed_vocab=True, smoothing="add-k", k=0) for text in ("a a a b", "b c")]
    text = "a " * 6 + "b " * 3 + "c"  # 0.8 * (3/4, 1/4, 0) + 0.2 * (0, 1/2, 1/2)
    mixed = gg.mix(models, tune=gg.Corpus.from_texts([text], tokens="space", unit="stream"))
    assert mixed.info()["about"]["weights"] == pytest.approx([0.8, 0.2], abs=1e-3)
    assert mixed.distribution() == pytest.approx([0.6, 0.3, 0.1], abs=1e-3)


def test_a_fitted_mix_of_two_domains_beats_each_part(write, cli, tmp_path):
    def both(seed):
        return prose(seed, 60, 30) + prose(seed + 1, 20, 40).replace("a", "q").replace("c", "r")

    models, paths = [counted(ENGLISH), counted(OTHER, 2)], [tmp_path / "a.gg", tmp_path / "b.arpa"]
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    arguments = "mix", *paths, "--tune", write(both(5), "tune.txt"), "--valid", write(both(7)), "-o", tmp_path / "m.gg"
    result = cli(*arguments, "--json").json
    valid, weights = result["valid"], result["weights"]
    alone = [model.score(both(7)).loss for model in models]
    assert [own["loss"] for own in valid["models"]] == pytest.approx(alone, rel=1e-5)
    assert valid["merged"] == pytest.approx(gg.load(tmp_path / "m.gg").score(both(7)).loss)
    assert max(valid["merged"], valid["exact"]) < min(alone) and weights[0] > weights[1]
    rows = [(exact(models, weights, context), word) for *context, word in judges.windows(judges.sequences(both(7)), 3)]
    assert valid["exact"] == pytest.approx(np.mean([-math.log(row.get(word, row["<unk>"])) for row, word in rows]))
    lines = cli(*arguments).out.splitlines()
    assert f"{valid['exact']:.4f}" in lines[-2] and f"{valid['merged']:.4f}" in lines[-1]


def test_kenlm_reads_a_mix_with_a_file_that_lacks_prefixes_and_does_not_sum_to_one(peer, write, tmp_path):
    foreign = (
        "\\data\\\nngram 1=4\nngram 2=1\nngram 3=1\n\n\\1-grams:\n-99 <s> -0.2\n-0.5 </s>\n-0.5 a -0.1\n-0.9 new\n\n"
        "\\2-grams:\n-0.3 <s> a\n\n\\3-grams:\n-0.2 new a new\n\n\\end\\\n"
    )
    mixed = gg.mix([counted(ENGLISH, 2), write(foreign, "foreign.arpa")], output=tmp_path / "m.arpa")
    judge = peer("kenlm").Model(str(tmp_path / "m.arpa"))
    for line in ["new a new", "a new b zzz", *prose(9, 5, 30).splitlines()]:
        assert -judge.score(line) * math.log(10) == pytest.approx(mixed.score(line).surprise, rel=1e-5)
        assert mixed.distribution(line.split()[:2]).sum() == pytest.approx(1, abs=1e-5)


def test_the_mix_does_not_depend_on_the_shards(monkeypatch):
    models = [counted(ENGLISH, 4), counted(OTHER)]
    words = models[0].vocabulary[::2]
    whole, narrow = gg.mix(models, threads=1), gg.mix(models, vocab=words, threads=1)
    monkeypatch.setattr(shards, "SHARD_WINDOWS", 256)
    assert arrays(gg.mix(models, threads=2)) == arrays(whole)
    assert arrays(gg.mix(models, vocab=words, threads=2)) == arrays(narrow)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.gg"], "two models"),
        (["a.gg", "missing.gg"], "missing.gg"),
        (["a.gg", "stream.gg"], "different rules"),
        (["a.gg", "a.gg", "--weights", "1"], "one for each model"),
        (["a.gg", "a.gg", "--weights", "1,-1"], "from 0 up"),
        (["a.gg", "a.gg", "--weights", "0,0"], "--weights"),
        (["a.gg", "a.gg", "--weights", "nan,1"], "--weights"),
        (["a.gg", "a.gg", "--weights", "much,little"], "--weights"),
        (["a.gg", "a.gg", "--weights", "1,1", "--tune", "text.txt"], "Drop one"),
        (["a.gg", "a.gg", "--valid", "missing.txt"], "missing.txt"),
        (["stream.gg", "stream.gg", "--tune", "text.txt"], "No model can predict"),
    ],
)
def test_refusals(arguments, cause, cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("zzz zzz zzz zzz")
    counted(ENGLISH).save("a.gg")
    counted(ENGLISH, unit="stream", closed_vocab=True).save("stream.gg")
    assert cause in cli("mix", *arguments, "-o", "m.gg").error
    assert not (tmp_path / "m.gg").exists()
