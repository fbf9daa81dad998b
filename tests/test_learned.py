"""Learned smoothing has a true gradient, sums to 1, beats Kneser-Ney where it can, and gives way where it cannot."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
import judges
from gradgram.counts.counts import Counts
from gradgram.estimate.learned import classes, fit, held_out, learning, minibatches, sharing
from gradgram.estimate.learned.features import FEATURES, FeatureExtractor
from gradgram.estimate.learned.learning import Fitted
from gradgram.estimate.learned.network import HIDDEN, Network
from gradgram.estimate.learned.smoothing import Learned
from gradgram.runtime.workspace import Workspace
from gradgram.tree import shards
from judges import arrays, prose

# Its words are drawn independently, so the best model trusts contexts far less than Kneser-Ney does.
TEXT, HELD_OUT = prose(0, 4000, 200), prose(1, 500, 200)


def grammar(seed, lines=4000):
    """Words of six classes, named by their first letter. Only a word's class bears on what comes next."""
    rng, weights, text = random.Random(seed), [1 / rank for rank in range(1, 101)], ""
    for _ in range(lines):
        kind = rng.randrange(6)
        for rank in rng.choices(range(100), weights, k=rng.randint(3, 12)):
            kind = (kind + rng.choice([1, 1, 1, 3])) % 6
            text += f"{'abcdef'[kind]}{rank:02} "
        text += "\n"
    return text


GRAMMAR = grammar(0)


def read(text, **options):
    return gg.Corpus.from_texts([text], tokens="space", **options)


def random_networks(order, seed=0, kind=np.float32):
    rng = np.random.default_rng(seed)
    shapes = {(HIDDEN, FEATURES): 0.2, (2, HIDDEN): 0.1}
    return [
        Network(*(rng.normal(0, scale, shape).astype(kind) for shape, scale in shapes.items())) for _ in range(order)
    ]


def classes_of(corpus, rounds=2):
    with Workspace() as work:
        return classes.refitted(classes.Classes.random(corpus), corpus, rounds, work)


def smoothed(corpus, networks, thresholds=None, shared=None):
    thresholds = thresholds or [0] * len(networks)
    with Workspace() as work:
        counts = Counts(corpus, len(networks), work)
        draft = Learned(counts, Fitted(networks, shared, {})).smooth(counts, thresholds)
        return gg.Model(draft.finished(work))


def gathered(corpus, text, order, shared=None):
    with Workspace() as work:
        counts, examples = Counts(corpus, order, work), held_out.tuning(corpus.beside(read(text), work)[1], order)
        return minibatches.gather(counts, FeatureExtractor.of(counts, shared), examples)


def test_the_gradient_is_that_of_finite_differences():
    corpus, networks = read(prose(0, 200, 60)), random_networks(3, kind=np.float64)
    (minibatch,) = gathered(corpus, prose(1, 100, 70), 3, classes_of(corpus))

    def loss():
        return -np.log(
            fit.predict(networks, minibatch, len(corpus.vocabulary))[0][minibatch.roles == held_out.FIT]
        ).sum()

    rng, step = np.random.default_rng(1), 1e-7
    for network, slopes in zip(networks, fit.gradient(networks, minibatch, len(corpus.vocabulary)), strict=True):
        for weights, slope in zip(network, slopes, strict=True):
            direction = rng.normal(size=weights.shape)
            weights += step * direction
            above = loss()
            weights -= 2 * step * direction
            assert (slope * direction).sum() == pytest.approx((above - loss()) / (2 * step), rel=1e-4)


@pytest.mark.parametrize(("sampled", "tolerance"), [(1000, 1e-5), (minibatches._SAMPLED, 1e-2)])
def test_the_fit_sees_the_loss_of_the_finished_model(sampled, tolerance, monkeypatch):
    monkeypatch.setattr(minibatches, "_SAMPLED", sampled)
    corpus, networks = read(TEXT), random_networks(4)
    seen = fit.losses(networks, gathered(corpus, HELD_OUT, 4), len(corpus.vocabulary))
    assert seen.mean() == pytest.approx(smoothed(corpus, networks).score(HELD_OUT).loss, abs=tolerance)


def test_the_check_sees_what_the_listed_classes_gain():
    corpus, networks, held_out = read(GRAMMAR), [Network.silent()] * 4, grammar(1, 500)
    shared = classes_of(corpus)
    seen = fit.losses(networks, gathered(corpus, held_out, 4, shared), len(corpus.vocabulary))
    assert seen.mean() == pytest.approx(smoothed(corpus, networks, None, shared).score(held_out).loss, abs=1e-5)


def test_a_row_lists_the_unseen_words_that_the_classes_move_most(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_UNSEEN", 10_000)  # so that no row has room for every word
    corpus = read(GRAMMAR)
    shared, size, plain = classes_of(corpus), len(corpus.vocabulary), gg.count(corpus, 2)
    model = smoothed(corpus, [Network.silent()] * 2, None, shared)
    unigram = 10 ** plain.table.score_ngrams(np.arange(size)[:, None])[0]
    membership, each = shared.membership[shared.entry[:size]], 10_000 / plain.table.ngrams[1]
    for word in map(corpus.vocabulary.index, ["a00", "c01", "f02"]):
        bigrams = np.column_stack([np.full(size, word), np.arange(size)])
        (before, seen), (after, listed) = (table.score_ngrams(bigrams) for table in (plain.table, model.table))
        seen, listed, gamma = seen == 2, listed == 2, 10 ** plain.table.backoffs(bigrams[:1, :1])[0]
        ratio = membership @ (shared.following[shared.entry[word]] / (unigram @ membership))
        expected = 10**before + gamma * unigram * (ratio - 1)  # Kneser-Ney, with unigram * ratio to back off to
        np.testing.assert_allclose(10 ** after[listed], expected[listed], rtol=1e-3)
        gain = unigram * (np.sqrt(ratio) - np.sqrt(sharing._USUAL_REST)) ** 2
        assert listed[seen].all() and (listed & ~seen).sum() == int(each * seen.sum())
        assert gain[listed & ~seen].min() > 0.999 * gain[~listed].max()


@given(
    unit=st.sampled_from(["line", "stream"]),
    seed=st.integers(0, 999),
    lines=st.sampled_from([5, 80]),
    words=st.sampled_from([3, 40]),
    order=st.integers(2, 5),
    closed=st.booleans(),
)
def test_with_classes_every_context_sums_to_one_within_the_cap(unit, seed, lines, words, order, closed):
    corpus = read(prose(seed, lines, words), unit=unit, closed_vocab=closed)
    model = smoothed(corpus, random_networks(order, seed), None, classes_of(corpus, 1))
    seen = sum(gg.count(corpus, order).table.ngrams)
    assert seen <= sum(model.table.ngrams) <= 2 * seen
    ids = np.arange(len(model.vocabulary))
    for length in range(1, order):  # contexts from the text, and then at random
        contexts = np.lib.stride_tricks.sliding_window_view(model.vocabulary.ids(judges.spelled(corpus), 0), length)
        contexts = np.vstack([contexts, np.random.default_rng(seed).choice(ids, (50, length))])
        ngrams = np.column_stack([contexts.repeat(len(ids), axis=0), np.tile(ids, len(contexts))])
        sums = (10 ** model.table.score_ngrams(ngrams)[0]).reshape(len(contexts), -1).sum(axis=1)
        np.testing.assert_allclose(sums, 1, atol=1e-5)


@pytest.mark.parametrize("unit", ["line", "stream"])
@given(
    seed=st.integers(0, 999),
    lines=st.sampled_from([5, 80]),
    words=st.sampled_from([3, 40]),
    thresholds=st.lists(st.sampled_from([0, 0, 1, 2]), min_size=1, max_size=5).map(sorted),
    closed=st.booleans(),
)
def test_any_networks_sum_to_one_and_silent_ones_are_kneser_ney(unit, seed, lines, words, thresholds, closed):
    text, networks = prose(seed, lines, words), random_networks(len(thresholds), seed)
    corpus = read(text, unit=unit, closed_vocab=closed)
    model, plain = smoothed(corpus, networks, thresholds), gg.count(corpus, len(thresholds), prune=thresholds)
    silent = smoothed(corpus, [network._replace(output=network.output * 0) for network in networks], thresholds)
    assert model.table.ngrams == plain.table.ngrams
    sequences = judges.sequences(text[:150] + prose(seed + 1, 4, words + 2), unit=unit)
    for *context, _ in judges.windows(sequences, model.order):
        assert model.distribution(context).sum() == pytest.approx(1, abs=1e-5)
        np.testing.assert_allclose(silent.distribution(context), plain.distribution(context), rtol=1e-4)


@pytest.mark.parametrize(
    ("order", "prune", "unit"), [(2, "0", "line"), (3, "0,0,1", "line"), (4, "0", "stream"), (12, "0", "line")]
)
def test_it_beats_kneser_ney(order, prune, unit):
    corpus = read(TEXT, unit=unit)
    learned, plain = (gg.count(corpus, order, smoothing=name, prune=prune) for name in ("learned", "kneser-ney"))
    assert learned.info()["about"]["method"] == "learned"
    assert learned.score(HELD_OUT).loss < plain.score(HELD_OUT).loss - 0.02
    assert learned.distribution("a b").sum() == pytest.approx(1, abs=1e-5)


def test_tuning_adapts_it_to_a_domain():
    def domain(seed):  # it quotes the training text, so here long contexts deserve trust
        return "\n".join(random.Random(seed).sample(TEXT.splitlines(), 1500))

    general, tuned = (gg.count(read(TEXT), 4, smoothing="learned", tune=tune) for tune in (None, read(domain(0))))
    assert tuned.info()["about"]["training_tokens"] == len(read(TEXT))  # the tuning text is not counted
    assert tuned.score(domain(1)).loss < min(
        rival.score(domain(1)).loss for rival in (general, gg.count(read(TEXT), 4))
    )


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_it_finds_the_classes_of_a_grammar(unit):
    corpus, held_out = read(GRAMMAR, unit=unit), grammar(1, 500)
    learned, plain = (gg.count(corpus, 3, smoothing=name) for name in ("learned", "kneser-ney"))
    about = learned.info()["about"]
    assert len(about["alike"]) == 8 and len({word[0] for word in about["alike"]}) == 6
    assert all([other[0] for other in alike] == [word[0]] * 5 for word, alike in about["alike"].items())
    assert sum(plain.table.ngrams) < sum(learned.table.ngrams) <= 2 * sum(plain.table.ngrams)
    gain = plain.score(held_out).loss - learned.score(held_out).loss
    assert gain > 0.2 and about["gain_over_kneser_ney"] == pytest.approx(gain, rel=0.2)


def test_pruning_adds_no_ngrams():
    learned, plain = (gg.count(read(GRAMMAR), smoothing=name, prune="0,0,1") for name in ("learned", "kneser-ney"))
    assert list(learned.info()["about"]["gains"]) == ["networks"] and learned.table.ngrams == plain.table.ngrams


def test_past_its_caps_it_pools_words_samples_bigrams_and_lists_fewer(monkeypatch):
    monkeypatch.setattr(classes, "MOST_WORDS", 300)
    monkeypatch.setattr(classes, "MOST_BIGRAMS", 8000)
    monkeypatch.setattr(classes, "_FIRST_BIGRAMS", 5000)
    monkeypatch.setattr(sharing, "MOST_UNSEEN", 15_000)
    monkeypatch.setattr(classes, "_STRETCH", 5000)
    corpus = read(GRAMMAR)
    learned, plain = (gg.count(corpus, 2, smoothing=name) for name in ("learned", "kneser-ney"))
    assert plain.table.ngrams[1] > 8000 and 0 < learned.table.ngrams[1] - plain.table.ngrams[1] <= 15_000
    assert sorted(Counter(classes_of(corpus).entry.tolist()).values())[-1] > 1
    monkeypatch.setattr(classes, "_STRETCH", 10**6)
    assert arrays(gg.count(corpus, 2, smoothing="learned")) == arrays(learned)


def test_the_model_does_not_depend_on_threads_memory_shards_or_a_cluster(monkeypatch, peer, tmp_path):
    whole = gg.count(read(GRAMMAR), 4, smoothing="learned", threads=1, memory="300M")
    assert set(whole.info()["about"]["gains"]) == {"classes", "networks"}
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with peer("distributed").Client(processes=False, n_workers=1, **loopback) as client:
        remote = gg.count(read(GRAMMAR), 4, smoothing="learned", scheduler=client, work_dir=tmp_path)
    assert arrays(remote) == arrays(whole)
    monkeypatch.setattr(shards, "SHARD_WINDOWS", 128)
    assert arrays(gg.count(read(GRAMMAR), 4, smoothing="learned", threads=2)) == arrays(whole)


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_each_fold_parts_the_text_in_two(unit):
    corpus = read(TEXT + "a b " * 1000, unit=unit)
    with Workspace() as work:
        for rest, examples in held_out.folds(corpus, 3, work):
            assert len(rest) + len(examples.roles) == len(corpus) and 0 < len(examples.roles) < len(corpus) / 3
            assert len(rest) == sum(token != "<s>" for token in judges.spelled(rest))


@pytest.mark.parametrize(("text", "tune"), [("red bus\nred car\n", None), (TEXT, "a b\n")], ids=["text", "tune"])
def test_a_small_text_keeps_kneser_ney(text, tune, cli, write, tmp_path):
    tuning = ["--tune", write(tune, "tune.txt")] if tune else []
    result = cli("count", write(text), "--smoothing", "learned", *tuning, "-o", tmp_path / "m.gg")
    assert "too small to fit" in result.err
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(gg.count(write(text)))


@pytest.mark.parametrize(
    "spoiled", [{"classes"}, {"networks"}, {"classes", "networks"}], ids=["classes", "networks", "both"]
)
def test_a_part_that_does_not_help_is_left_out(spoiled, cli, write, tmp_path, monkeypatch):
    def misfit(_, order, size, epochs):
        return [network._replace(output=network.output * 10) for network in random_networks(order)]

    def shuffled(*_):
        return good._replace(following=good.following[:, ::-1].copy())

    text = write(GRAMMAR)
    good, plain = classes_of(gg.read(text)), gg.count(text)
    if "networks" in spoiled:
        monkeypatch.setattr(learning, "fit", misfit)
    if "classes" in spoiled:
        monkeypatch.setattr(learning, "refitted", shuffled)
    result = cli("count", text, "--smoothing", "learned", "-o", tmp_path / "m.gg", "--json")
    about, model = result.json["about"], gg.load(tmp_path / "m.gg")
    assert set(about.get("gains", ())) == {"classes", "networks"} - spoiled
    assert ("alike" in about) == (model.table.ngrams != plain.table.ngrams) == ("classes" not in spoiled)
    assert ("does no better" in result.err) == (arrays(model) == arrays(plain)) == (len(spoiled) == 2)
    assert model.score(grammar(1, 500)).loss <= plain.score(grammar(1, 500)).loss


def test_a_text_that_is_given_twice_keeps_kneser_ney_unless_it_is_tuned(cli, write):
    twice = "count", write(TEXT * 2), "--smoothing", "learned", "--json"
    result = cli(*twice)
    assert result.json["about"]["method"] == "kneser-ney" and "Remove the duplicates" in result.err
    assert cli(*twice, "--tune", write(HELD_OUT, "fresh.txt")).json["about"]["method"] == "learned"


def test_a_fit_that_needs_too_much_memory_is_refused_before_counting(cli, write, monkeypatch):
    monkeypatch.setattr(learning, "Counts", None)
    error = cli(
        "count", write(prose(2, 110_000, 200)), "--smoothing", "learned", "--order", 5, "--memory", "300M"
    ).error
    assert "Learned smoothing needs" in error and "--memory" in error


def test_sorted_names_do_not_mislead_it(real):
    names = real("names.txt").read_text().split()
    held, corpus = names[::10], gg.Corpus.from_texts(sorted(set(names) - set(names[::10])), tokens="char")
    learned, plain = (gg.count(corpus, 3, smoothing=name).score(held).perplexity for name in ("learned", "kneser-ney"))
    assert learned < 1.005 * plain


def test_kenlm_confirms_the_gain_on_penn_treebank(real, peer, tmp_path):
    model = gg.count(real("ptb.train.txt"), 5, tokens="space", smoothing="learned", output=tmp_path / "m.arpa")
    judge, score = peer("kenlm").Model(str(tmp_path / "m.arpa")), model.score(real("ptb.test.txt"))
    perplexity = 10 ** (-sum(map(judge.score, real("ptb.test.txt").read_text().splitlines())) / score.tokens)
    assert perplexity == pytest.approx(score.perplexity, rel=1e-5)
    assert perplexity < 122  # Kneser-Ney has 141.19
