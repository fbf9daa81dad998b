"""The lesson's figures, against those published with the course lesson that it restates."""

import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import gradgram as gg
from gradgram.lesson import reference, toy
from gradgram.lesson.figures import READING, Lesson

STEPS = [0, 1, 10, 50, 100, 200, 500, 1000, 3000]
TRAINING = [3.542, 3.361, 2.407, 1.482, 1.317, 1.229, 1.182, 1.169, 1.161]
HELD_OUT = [3.543, 3.362, 2.407, 1.485, 1.321, 1.232, 1.183, 1.170, 1.162]
SAMPLES = [
    "the red bus today . the old tree at night . the cat saw a fox chased a fish . "
    "the cat found the red bus at night . the",
    "my teacher saw a loud drum . a fish quickly . a fox saw a loud drum quickly . a fish again . "
    "the cat watched a loud drum .",
]


def published(figures):
    return pytest.approx(figures, abs=0.0006)


def column(rows, name):
    return [row[name] for row in rows]


@pytest.fixture(scope="module")
def lesson():
    return Lesson()


@pytest.fixture(scope="module")
def figures(lesson):
    return lesson.figures()


def test_corpus(figures):
    corpus = figures["corpus"]
    assert corpus["first_lines"][0] == "a fox found a loud drum slowly ."
    assert (corpus["tokens"], corpus["train_pairs"], corpus["valid_pairs"]) == (29_497, 26_546, 2_949)
    assert (figures["vocabulary"], figures["parameters"]) == (34, 1156)


def test_grammar():
    assert all(map(toy.is_grammatical, toy.sentences()))
    assert not any(map(toy.is_grammatical, ["the red bus today .", "the cat saw a fox .", "the cat saw a fish"]))
    assert toy.openings() == {"the": 5 / 8, "a": 2 / 8, "my": 1 / 8}


def test_loss_table(figures):
    assert column(figures["history"], "step") == STEPS
    assert column(figures["history"], "train_loss") == published(TRAINING)
    assert column(figures["history"], "valid_loss") == published(HELD_OUT)
    assert figures["blind_loss"] == published(3.526)
    assert figures["gradient_error"] < 1e-8


def test_descent_rediscovers_the_counts(figures):
    assert figures["count_table"]["valid_loss"] == published(1.159)
    assert figures["max_gap"] == pytest.approx(0.0017, abs=0.00005)
    assert figures["train_floor"] < figures["count_table"]["train_loss"] < TRAINING[-1]


@pytest.mark.parametrize(
    ("context", "row"),
    {
        ".": {"the": 0.626, "a": 0.246, "my": 0.128},
        "the": {"ball": 0.152, "old": 0.148, "red": 0.145, "dog": 0.114, "child": 0.113},
        "red": {"bus": 0.999},
        "chased": {"a": 0.517, "the": 0.480},
        "saw": {"the": 0.502, "a": 0.495},
    }.items(),
)
def test_rows(figures, context, row):
    assert dict(list(figures["rows"][context].items())[: len(row)]) == published(row)


def test_samples(figures):
    assert column(figures["samples"], "text") == SAMPLES
    assert figures["forbidden_share"] == pytest.approx(0.1, abs=0.03)


def test_where_the_trigram_gains(figures):
    trigram = figures["trigram"]
    assert trigram["valid_loss"] == published(0.992)
    assert trigram["gain"] == pytest.approx(0.17, abs=0.005)
    assert trigram["gain_after"] == published({"the": 0.102, "a": 0.066, "red": 0, "teacher": 0})


def test_rates_and_decays(figures):
    *rates, wild = figures["rates"]
    assert column(rates, "valid_loss") == published([3.365, 2.415, 1.321, 1.205])
    assert column(rates, "rises") == [0, 0, 0, 43]
    assert wild["lr"] == 200 and wild["valid_loss"] > 2.5  # chaotic, so only its failure repeats
    assert figures["commonest"]["share"] == published(0.153)
    assert column(figures["decays"], "valid_loss") == published([1.166, 1.469, 2.500])


def test_rounding_decides_where_rate_200_ends(lesson):
    runs = (lesson.run.again(lr=200 * (1 + nudge * 1e-15), steps=100) for nudge in range(10))
    assert np.ptp([run.history[-1].valid_loss for run in runs]) > 0.1


def test_exercises(figures):
    assert column(figures["starts"], "steps") == [48, 129]
    assert figures["starts"][1]["loss"] == pytest.approx(7.16, abs=0.005)
    assert figures["long_decay"]["valid_loss"] == published(1.469)
    assert figures["by_position"] == published({"first_word": 0.895, "other_words": 1.203})
    grammar = figures["grammatical"]
    assert len(grammar["examples"]) == 20 and grammar["share"] == pytest.approx(25 / 81, abs=0.015)
    assert [grammar["subject_first"], grammar["object_next"]] == pytest.approx([5 / 9, 5 / 9], abs=0.015)


def test_the_worked_cell_adds_up(figures):
    cell = figures["first_update"]
    assert cell["gradient"] == pytest.approx(cell["share"] * (cell["probability"] - 1))
    assert cell["logit_after"] == pytest.approx(cell["logit_before"] - 10 * cell["gradient"])
    assert figures["surprise"][2] == pytest.approx({"probability": 0.5, "surprise": np.log(2), "push": -0.5})


def test_the_mistakes_do_what_the_lesson_says(figures):
    mistakes = figures["mistakes"]
    assert mistakes["undivided"]["train_loss"] > 100
    assert mistakes["memorised"]["train_loss"] < 0.5 and mistakes["memorised"]["valid_loss"] > 2
    assert mistakes["unshifted_loss"] < 0.01


def test_the_reference_model_gives_the_loss_table(lesson):
    _, ids = np.unique(lesson.words, return_inverse=True)
    ids, start = ids[: int(0.9 * len(ids))], np.random.default_rng(0).standard_normal((34, 34)) * 0.1
    losses = reference.descend(start, ids[:-1], ids[1:], 10, 10)
    assert [losses[step] for step in STEPS[:3]] == published(TRAINING[:3])
    assert lesson.run.logits("the", step=10) == pytest.approx(start[lesson.run.vocabulary.find("the")], abs=1e-10)


def test_the_reference_gradient_matches_central_differences():
    rng = np.random.default_rng(0)
    table, (x, y) = rng.standard_normal((3, 3)), rng.integers(3, size=(2, 20))
    estimate = [
        (reference.loss_and_gradient(table + nudge, x, y)[0] - reference.loss_and_gradient(table - nudge, x, y)[0])
        / 2e-5
        for nudge in 1e-5 * np.eye(9).reshape(9, 3, 3)
    ]
    assert reference.loss_and_gradient(table, x, y)[1].ravel() == pytest.approx(estimate, abs=1e-9)


def test_the_library_samples_and_scores_as_the_lesson_says(lesson, figures):
    """The lesson works these out in plain NumPy, and a reader repeats them with a model."""
    model, cut = lesson.run.model, int(0.9 * len(lesson.words))
    assert [model.sample(prompt=".", length=30, seed=seed)[0] for seed in (1, 2)] == [f". {text}" for text in SAMPLES]
    assert dict(model.predict("the")) == pytest.approx(figures["rows"]["the"])
    allowed, samples = set(pairwise(lesson.words)), model.sample(20_000, prompt=".", length=30, seed=0)
    forbidden = [not allowed.issuperset(pairwise(text.split())) for text in samples]
    assert np.mean(forbidden) == pytest.approx(figures["forbidden_share"], abs=0.007)
    training, held_out = lesson.words[:cut], lesson.words[cut:]
    for order in (2, 3, 10):
        counted = gg.count(gg.Corpus.from_texts([" ".join(training)], **READING), order, smoothing="add-k")
        surprises = [token.surprise for token in counted.explain(" ".join(held_out))]
        assert reference.counted_surprises(training, held_out, order, 34) == pytest.approx(surprises, abs=1e-5)


def test_the_text_quotes_the_figures_and_fits_a_terminal(cli):
    result = cli("lesson")
    assert result.code == 0 and "note:" not in result.err
    quoted = [f"{loss:.3f}" for loss in TRAINING + HELD_OUT] + SAMPLES
    quoted += ["3.526", "7.16", "1.159", "0.992", "0.0017", "0.626", "1.205", "2.500", "129", "0.895", "0.102", "0.153"]
    quoted += ["Exercise 6.", "Question 5.", "Karpathy", "Jurafsky", "Bengio", "gradgram train book.txt"]
    assert [text for text in quoted if text not in " ".join(result.out.split())] == []
    assert max(map(len, result.out.splitlines())) < 80
    problems, _, answers = result.out.partition("12. Answers")
    assert "Question 5." in problems and "Answer" not in problems and answers.count("Answer to") == 6 + 5


def test_the_printed_command_shows_the_reference_model(cli, figures):
    (command,) = (line.split() for line in cli("lesson").out.splitlines() if line.startswith("    python "))
    printed = subprocess.run([sys.executable, *command[1:]], capture_output=True, text=True, check=True).stdout
    assert Path(figures["reference"]).read_text() in printed and "def loss_and_gradient" in printed


def test_the_printed_command_repeats_the_run(cli, tmp_path):
    corpus = tmp_path / "toy's --corpus.txt"
    lines = cli("lesson", "--corpus", corpus).out.replace("\\\n", "").splitlines()
    command = next(line for line in lines if line.startswith("    gradgram train"))
    assert corpus.read_text().splitlines() == toy.sentences()
    run = cli(*shlex.split(command)[1:], "--json").json
    assert [run["history"][step]["train_loss"] for step in STEPS] == published(TRAINING)
    assert [run["history"][step]["valid_loss"] for step in STEPS] == published(HELD_OUT)
    assert (run["vocabulary"], run["count_table"]["valid_loss"]) == (34, published(1.159))


def test_the_corpus_replaces_no_other_text(cli, write):
    mine = write("my only copy\n")
    assert "other text" in cli("lesson", "--corpus", mine).error and mine.read_text() == "my only copy\n"
    again = write("\n".join(toy.sentences()) + "\n")
    assert cli("lesson", "--corpus", again).code == 0


def test_json(cli, figures):
    assert cli("lesson", "--json").json == figures | {"report": None}


def test_the_last_line_names_the_page(cli, tmp_path):
    page = tmp_path / "lesson.html"
    assert cli("lesson", "--report", page).out.splitlines()[-1].endswith(str(page))
    assert "<html" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("option", ["--corpus", "--report"])
def test_a_file_that_cannot_be_written_is_refused_first(cli, tmp_path, option):
    result = cli("lesson", option, tmp_path / "missing" / "file")
    assert "folder does not exist" in result.error and not result.out
