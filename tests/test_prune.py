"""A pruned model keeps its budget, sums to 1, and is as near to the full model as its n-grams allow."""

import itertools
import math
import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.estimate.prune import frequencies, shrink
from gradgram.runtime.workspace import Workspace
from gradgram.table import trie, walk
from judges import arrays, prose
from test_trie import GAPS

TEXT = prose(1, 1500, 60)


def counted(text, order=3, unit="line", closed_vocab=False, **options):
    corpus = gg.Corpus.from_texts([text], tokens="space", unit=unit, closed_vocab=closed_vocab)
    return gg.count(corpus, order, **options)


def size_of(model):
    return sum(model.info()["ngrams"])


def row(model, ids):
    return model.table.layout.row(np.array(ids, np.int32))


def assert_sums_to_one(model):
    for depth in range(model.order):
        for contexts, _ in walk.contexts(model.table, depth):
            assert [row(model, ids).sum() for ids in contexts] == pytest.approx([1] * len(contexts), abs=1e-5)


def histories(model):
    """How often each whole history comes before a token in the model's own text, by solving the chain densely."""
    size, start, stop = len(model.vocabulary), model.vocabulary.start, model.vocabulary.stop
    words = [word for word in range(size) if word != stop]
    states = [(start, *rest) for length in range(model.order - 1) for rest in itertools.product(words, repeat=length)]
    states += itertools.product(words, repeat=model.order - 1)
    moves = np.zeros((len(states), len(states)))
    for at, state in enumerate(states):
        for word, probability in enumerate(row(model, state)):
            moves[at, states.index((start,) if word == stop else (*state, word)[1 - model.order :])] += probability
    shares = np.linalg.matrix_power(moves, 512)[0]
    return dict(zip(states, shares / shares.sum(), strict=True))


def divergence(full, other, shares):
    return sum(share * row(full, ids) @ np.log(row(full, ids) / row(other, ids)) for ids, share in shares.items())


def test_frequencies_are_those_of_the_stationary_distribution():
    model = counted(prose(2, 40, 4), 4)
    with Workspace() as work:
        levels = frequencies.weighed(trie.to_trie(model.table, work), work)
        frequencies.find_frequencies(levels, model.vocabulary.stop, work)
    spelled = [[(word,) for word in levels[0].word]]
    for level in levels[1:]:
        spelled.append([(*spelled[-1][prefix], word) for prefix, word in zip(level.prefix, level.word, strict=True)])
    used, backed_off = (dict.fromkeys(itertools.chain(*spelled), 0.0) for _ in range(2))
    for history, share in histories(model).items():
        for word, probability in enumerate(row(model, history)):
            context = history
            while (*context, word) not in used:
                backed_off[context] = backed_off.get(context, 0) + share * probability
                context = context[1:]
            used[*context, word] += share * probability
    for level, ngrams in zip(levels, spelled, strict=True):
        assert level.used == pytest.approx([used[ngram] for ngram in ngrams], abs=1e-6)
        assert level is levels[-1] or level.backed_off == pytest.approx([backed_off[key] for key in ngrams], abs=1e-6)


def test_the_entropy_saved_is_stolckes():
    # After a context: a 1/2, and 1/2 for the rest. After the shorter one: a 1/5, and 3/5 for the same rest.
    without = 0.2 / (0.2 + 0.6)
    expected = 0.01 * (0.5 * math.log(0.5 / without) + 0.5 * math.log(0.5 / (1 - without)))
    assert shrink.entropy_saved(*np.array([[0.005], [0.005], [0.2], [0.6]])) == pytest.approx([expected])


def test_no_small_change_brings_the_pruned_model_nearer_to_the_full_one():
    full = counted(prose(3, 200, 7))
    pruned, shares = gg.prune(full, ngrams=size_of(full) // 5), histories(full)
    least, rng = divergence(full, pruned, shares), np.random.default_rng(0)
    with Workspace() as work:
        for _ in range(10):
            levels = frequencies.weighed(trie.to_trie(pruned.table, work), work)
            for level in levels:
                level.probability *= rng.uniform(0.97, 1.03, len(level.word))
            levels[0].probability /= levels[0].probability.sum()
            for below, level in itertools.pairwise(levels):
                left = below.backoff * below.room
                total = np.bincount(level.prefix, level.probability, len(left)) + left
                level.probability /= total[level.prefix]
                room = 1 - np.bincount(level.prefix, below.probability[level.suffix], len(left))
                below.backoff = np.divide(left / total, room, out=np.ones(len(left)), where=left > 0)
            moved = trie.from_trie(shrink.Shrinking(levels, 0).trie(), pruned.table, work).finished(work)
            assert_sums_to_one(gg.Model(moved))
            assert divergence(full, gg.Model(moved), shares) > least


MODEL = st.fixed_dictionaries(
    {
        "text": st.builds(prose, st.integers(0, 99), st.sampled_from([8, 60]), st.sampled_from([2, 8, 25])),
        "order": st.integers(1, 5),
        "unit": st.sampled_from(["line", "stream"]),
        "closed_vocab": st.booleans(),
    }
)
SMOOTHING = st.sampled_from(
    [{}, {"smoothing": "add-k"}, {"smoothing": "add-k", "k": 0}, {"smoothing": "witten-bell"}, {"prune": "1"}]
)


@pytest.mark.parametrize("share", [0, 0.2, 0.6, 0.95])
@given(MODEL, SMOOTHING)
def test_the_budget_is_met_exactly_and_every_context_sums_to_one(share, options, smoothing):
    model = counted(**options, **smoothing)
    budget = round(len(model.vocabulary) + share * (size_of(model) - len(model.vocabulary)))
    pruned = gg.prune(model, ngrams=budget)
    assert size_of(pruned) == budget and pruned.vocabulary == model.vocabulary
    assert_sums_to_one(pruned)
    if model.score([options["text"]]).loss < math.inf:
        assert pruned.score([options["text"]]).loss < math.inf


@pytest.mark.parametrize("kind", ["descent", "dense", "mix", "foreign", "compact"])
def test_other_kinds_of_model(kind, write, tmp_path):
    corpus = gg.Corpus.from_texts([prose(4, 200, 12)], tokens="space")
    model = {
        "descent": lambda: gg.train(corpus, order=3, steps=30).model,
        "dense": lambda: gg.train(corpus, order=2, steps=30, init_scale=0.1).model,
        "mix": lambda: gg.mix([gg.count(corpus, 2), counted(TEXT)]),
        "foreign": lambda: gg.load(write(GAPS, "gaps.arpa")),
        "compact": lambda: gg.count(corpus, 3, bits=8),
    }[kind]()
    budget = (len(model.vocabulary) + size_of(model)) // 2
    pruned = gg.prune(model, ngrams=budget, bits=32)
    assert size_of(pruned) == budget
    assert_sums_to_one(pruned)
    assert (
        pruned.score(corpus).loss < gg.prune(model, ngrams=len(model.vocabulary)).score(corpus).loss
        or kind == "foreign"
    )


def test_a_full_row_keeps_its_likely_words():
    model = counted("a b\n" * 200 + "a a\nb b\nb a\na\n", 2, closed_vocab=True)  # rows a and b list every word
    assert gg.prune(model, ngrams=size_of(model) - 4).score(["a b"]).perplexity < 1.1


@pytest.mark.parametrize("budget", [{"ngrams": 10**9}, {"size": "1G"}, {"threshold": 0}])
def test_a_budget_above_the_model_changes_nothing(budget):
    model = counted(TEXT)
    assert arrays(gg.prune(model, **budget)) == arrays(model)


def test_the_result_does_not_depend_on_the_threads(monkeypatch):
    model = counted(TEXT, 5)
    alone = gg.prune(model, ngrams=900, threads=1)
    monkeypatch.setattr(shrink, "_TASK", 100)
    monkeypatch.setattr(trie, "_TASK", 100)
    assert arrays(gg.prune(model, ngrams=900, threads=3)) == arrays(alone)


@pytest.mark.parametrize("name", ["m.gg", "m.arpa", "m.arpa.gz", "m.arpa.xz", "compact.gg"])
def test_a_size_is_that_of_the_file(name, cli, write, tmp_path):
    counted(TEXT, 4).save(whole := tmp_path / "whole.gg")
    arguments = "prune", whole, "-o", tmp_path / name, "--valid", write(prose(2)), *["--bits", 8] * (name[0] == "c")
    result = cli(*arguments, "--size", "16K", "--json").json
    assert 0.97 * 16 * 1024 < (tmp_path / name).stat().st_size == result["after"]["file_bytes"] <= 16 * 1024
    for stage, path in (("before", whole), ("after", tmp_path / name)):
        assert result[stage]["ngrams"] == gg.load(path).info()["ngrams"]
        assert result[stage]["valid"]["loss"] == pytest.approx(gg.load(path).score(prose(2)).loss)
    least = int(re.search(r"--size of (\d+) or more", cli(*arguments, "--size", 100).error)[1])
    assert cli(*arguments, "--size", least - 1).error and cli(*arguments, "--size", least).code == 0
    assert (tmp_path / name).stat().st_size <= least


def test_the_command_prints_both_sizes_and_perplexities_and_says_its_memory(cli, write, tmp_path):
    (model := counted(TEXT)).save(path := tmp_path / "m.gg")
    size = path.stat().st_size
    result = cli("prune", path, "--ngrams", 500, "--valid", write(prose(2)), "-o", path)
    _, before, after = (line.split() for line in result.out.splitlines())
    assert before[:3] == ["before", f"{size_of(model):,}", f"{size:,}"] and after[1:3] == [
        "500",
        f"{path.stat().st_size:,}",
    ]
    assert float(after[4]) == pytest.approx(gg.load(path).score(prose(2)).perplexity, rel=1e-4)
    assert re.search(r"needs up to \d+ MB of memory", result.err)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "one budget"),
        (["--ngrams", 100, "--size", "1M"], "one budget"),
        (["--ngrams", 61], "--ngrams of 62 or more"),
        (["--ngrams", 0], "--ngrams of 62 or more"),
        (["--size", "lots"], "such as 50M"),
        (["--threshold", "-1"], "from 0 up"),
        (["--threshold", "nan"], "from 0 up"),
        (["--ngrams", 100, "--bits", 8], "Only a .gg file"),
        (["--ngrams", 100, "--valid", "missing.txt"], "missing.txt"),
        (["--ngrams", 100, "--memory", "300M"], "raise --memory"),
    ],
)
def test_refusals(arguments, cause, cli, tmp_path, monkeypatch):
    if "--memory" in arguments:
        monkeypatch.setattr("gradgram.estimate.prune.pruned._BYTES_GIVEN", 10**6)
    counted(TEXT).save(tmp_path / "m.gg")
    assert cause in cli("prune", tmp_path / "m.gg", "-o", tmp_path / "out.arpa", *arguments).error
    assert not (tmp_path / "out.arpa").exists()


def test_a_model_of_a_stream_cannot_end_lines():
    with pytest.raises(gg.GradgramError, match="has no </s>"):
        gg.prune(counted(TEXT, unit="stream"), ngrams=100, unit="line")


@pytest.mark.parametrize("ngrams", [62, 100, 2000])
def test_kenlm_and_kaldi_load_the_export(ngrams, peer, tmp_path):
    pruned = gg.prune(counted(TEXT, 5), ngrams=ngrams, output=(path := tmp_path / "m.arpa"))
    judge = peer("kenlm").Model(str(path))
    for line in prose(5, 20, 70).splitlines():
        assert -judge.score(line) * math.log(10) == pytest.approx(pruned.score(line).surprise, rel=1e-5)
    graph = peer("kaldilm").arpa2fst(str(path), disambig_symbol="#0", write_symbol_table=str(tmp_path / "words"))
    assert set(pruned.vocabulary) <= set((tmp_path / "words").read_text().split())
    assert len(graph.splitlines()) >= ngrams


@pytest.mark.parametrize("threshold", [1e-5, 1e-4])
def test_a_threshold_keeps_about_as_many_as_opengrm(threshold, program, tmp_path):
    counted(TEXT, 4, smoothing="witten-bell").save(tmp_path / "m.arpa")
    for name, *arguments in (
        ("ngramread", "--ARPA", "m.arpa", "m.fst"),
        ("ngramshrink", "--method=relative_entropy", f"--theta={threshold}", "m.fst", "small.fst"),
        ("ngramprint", "--ARPA", "small.fst", "small.arpa"),
    ):
        subprocess.run([program(name), *arguments], cwd=tmp_path, check=True)
    ours = gg.prune(tmp_path / "m.arpa", threshold=threshold)
    assert size_of(ours) == pytest.approx(size_of(gg.load(tmp_path / "small.arpa")), rel=0.1)


def test_penn_treebank(real, tmp_path):
    gg.count(real("ptb.train.txt"), 5, tokens="space", output=tmp_path / "m.arpa")
    model = gg.load(tmp_path / "m.arpa")
    for ngrams, most in ((400_000, 150), (120_000, 169), (50_000, 194)):
        assert gg.prune(model, ngrams=ngrams).score(real("ptb.test.txt")).perplexity <= most
