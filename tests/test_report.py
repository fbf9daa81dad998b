"""The page in a real browser, the figures behind it, its charts in Python, and the notebook."""

import json
import math
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import gradgram as gg
from gradgram.lesson import toy
from gradgram.report.findings import Findings
from gradgram.report.rows import OTHER
from gradgram.text import visible

EXAMPLES = Path(__file__).parent.parent / "examples"
VIEWS = ["learning", "table", "row", "cost", "knobs", "surprise", "memory"]
HOSTILE = ["</script>", "<img/src=x/onerror=alert(1)>", "[bold]", "\"'`\\", "__proto__", "constructor", "if", "<!--"]
HOSTILE += ["{{7*7}}", "datum.label", "&amp;", "语言"]
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def lesson():
    corpus = gg.Corpus.from_texts(toy.sentences(), tokens="space", unit="stream", closed_vocab=True)
    return gg.train(corpus, optimizer="gd", lr=10, steps=3000, init_scale=0.1)


@pytest.fixture(scope="module")
def wide():
    """Far more tokens than a page shows."""
    lines = np.random.default_rng(0).zipf(1.5, (400, 10)) % 300
    return gg.train(gg.Corpus.from_texts((" ".join(f"w{n}" for n in line) for line in lines), tokens="space"))


@pytest.fixture(scope="module")
def browser(peer, program):
    with peer("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program("chromium"), args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def visit(browser):
    """Open a page with no network. It must draw every chart, fit its window, fetch nothing and log nothing."""
    context, faults = browser.new_context(offline=True), []
    context.route(re.compile("^(?!file:)"), lambda route: route.abort())
    context.set_default_timeout(120_000)

    def open_page(path, width=1366):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(error))
        page.add_init_script("addEventListener('error', () => (document.body.dataset.ready = 'broken'))")
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        assert not faults
        charts = json.loads(page.locator("#data").text_content())["charts"]
        assert page.locator("[data-chart]").count() == len(charts)
        for name in charts:
            assert page.locator(f"[data-chart={name}] svg .role-mark > *").count(), name
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "undefined" not in page.inner_text("body") and path.stat().st_size < 4e6
        return page

    yield open_page
    context.close()
    assert not faults


def views(page):
    return [section.get_attribute("id") for section in page.locator("section").all()]


def live(page, name):
    return page.locator(f"[data-live={name}]").first.text_content()


def drawing(page, name):
    return page.locator(f"[data-chart={name}] svg").inner_html()


def labels(page, name):
    return page.locator(f"[data-chart={name}] .role-axis-label text").all_text_contents()


def check_controls(page):
    """The slider moves what depends on the step, and a click on a row what depends on the context."""
    before = {name: drawing(page, name) for name in ("loss", "learned", "difference", "row", "gradient", "counted")}
    page.locator("#step").fill("1")
    assert live(page, "step") == "1"
    assert [name for name in before if drawing(page, name) == before[name]] == ["counted"]
    before = {name: drawing(page, name) for name in ("counted", "row", "gradient", "frequency", "loss")}
    cells, contexts = page.locator("[data-chart=learned] .role-mark path"), page.locator("option").all_text_contents()
    cells.nth(cells.count() // len(contexts) * 2 + 5).click()  # in the third row
    assert live(page, "context") == page.input_value("#context") == contexts[2]
    assert [name for name in before if drawing(page, name) == before[name]] == ["loss"]


def test_the_lessons_page_replays_its_run(lesson, visit, tmp_path):
    gg.write_page(lesson, path := tmp_path / "page.html")
    page = visit(path)
    assert views(page) == VIEWS
    assert [live(page, name) for name in ("step", "train", "valid", "token", "learned")] == [
        "3,000",
        "1.161",
        "1.162",
        "ball",
        "0.152",
    ]
    assert page.locator("#surprise p .token").all_text_contents()[:2] == ["the", "a"]  # where more memory gains most
    assert "0.992" in page.inner_text("#surprise") and page.locator("#knobs .failed").count() == 1
    check_controls(page)
    assert (live(page, "train"), live(page, "valid")) == ("3.361", "3.362")
    before = drawing(page, "surprise")
    page.locator("#p").fill("0.25")
    assert (live(page, "surprise"), live(page, "push")) == (f"{math.log(4):.3f}", "−0.750")
    assert drawing(page, "surprise") != before
    page.locator("#step").fill(str(int(page.get_attribute("#step", "max")) - 2))
    page.click("#play")
    page.wait_for_selector("#play:not(.playing)")
    assert live(page, "step") == "3,000"


def test_a_real_texts_page_works_on_a_phone(real, cli, visit, tmp_path):
    result = cli("train", real("tinyshakespeare.txt"), "--report", path := tmp_path / "page.html", "--json")
    page = visit(path, width=390)
    assert views(page) == VIEWS and str(path) in result.err
    assert live(page, "valid") == f"{result.json['history'][-1]['valid_loss']:.3f}"
    assert labels(page, "learned").count("all others") == 1 and "overfits" in page.inner_text("#learning")
    check_controls(page)


def test_tokens_stay_text(write, cli, visit, tmp_path):
    lines = (" ".join(np.random.default_rng(seed).permutation(HOSTILE)) for seed in range(40))
    text, path, model = write("\n".join(lines)), tmp_path / "page.html", tmp_path / "<b>.gg"
    shown = cli("train", text, "--tokens", "space", "--report", path, "-o", model).out
    assert "[bold]" in shown and "</script>" in shown
    assert cli("report", model, "-o", tmp_path / "model.html", "--valid", text).code == 0
    for page in map(visit, (path, tmp_path / "model.html")):
        assert set(HOSTILE) <= set(page.locator("option").all_text_contents())
        assert {token[:8] for token in HOSTILE} <= {label[:8] for label in labels(page, "learned")}  # long ones are cut
        assert set(HOSTILE) <= set(page.locator("#surprise .passage span").all_text_contents())
        page.select_option("#context", label=HOSTILE[1])
        assert live(page, "context") == HOSTILE[1]
        at = page.locator("option").all_text_contents().index(HOSTILE[1])
        cells = page.locator("[data-chart=learned] .role-mark path")
        cells.nth(cells.count() // page.locator("option").count() * at + 1).hover()
        assert HOSTILE[1] in page.inner_text("#vg-tooltip-element")
        assert page.locator("img").count() == 0 and page.locator("script").count() == 3
    assert page.inner_text("h1") == "Inside <b>.gg"


@pytest.mark.parametrize(
    ("text", "options", "absent"),
    [
        ("a b\tc\n" * 30, "--tokens char --unit stream --order 3", []),
        ("a b c\nb c\n" * 15, "--order 1 --init-scale 1", []),
        ("a b c\nb c\n" * 15, "--order 8 --closed-vocab --steps 0", []),
        ("a b c\n", "", ["surprise"]),
        ("a", "--tokens char --unit stream --order 1 --closed-vocab", ["surprise", "memory"]),
        ("a b\nc d\n", "--min-count 5", []),
        ("a b c\n", "--unit stream", ["surprise"]),
    ],
)
def test_any_run_has_a_page(text, options, absent, write, cli, visit, tmp_path):
    result = cli("train", write(text), *options.split(), "--report", path := tmp_path / "page.html")
    assert result.code == 0 and views(visit(path)) == [view for view in VIEWS if view not in absent]


@pytest.mark.parametrize("options", ["--lr 1e4", "--lr 1e300 --weight-decay 1"])
def test_a_run_that_diverged_has_a_page_that_says_so(options, write, cli, visit, tmp_path):
    text, path = write("\n".join(toy.sentences()[:100])), tmp_path / "page.html"
    result = cli("train", text, "--optimizer", "gd", "--steps", 50, *options.split(), "--report", path)
    page = visit(path)
    assert result.code == 1 and "diverged" in page.inner_text(".warning") and "surprise" not in views(page)


def test_compared_runs_fill_the_knobs_view(write, cli, visit, tmp_path):
    text, path = write("\n".join(toy.sentences()[:100])), tmp_path / "page.html"
    options = ["--optimizer", "gd", "--steps", 30, "--lr", 1, "--lr", 5000]
    runs = cli("train", text, *options, "--report", path, "--json").json["runs"]
    cells = visit(path).locator("#knobs td").all_text_contents()
    assert cells[::4] == ["rate 1", "rate 5000"] and cells[3::4] == ["", "fails"]
    assert cells[1::4] == [f"{run['history'][-1]['train_loss']:.3f}" for run in runs]


@pytest.mark.parametrize("name", ["test.arpa", "test_nounk.arpa"])
def test_another_tools_model_has_the_views_that_apply(name, real, write, cli, visit, tmp_path):
    model, path, valid = real(f"arpa/{name}"), tmp_path / "page.html", write("looking on a little unheard loin\n")
    assert cli("report", model, "-o", path).code == 0
    assert views(visit(path)) == ["table", "row", "cost", "memory"]
    assert cli("report", model, "-o", path, "--valid", valid).code == 0
    page = visit(path)
    assert f"loss {cli('score', model, valid, '--json').json['loss']:,.3f}" in page.inner_text("#surprise")
    assert live(page, "token") == gg.load(model).predict(live(page, "context").split())[0].token


def test_the_other_column_adds_up_the_rest(wide):
    rows = Findings(wide).rows
    whole = wide.replay(rows.contexts, rows.steps)
    for grid in (rows.common, rows.likely):
        for row, names in enumerate(grid.names):
            ids = wide.vocabulary.ids(names[:-1])
            counted = whole.counts / whole.counts.sum(axis=1, keepdims=True)
            pairs = (grid.learned, whole.probabilities), (grid.gradient, whole.gradient), (grid.counted, counted)
            for shown, full in pairs:
                assert shown[..., row, :-1] == pytest.approx(full[..., row, ids], abs=1e-12)
                assert shown[..., row, -1] == pytest.approx(np.delete(full[..., row, :], ids, -1).sum(-1), abs=1e-12)


def test_no_token_is_spelled_like_the_other_column():
    assert visible.token(OTHER) != OTHER


def test_marks_are_the_runs_that_the_text_never_has(lesson):
    tokens = " ".join(toy.sentences()).split()[: len(lesson.experiment.training)]
    seen = set(zip(tokens, tokens[1:], tokens[2:], strict=False))
    words = [word for sample in Findings(lesson).samples for word in sample[2:]]
    assert [word.new for word in words] == [(*word.context, word.token) not in seen for word in words]
    assert 0 < sum(word.new for word in words) < len(words) / 2


def test_shades_are_the_models_surprises(wide):
    for word in Findings(wide).readings[0].excerpt:
        probability = wide.model.distribution(word.context)[wide.vocabulary.index(word.token)]
        assert word.surprise == pytest.approx(-math.log(probability), abs=1e-5)


def test_the_extra_work_is_bounded(wide, monkeypatch):
    monkeypatch.setattr("gradgram.report.trials._SAMPLE", 1000)
    found = Findings(wide)
    assert 900 < found.orders.tokens < 1100 < len(wide.experiment.training)
    rates, scales, _ = found.trials
    assert [run.diverged for run in rates.runs.values()] == [False, False, False, True]
    assert scales.miniature and all(len(run.vocabulary) < len(wide.vocabulary) for run in scales.runs.values())


def test_charts_can_be_changed_and_saved(lesson, tmp_path):
    charts = gg.charts(lesson, step=77, context="red")
    assert all(chart.to_dict(validate=True) for chart in charts.values()) and len(charts) == 13
    charts["row"].properties(title="Mine").save(tmp_path / "row.svg")
    drawn = (tmp_path / "row.svg").read_text("utf-8")
    row = np.exp(lesson.logits("red", step=77))
    assert ">Mine<" in drawn and ">bus<" in drawn and f"model: {row.max() / row.sum():.3g}" in drawn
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
