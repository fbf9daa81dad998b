"""Descent on classes of cells, against the per-pair model; then `train` as people use it."""

import gc
import math
import random
import re
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gradgram as gg
from gradgram.lesson import reference, toy
from judges import prose, sequences, windows

TEXTS = st.lists(st.lists(st.sampled_from("aaabbcde"), min_size=3, max_size=8).map(" ".join), min_size=1, max_size=8)


def corpus(text, **options):
    return gg.Corpus.from_texts([text], tokens="space", **options)


@pytest.fixture(scope="module")
def run():
    return gg.train(corpus(prose(0, lines=300)), plain=True)


@pytest.fixture
def toy_file(write):
    return write("\n".join(toy.sentences()))


class PerPair:
    """The same job for the reference model: a row for each context that either text has."""

    def __init__(self, run, texts, unit):
        self.tokens = list(run.vocabulary)
        known = {"<s>", *self.tokens}
        spelled = (
            [[t if t in known else "<unk>" for t in line] for line in sequences(text, unit=unit)] for text in texts
        )
        parts = [list(windows(lines, run.options.order)) for lines in spelled]
        self.contexts = sorted({gram[:-1] for part in parts for gram in part})
        self.training, self.held_out = (
            (np.array([self.contexts.index(g[:-1]) for g in part]), np.array([self.tokens.index(g[-1]) for g in part]))
            for part in parts
        )

    def has_a_balanced_cell(self):
        """Its gradient starts at exactly 0, where Adam would blow the two sides' rounding up into whole steps."""
        rows, cells = Counter(self.training[0]), Counter(zip(*self.training, strict=True))
        return any(count * len(self.tokens) == rows[row] for (row, _), count in cells.items())


@pytest.mark.parametrize("init_scale", [0, 0.5])
@pytest.mark.parametrize(("optimizer", "lr", "tolerance"), [("gd", 2, 1e-9), ("adam", 0.1, 1e-7)])
@pytest.mark.parametrize("order", [1, 2, 3])
@settings(max_examples=25)
@given(
    texts=st.tuples(TEXTS.map("\n".join), TEXTS.map("\n".join)),
    unit=st.sampled_from(["line", "stream"]),
    closed_vocab=st.booleans(),
    weight_decay=st.sampled_from([0, 0.01]),
)
def test_equals_the_per_pair_model(
    texts, unit, closed_vocab, weight_decay, order, optimizer, lr, tolerance, init_scale
):
    training, held_out = (corpus(text, unit=unit, closed_vocab=closed_vocab) for text in texts)
    knobs = {"lr": lr, "steps": 20, "weight_decay": weight_decay}
    run = gg.train(training, order, valid=held_out, optimizer=optimizer, init_scale=init_scale, **knobs)
    pairs = PerPair(run, texts, unit)
    assume(optimizer == "gd" or init_scale or not pairs.has_a_balanced_cell())
    start = run.replay(pairs.contexts, [0]).logits[0]
    assert start.any() == bool(init_scale)

    for steps in (0, 7, 20):
        table = start.copy()
        losses = reference.descend(table, *pairs.training, adam=optimizer == "adam", **knobs | {"steps": steps})
        held_out_loss, _ = reference.loss_and_gradient(table, *pairs.held_out)
        assert [step.train_loss for step in run.history[: steps + 1]] == pytest.approx(losses, abs=tolerance)
        assert run.history[steps].valid_loss == pytest.approx(held_out_loss, abs=tolerance)
        row, gradient = len(table) // 2, reference.loss_and_gradient(table, *pairs.training)[1]
        assert run.logits(pairs.contexts[row], steps) == pytest.approx(table[row], abs=10 * tolerance)
        assert run.gradient(pairs.contexts[row], steps) == pytest.approx(gradient[row], abs=tolerance)

    assert run.gradient_error < 1e-7
    assert [run.model.score(text).loss for text in texts] == pytest.approx([losses[-1], held_out_loss], abs=1e-5)
    distributions = np.array([run.model.distribution(context) for context in pairs.contexts])
    assert distributions == pytest.approx(reference.softmax(table), abs=1e-5)


def test_floor_and_count_table():
    run = gg.train(corpus("a b\na b\na c"), valid=corpus("a c"))
    assert run.train_floor == pytest.approx(-(2 * math.log(2 / 3) + math.log(1 / 3)) / 9)  # only `a` is uncertain
    held_out = [3.01 / 3.05, 1.01 / 3.05, 1.01 / 1.05]  # a, c and </s>, with 0.01 added to each of 5 cells
    assert run.count_table.valid_loss == pytest.approx(-np.log(held_out).mean())
    assert run.commonest(2) == [(("a",), 3), (("<s>",), 3)]
    assert run.replay(["a"], [0]).counts.tolist() == [[0, 0, 0, 2, 1]]  # </s> <unk> a b c


def test_names_give_makemores_losses(real):
    names = gg.read(real("names.txt"), tokens="char", closed_vocab=True)
    losses = [gg.count(names, 2, smoothing="add-k", k=k).score(names).loss for k in (0, 1)]
    assert losses == pytest.approx([2.454014, 2.454577], abs=1e-6)
    run = gg.train(names, valid=names)
    assert run.train_floor == pytest.approx(2.454014, abs=1e-6)
    assert 0 < run.model.score(names).loss - 2.454014 <= 0.01


def test_a_sorted_file_does_not_skew_the_held_out_loss(real):
    names = real("names.txt").read_text().split()
    for lines in (sorted(names), random.Random(0).sample(names, len(names))):
        run = gg.train(gg.Corpus.from_texts(lines, tokens="char"))
        assert run.history[-1].valid_loss == pytest.approx(2.46, abs=0.025)


@pytest.mark.parametrize(
    ("name", "tokens"),
    [("tinyshakespeare.txt", "word"), ("de.txt", "word"), ("zh.txt", "word"), ("ptb.train.txt", "space")],
)
def test_defaults_reach_the_floor_on_real_text(real, name, tokens):
    run = gg.train(real(name), tokens=tokens, plain=True)
    assert run.stopped == "floor" and len(run.history) < 300 and not run.warnings()
    assert run.ladder["kneser_ney"] < run.best.valid_loss < run.history[-1].valid_loss


def test_losing_to_the_unigram_is_said(cli, real):
    out = cli("train", real("tinyshakespeare.txt"), "--order", 3, "--plain").out
    assert "this table loses to the unigram" in out and "its count table loses to the unigram" in out
    assert "It overfits" in out and "goes on to a better model" in out and "Kept: the plain table" in out


def test_a_good_run_gets_no_scolding(cli, toy_file):
    result = cli("train", toy_file, "--steps", 300)
    assert result.code == 0 and "note:" not in result.err
    assert not re.search("overfits|loses|better model", result.out)
    assert "overfits" not in cli("train", toy_file, "--weight-decay", 0.1).out  # both of its losses rise


def test_it_stops_at_the_first_step_near_the_floor(run):
    assert run.stopped == "floor"
    assert run.history[-1].train_loss <= run.train_floor + 0.01 < run.history[-2].train_loss
    longer = run.again(steps=len(run.history) + 50)
    assert longer.stopped == "steps" and longer.history[: len(run.history)] == run.history


@pytest.mark.parametrize("optimizer", ["adam", "gd"])
def test_with_weight_decay_it_stops_on_a_plateau(run, optimizer):
    decayed = run.again(optimizer=optimizer, weight_decay=0.01)
    assert decayed.stopped == "plateau" and not decayed.warnings()
    settled = decayed.again(steps=5000).history[-1].train_loss
    assert decayed.history[-1].train_loss == pytest.approx(settled, abs=0.005)


def test_a_slow_run_stops_at_the_cap(run):
    slow = run.again(optimizer="gd", lr=0.01)
    assert (slow.stopped, slow.history[-1].step) == ("cap", 10_000)


def test_a_stalled_run_names_a_rate_that_works(run):
    assert run.again(lr=1e-9).warnings() == ["At rate 1e-09 the loss stalled far above its floor. Use `lr=0.1`."]


@pytest.mark.parametrize("changes", [{}, {"init_scale": 1}, {"weight_decay": 0.01}])
def test_plain_descent_finds_a_large_steady_rate(run, changes):
    steady = run.again(optimizer="gd", steps=300, **changes)
    assert steady.rises == 0
    bold = steady.again(lr=1.5 * steady.lr)
    assert bold.rises > 0 and f"`lr={steady.lr:g}`" in bold.warnings()[-1]


@pytest.mark.parametrize(
    "options",
    [
        ("--lr", 1000),
        ("--lr", 1e308),
        ("--optimizer", "gd", "--lr", 1e4),
        ("--optimizer", "gd", "--lr", 1e9, "--weight-decay", 1),
    ],
)
def test_divergence_names_a_rate_that_works_and_saves_nothing(cli, toy_file, write, options):
    model = write("an older model", "model.gg")
    result = cli("train", toy_file, *options, "-o", model)
    assert "diverged" in result.error and model.read_text() == "an older model"
    options = list(options)
    options[options.index("--lr") + 1] = re.search(r"--lr (\S+)\.$", result.error)[1]
    assert cli("train", toy_file, *options, "-o", model).code == 0
    assert gg.load(model).score("the cat saw a fish .").loss < math.log(36)


def test_a_run_that_overflowed_has_no_model(run):
    overflowed = run.again(optimizer="gd", lr=1e300, weight_decay=1)
    assert overflowed.stopped == "overflow" and overflowed.diverged
    with pytest.raises(gg.GradgramError, match="diverged"):
        overflowed.model.score("a")


def test_a_far_start_is_said(cli, toy_file):
    assert re.search(r"far above ln V.*--init-scale 0\.1", cli("train", toy_file, "--init-scale", 3).err)
    assert "note:" not in cli("train", toy_file, "--init-scale", 0.1).err


def test_a_random_start_on_many_words_is_refused(cli, write):
    text = write(" ".join(f"w{index}" for index in range(50_000)))
    error = cli("train", text, "--valid", text, "--init-scale", 0.1, "--memory", "8G").error
    assert re.search(r"50,002 tokens.* needs \d+ GB.*--init-scale 0 or --max-vocab", error)
    assert cli("train", text, "--valid", text, "--steps", 1).code == 0


def test_counts_that_pass_the_memory_cap_are_refused(cli, write):
    text = write(prose(0, lines=8000, words=500, longest=80))
    assert re.search(r"distinct n-grams needs.*--order", cli("train", text, "--order", 32, "--memory", "300M").error)


def test_a_dropped_run_cleans_up_without_waiting_for_a_thread(tmp_path, monkeypatch):
    """The collector can run while `threading` holds its own lock, where a wait never ends."""
    before, waits = set(threading.enumerate()), []
    run = gg.train(corpus(prose(0)), steps=1, threads=2, work_dir=tmp_path)
    spilled, started = run.experiment.work.store.write(b"ids"), set(threading.enumerate()) - before
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", lambda thread, timeout=None: waits.append(thread))
        del run
        gc.collect()
    assert started and not started.intersection(waits) and not spilled.parent.exists()
    for thread in started:
        thread.join(60)
        assert not thread.is_alive()


def test_repeated_options_compare_runs(cli, toy_file):
    options = "train", toy_file, "--optimizer", "gd", "--steps", 50
    grid = "--lr", 1, "--lr", 1e4, "--weight-decay", 0, "--weight-decay", 0.001
    runs = cli(*options, *grid, "--json").json["runs"]
    assert [(run["lr"], run["weight_decay"], run["diverged"]) for run in runs] == [
        (1, 0, False),
        (1, 0.001, False),
        (1e4, 0, True),
        (1e4, 0.001, True),
    ]
    assert runs[1] == cli(*options, "--lr", 1, "--weight-decay", 0.001, "--json").json
    _, *rows = cli(*options, *grid).out.splitlines()
    assert ["diverged" in row for row in rows] == [False, False, True, True]
    assert f"{runs[0]['history'][-1]['valid_loss']:.3f}" in rows[0]
    assert "compares several" in cli(*options, *grid, "-o", toy_file.with_suffix(".gg")).error


def test_valid_text_is_only_scored(cli, write, tmp_path):
    text, model = write(prose(0)), tmp_path / "model.gg"
    one, other = write(prose(1, words=20), "one.txt"), write(prose(2), "other.txt")
    first, second = (
        cli("train", text, "--valid", valid, "--plain", "-o", model, "--json").json for valid in (other, one)
    )
    assert [step["train_loss"] for step in first["history"]] == [step["train_loss"] for step in second["history"]]
    assert second["train_pairs"] == len(gg.read(text))
    score = cli("score", model, one, "--json").json
    assert score["unknown"] > 0 and score["loss"] == pytest.approx(second["history"][-1]["valid_loss"], abs=1e-5)


def test_json(cli, toy_file):
    result = cli("train", toy_file, "--steps", 3, "--json").json
    assert result.keys() >= {"vocabulary", "history", "count_table", "max_gap", "train_floor"}
    assert [list(step) for step in result["history"]] == [["step", "train_loss", "valid_loss"]] * 4
    assert list(result["count_table"]) == ["train_loss", "valid_loss"]
    assert result["history"][0]["train_loss"] == pytest.approx(math.log(36))  # 34 words, </s> and <unk>


def test_the_seed_chooses_the_split(cli, toy_file):
    first, same, other = (cli("train", toy_file, "--steps", 1, "--seed", seed).out for seed in (1, 1, 2))
    assert first == same != other


@pytest.mark.parametrize(
    ("text", "options", "pairs"),
    [
        ("a", (), 2),
        ("a b", ("--unit", "stream"), 1),
        ("a b c", ("--unit", "stream", "--order", 3), 1),
        ("a", ("--unit", "stream", "--order", 1, "--closed-vocab"), 1),
        ("a b", ("--order", 32, "--optimizer", "gd"), 3),
        ("a b", ("--init-scale", 0.1, "--order", 3), 3),
        ("a b", ("--min-count", 5), 3),
    ],
)
def test_a_tiny_text_is_all_trained_on(cli, write, text, options, pairs):
    result = cli("train", write(text), *options)
    assert result.code == 0 and "too little text" in result.err
    run = cli("train", write(text), *options, "--json").json
    assert (run["train_pairs"], run["stopped"], run["history"][-1]["valid_loss"]) == (pairs, "floor", None)


def test_a_stream_shorter_than_the_order_is_refused(cli, write):
    short, long = write("a b", "short.txt"), write("a b c d", "long.txt")
    assert "2 tokens holds no 3-gram" in cli("train", short, "--unit", "stream", "--order", 3).error
    assert "held-out text holds no" in cli("train", long, "--valid", short, "--unit", "stream", "--order", 3).error


@pytest.mark.parametrize("steps", [[], [-1], [10**6], [2, 1]])
def test_a_step_outside_the_run_is_refused(run, steps):
    with pytest.raises(gg.GradgramError, match="This run has steps 0 to"):
        run.replay(["a"], steps)


@pytest.mark.parametrize("init_scale", [0, 0.5])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_kenlm_scores_an_export_as_we_do(peer, tmp_path, order, init_scale):
    model = gg.train(corpus(prose(0, words=8)), order, steps=30, init_scale=init_scale).model
    model.save(path := tmp_path / "model.arpa")
    judge, loaded = peer("kenlm").Model(str(path)), gg.load(path)
    for line in prose(1, words=10).splitlines():
        theirs = [-log * math.log(10) for log, _, _ in judge.full_scores(line)]
        assert [token.surprise for token in model.explain(line)] == pytest.approx(theirs, abs=1e-4)
        assert loaded.score(line).loss == pytest.approx(model.score(line).loss, abs=1e-5)
