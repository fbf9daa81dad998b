"""A `Run` as data: which model it keeps, its matrix, running it again, and pickling it."""

import pickle

import numpy as np
import pytest

import gradgram as gg
from judges import arrays, prose

SPARSE = prose(0, lines=2500, words=600)  # most of its pairs are unseen, so the plain table overfits


def corpus(text, **options):
    return gg.Corpus.from_texts([text], tokens="space", **options)


@pytest.fixture(scope="module")
def run():
    return gg.train(corpus(SPARSE))


def test_a_table_that_loses_to_kneser_ney_gives_way_to_learned_smoothing(run):
    ladder = run.ladder
    assert ladder["model"] > ladder["kneser_ney"] + 0.02 >= ladder["learned"]
    assert run.kept == run.model.info()["about"]["method"] != "plain"
    assert arrays(run.model) == arrays(gg.count(run.experiment.training, 2, smoothing="learned"))
    assert run.plain.score(run.experiment.held_out).loss == pytest.approx(ladder["model"], abs=1e-5)


@pytest.mark.parametrize(
    "options", [{"plain": True}, {"optimizer": "adam"}, {"lr": 0.1}, {"init_scale": 0}, {"weight_decay": 0}], ids=str
)
def test_a_descent_option_keeps_the_table_even_at_its_default(run, options):
    for other in (gg.train(corpus(SPARSE), **options), run.again(**options)):
        assert other.kept == "plain" and other.model is other.plain and other.history == run.history


def test_a_table_that_holds_its_own_is_kept():
    run = gg.train(corpus(prose(0, lines=3000, words=5)))
    assert (run.kept, run.ladder["learned"]) == ("plain", None) and run.model is run.plain


def test_held_out_text_makes_only_that_choice():
    first, second = (gg.train(corpus(SPARSE), valid=corpus(prose(seed, 300, 600))) for seed in (1, 2))
    assert first.kept != "plain" and arrays(first.model) == arrays(second.model)


def test_the_command_saves_and_names_the_model_that_it_kept(run, write, cli, tmp_path):
    command = "train", write(SPARSE), "--tokens", "space", "-o", tmp_path / "m.gg"
    assert f"with a held-out loss of {run.ladder['learned']:.3f}" in cli(*command).out
    assert cli(*command, "--json").json["kept"] == run.kept
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(run.model)
    assert cli(*command, "--optimizer", "adam", "--json").json["kept"] == "plain"
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(run.plain)


def test_too_little_memory_to_go_on_names_the_way_out(real, cli):
    assert "train with --plain" in cli("train", real("tinyshakespeare.txt"), "--order", 5, "--memory", "400M").error


def test_the_command_saves_within_its_memory(write, cli, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(gg.Model, "save", lambda self, path, **resources: asked.append(resources))
    cli("train", write(prose(0)), "--memory", "400M", "-o", tmp_path / "m.arpa")
    assert asked == [{"memory": "400M"}]


@pytest.mark.parametrize("changes", [{"seed": 3}, {"order": 3}], ids=str)
def test_again_uses_what_it_is_given(changes):
    text = corpus(prose(0, 300))
    first = gg.train(text, steps=5)
    assert first.again(**changes).history == gg.train(text, steps=5, **changes).history != first.history


@pytest.mark.parametrize("init_scale", [0, 0.5])
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("step", [None, 3])
def test_the_matrix_holds_every_row(order, init_scale, step):
    run = gg.train(corpus(prose(0, words=5)), order, steps=9, init_scale=init_scale)
    matrix, tokens = run.matrix(step), list(run.vocabulary)
    assert matrix.shape == (len(tokens),) * order
    for context in (["a", "b"], ["e", "<unk>"], ["c"], []):
        padded = ["</s>", "</s>", *context]
        place = tuple(map(tokens.index, padded[len(padded) - order + 1 :]))
        assert np.array_equal(matrix[place], run.logits(context, step))


def test_a_matrix_too_large_is_refused():
    with pytest.raises(gg.GradgramError, match=r"matrix for .* needs"):
        gg.train(corpus(SPARSE), 5, steps=1).matrix()


def test_a_run_pickles_even_when_its_text_was_spilled(run, write, monkeypatch, tmp_path):
    copy = pickle.loads(pickle.dumps(run))
    assert copy.as_dict() == run.as_dict() and arrays(copy.model) == arrays(run.model)
    with monkeypatch.context() as patch:
        patch.setattr("gradgram.runtime.store.Store.hold", lambda self, *arrays: False)
        spilled = gg.train(write(prose(0)), steps=4, work_dir=tmp_path)
    assert list(tmp_path.glob("gradgram-*/*"))
    data, expected = pickle.dumps(spilled), spilled.again(steps=6, seed=1).history
    for path in tmp_path.glob("gradgram-*/*"):
        path.unlink()
    assert pickle.loads(data).again(steps=6, seed=1).history == expected
