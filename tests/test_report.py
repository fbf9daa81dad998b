"""The figures behind a page, its charts in Python, and the notebook. test_page.py has the page in a browser."""

import base64
import gzip
import json
import math
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.lesson import toy
from gradgram.lesson.figures import Lesson
from gradgram.report import recording, rows
from gradgram.report.findings import Findings
from gradgram.text import visible
from test_subwords import byte_pairs

EXAMPLES = Path(__file__).parent.parent / "examples"
LINES = [" ".join(f"w{n}" for n in line) for line in np.random.default_rng(0).zipf(1.5, (400, 10)) % 300]


@pytest.fixture(scope="module")
def lesson():
    return Lesson().run


@pytest.fixture(scope="module")
def wide():
    """Far more tokens than a page shows."""
    return gg.train(gg.Corpus.from_texts(LINES, tokens="space"), plain=True)


def unpacked(text):
    return json.loads(gzip.decompress(base64.b64decode(text)))


def data_of(page):
    return unpacked(page.read_text("utf-8").partition('type="application/gzip">')[2].partition("<")[0])


def test_the_other_column_adds_up_the_rest(wide):
    found = Findings(wide)
    grid, whole = found.grid, wide.replay(found.grid.contexts, found.steps)
    ids, counted = wide.vocabulary.ids(grid.columns[:-1]), whole.counts / whole.counts.sum(axis=1, keepdims=True)
    for shown, full in ((grid.learned, whole.probabilities), (grid.counted, counted)):
        assert shown[..., :-1] == pytest.approx(full[..., ids], abs=1e-12)
        assert shown[..., -1] == pytest.approx(np.delete(full, ids, -1).sum(-1), abs=1e-12)


def test_no_token_is_spelled_like_the_other_column():
    assert visible.token(rows.OTHER) != rows.OTHER


@given(st.floats(1e-200, 1), st.floats(-1, 1), st.integers(0, 10))
def test_a_shortened_probability_keeps_the_digits_that_a_page_shows(p, offset, closeness):
    counted = p * (1 + offset / 10**closeness)
    short = float(rows._short(np.array(p), counted))
    assert short == pytest.approx(p, rel=0.0051) and short - counted == pytest.approx(p - counted, rel=0.006, abs=1e-15)
    assert f"{short:.3f}" == f"{p:.3f}" or abs(1000 * p % 1 - 0.5) < 1e-9


def test_close_ups_have_the_counts_of_the_text_and_the_rows_of_the_table():
    corpus = gg.Corpus.from_texts(LINES, tokens="space")
    run = gg.train(corpus, 3, valid=gg.Corpus.from_texts(["w1 w299 w298 new w2"], tokens="space"), steps=30)
    padded = [["<s>", *line.split(), "</s>"] for line in LINES]
    ngrams = Counter((tuple(line[max(at - 2, 0) : at]), line[at]) for line in padded for at in range(1, len(line)))
    data = unpacked(recording.packed(found := Findings(run), {}, 10**7))
    whole = [row for row in data["rows"] if row["seen"] is not None]
    assert {tuple(row["context"]) for row in whole} > {context for context, _ in ngrams}  # with some never seen
    for row in whole[::20] + [row for row in whole if not row["seen"]]:
        context = tuple(row["context"])
        assert row["counts"] == [ngrams[context, token] for token in row["tokens"]]
        assert row["seen"] == sum(count for (before, _), count in ngrams.items() if before == context)
        exact = run.replay([context], found.steps).probabilities[:, 0, run.vocabulary.ids(row["tokens"])]
        assert np.transpose(row["learned"]) == pytest.approx(exact, rel=0.0051)
    shorter = next(row for row in data["rows"] if row["context"] == ["w1"])
    backed_off = run.experiment.counted("kneser-ney", 3).predict(["unheard", "w1"], 12)
    assert shorter["tokens"] == [token for token, _ in backed_off]
    assert np.ravel(shorter["learned"]) == pytest.approx([p for _, p in backed_off], rel=0.0051)


def test_the_rarest_contexts_go_until_the_page_fits(wide):
    found = Findings(wide)
    whole = recording.packed(found, {}, 10**7)
    cut = recording.packed(found, {}, room := len(whole) - 3000)
    kept, every = unpacked(cut)["rows"], unpacked(whole)["rows"]
    assert len(cut) <= room and len(found.needed) <= len(kept) < len(every) and kept == every[: len(kept)]


def test_a_large_vocabulary_fits_3_mb_with_thousands_of_contexts(real, tmp_path):
    gg.write_page(gg.train(real("ptb.train.txt"), tokens="space", steps=60), path := tmp_path / "page.html")
    assert path.stat().st_size < 3e6 and len(data_of(path)["rows"]) > 2000


@pytest.mark.parametrize("unit", ["line", "stream"])
@pytest.mark.parametrize("kind", ["ids", "subwords"])
def test_ids_and_subwords_have_pages(kind, unit, peer, write, tmp_path):
    if kind == "ids":
        text, options = "\n".join(LINES).replace("w", ""), {"tokens": "ids", "vocab_size": 300}
    else:
        peer("tokenizers")
        text = "\n".join(toy.sentences()[:200])
        options = {"tokens": write(json.dumps(byte_pairs(text, 30)), "tokenizer.json")}
    run = gg.train(source := write(text), 3, unit=unit, steps=20, **options)
    for subject, valid in ((run, None), (run.model, source)):
        gg.write_page(subject, path := tmp_path / "page.html", valid=valid)
        data = data_of(path)
        assert data["passages"]["samples"] and len(data["passages"]["scored0"]) > 50
        assert all(
            data["rows"][word["row"]]["context"] == word["after"].split() for word in data["passages"]["scored0"]
        )


def test_very_long_tokens_are_cut_short(tmp_path):
    lines = [f"a {letter * 500_000} b" for letter in "xyz"] * 4
    gg.write_page(gg.train(gg.Corpus.from_texts(lines, tokens="space"), steps=3), path := tmp_path / "page.html")
    assert path.stat().st_size < 1.5e6 and "x" * 39 + "…" in path.read_text("utf-8")


def test_runs_that_differ_in_no_knob_are_all_compared(wide):
    (trials,) = Findings(wide, [wide.again(steps=5), wide.again(optimizer="gd", lr=0.1, steps=5)]).trials
    assert list(trials.runs) == ["run 1: adam", "run 2: adam", "run 3: gd"]


def test_the_most_surprising_words_are_those_that_explain_finds(write):
    model = gg.count(gg.Corpus.from_texts(LINES[:300], tokens="space"))
    found = Findings(model, valid=(valid := write("\n".join(LINES[300:]))))
    tokens = model.explain(valid)
    worst = max((token for token in tokens if not token.unknown), key=lambda token: token.surprise)
    surprises = [word.surprise for _, word in found.surprising]
    assert len(surprises) == 10 and surprises == sorted(surprises, reverse=True) and surprises[0] == worst.surprise
    assert set(found.unknown) == set(" ".join(LINES[300:]).split()) - set(model.vocabulary) != set()


def test_marks_are_the_runs_that_the_text_never_has(lesson):
    tokens = " ".join(toy.sentences()).split()[: len(lesson.experiment.training)]
    seen = set(zip(tokens, tokens[1:], tokens[2:], strict=False))
    words = [word for sample in Findings(lesson).samples for word in sample]
    assert [word.new for word in words] == [(*word.context, word.token) not in seen for word in words]
    assert 0 < sum(word.new for word in words) < len(words) / 2


def test_shades_are_the_models_surprises(wide):
    found = Findings(wide)
    words = found.scored[0].excerpt
    for word, by_step in zip(words, rows.surprises_by_step(wide, words, found.steps), strict=True):
        token = wide.vocabulary.index("<unk>" if word.unknown else word.token)
        assert word.surprise == pytest.approx(-math.log(wide.model.distribution(word.context)[token]), abs=1e-5)
        assert [by_step[0], by_step[-1]] == pytest.approx([math.log(len(wide.vocabulary)), word.surprise], abs=0.0051)


def test_both_models_read_the_same_stream(lesson):
    own, longer = ([word.token for word in scored.words] for scored in Findings(lesson).scored)
    assert own == longer == " ".join(toy.sentences()).split()[-len(own) :]


def test_the_extra_work_is_bounded(wide, monkeypatch):
    monkeypatch.setattr("gradgram.report.trials._SAMPLE", 1000)
    found = Findings(wide)
    assert 900 < found.orders.tokens < 1100 < len(wide.experiment.training)
    rates, scales, _ = found.trials
    assert [run.diverged for run in rates.runs.values()] == [False, False, False, True]
    assert scales.miniature and all(len(run.vocabulary) < len(wide.vocabulary) for run in scales.runs.values())


def test_charts_can_be_changed_and_saved(lesson, tmp_path):
    charts = gg.charts(lesson, step=77, context="red")
    assert all(chart.to_dict(validate=True) for chart in charts.values()) and len(charts) == 14
    charts["row"].properties(title="Mine").save(tmp_path / "row.svg")
    drawn = (tmp_path / "row.svg").read_text("utf-8")
    row = np.exp(lesson.logits("red", step=77))
    assert ">Mine<" in drawn and ">bus<" in drawn and f"“bus”: probability {row.max() / row.sum():.3g}" in drawn
    assert set(gg.charts(lesson.model)) == {"learned", "row", "frequency", "surprise", "push"}


def test_the_readmes_picture_can_be_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["picture.py", str(path := tmp_path / "picture.png")])
    runpy.run_path(str(EXAMPLES / "picture.py"))
    assert path.read_bytes().startswith(b"\x89PNG") and path.stat().st_size > 20_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: gg.charts(run, step=3001), "steps 0 to 3000"),
        (lambda run: gg.charts(run, step=-1), "steps 0 to 3000"),
        (lambda run: gg.charts(run, context="unicorn"), "'the'"),
        (lambda run: gg.charts(run.model, step=1), "keeps no steps"),
        (lambda run: gg.charts("model.gg"), "Give a Run or a Model"),
    ],
)
def test_charts_refuse_what_they_cannot_show(call, message, lesson):
    with pytest.raises(gg.GradgramError, match=message):
        call(lesson)


def test_a_page_that_cannot_be_made_is_refused_before_any_work(write, cli, tmp_path, monkeypatch):
    missing, text = tmp_path / "missing.txt", write("a b\n")
    for command in (("train", missing, "--report"), ("report", missing, "-o")):
        assert "folder does not exist" in cli(*command, tmp_path / "no" / "page.html").error
        assert ".html" in cli(*command, text).error and text.read_text() == "a b\n"
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "vl_convert", None)
            assert 'pip install ".[report]"' in cli(*command, tmp_path / "page.html").error


def test_held_out_text_must_be_there(lesson, write, tmp_path):
    for valid, message in ((write("\n"), "no text"), (tmp_path / "missing.txt", "missing.txt")):
        with pytest.raises(gg.GradgramError, match=message):
            gg.write_page(lesson.model, tmp_path / "page.html", valid=valid)
    assert not (tmp_path / "page.html").exists()


def test_without_the_extra_jupyter_shows_the_plain_repr(lesson, monkeypatch):
    monkeypatch.setitem(sys.modules, "altair", None)
    assert [thing._repr_html_() for thing in (lesson, lesson.model, lesson.model.score("a fox"))] == [None] * 3


def test_the_example_notebook_runs(peer, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = peer("nbformat").read(EXAMPLES / "learning.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    peer("nbclient").execute(notebook, cwd=tmp_path, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    run, model, sentence, salad, _ = (out.data["text/html"] for out in outputs if "text/html" in out.get("data", {}))
    assert "1.162" in run and "image/png" in run and "gradient descent" in model and "image/png" in model
    assert "perplexity" in sentence and sentence != salad
    assert (tmp_path / "learning.html").exists() and "My first" in (tmp_path / "loss.svg").read_text("utf-8")
