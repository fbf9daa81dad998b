"""The page in Chromium and in Firefox, on a laptop, a projector and a phone."""

import html
import math
import re
import subprocess
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gradgram as gg
from browsers import HEIGHT, launched
from gradgram.lesson import toy
from gradgram.lesson.figures import Lesson

BROWSERS, WIDTHS = ["chromium", "firefox"], [1366, 1024, 390]
VIEWS = ["learning", "table", "row", "cost", "knobs", "surprise", "memory", "fix"]
HOSTILE = ["</script>", "<img/src=x/onerror=alert(1)>", "[bold]", "\"'`\\", "__proto__", "constructor", "if", "<!--"]
HOSTILE += ["{{7*7}}", "datum.label", "&amp;", "语言"]
TOY = "\n".join(toy.sentences()[:100])


class Written(NamedTuple):
    subject: gg.Run | gg.Model
    path: Path


@pytest.fixture(scope="module")
def publish(tmp_path_factory):
    def write(subject, **options):
        gg.write_page(subject, path := tmp_path_factory.mktemp("page") / "page.html", **options)
        return Written(subject, path)

    return write


@pytest.fixture(scope="module")
def lesson(publish):
    return publish(Lesson().run)


@pytest.fixture(scope="module")
def words(real, publish):
    """Real words at order 3: the table overfits, and `train` goes on."""
    return publish(gg.train(real("tinyshakespeare.txt"), 3))


@pytest.fixture(scope="module")
def saved(real, publish, tmp_path_factory):
    """A counted model in which <unk> is often the likeliest token."""
    text, valid = real("tinyshakespeare.txt").read_text(), tmp_path_factory.mktemp("text") / "valid.txt"
    valid.write_text(text[-20_000:])
    return publish(gg.count(gg.Corpus.from_texts([text[:-20_000]], min_count=5), 3), valid=valid)


@pytest.fixture(scope="module")
def stopped(publish):
    """A run that stops far from the counts, beside two that fail and one that differs from it by a hair."""
    run = gg.train(gg.Corpus.from_texts([TOY]), optimizer="gd", lr=1, steps=30)
    return publish(run, compared=[run.again(lr=lr) for lr in (1.001, 5000, 6000)])


@pytest.fixture(scope="module")
def browsers(peer, program):
    peer("selenium")
    with launched("chromium", program) as chromium, launched("firefox", program) as firefox:
        yield {"chromium": chromium, "firefox": firefox}


@pytest.fixture(scope="class", params=list(product(BROWSERS, WIDTHS)), ids=lambda screen: "-".join(map(str, screen)))
def screen(request, browsers):
    name, width = request.param
    return browsers[name], width


@pytest.fixture
def page(request, screen):
    """The page that the test's class is about. It is loaded once for each browser, and put back for each test."""
    browser, width = screen
    yield browser.visit(request.getfixturevalue(request.cls.about).path, width)
    browser.checked()


def views(page):
    return page.js("return all('section').map((section) => section.id)")


def drawings(page):
    return page.js("return Object.fromEntries(all('[data-chart]').map((each) => [each.dataset.chart, each.innerHTML]))")


def changed(page, before):
    return {name for name, drawing in drawings(page).items() if drawing != before[name]}


def shades(page, passage):
    selector = f"[data-passage={passage}] span"
    return page.js("return all(arguments[0]).map((word) => getComputedStyle(word).backgroundColor)", selector)


def tip(page):
    """The figures that are shown, which must lie inside the window."""
    (box,) = page.boxes("#tip:not([hidden])")
    assert box["left"] >= 0 and box["right"] <= page.width and box["top"] >= 0 and box["bottom"] <= HEIGHT
    return page.text("#tip")


def go_to(page, step):
    page.click(f"[data-step='{step}']")


class TestTheLesson:
    about = "lesson"

    def test_it_has_the_lessons_figures(self, page):
        assert views(page) == VIEWS
        shown = [page.live(name) for name in ("step", "train", "valid", "token", "learned")]
        assert shown == ["3,000", "1.161", "1.162", "ball", "0.152"]
        assert page.texts("#surprise > p:first-of-type .token") == ["the", "a"]  # where more memory gains most
        assert "0.992" in page.text("#surprise") and len(page.texts("#knobs .failed")) == 1
        assert "In the end, yes." in page.text("#table") and "--order 3" in page.text("#fix")

    def test_the_controls_move_what_depends_on_them(self, page):
        before = drawings(page)
        page.focus("#step")
        page.press("HOME", "RIGHT")
        assert [page.live(name) for name in ("step", "train", "valid")] == ["1", "3.361", "3.362"]
        assert changed(page, before) == {"loss", "learned", "difference", "row", "gradient", "surprise", "push"}
        before = drawings(page)
        page.focus("#p")
        page.press("HOME", "RIGHT")
        assert (page.live("surprise"), page.live("push")) == (f"{math.log(500):.3f}", "−0.998")
        assert changed(page, before) == {"surprise", "push"}

    def test_focusing_the_top_bar_does_not_scroll(self, page):
        for control in ("#play", "#step", "#context"):
            page.js("scrollTo(0, 2000)")
            page.focus(control)
            page.settle()
            assert page.js("return scrollY") == 2000
        page.press("r")
        page.focus("#play")
        page.press("TAB", "LEFT")
        assert page.js("return [document.activeElement.id, scrollY]") == ["step", 2000]

    def test_keys_reach_rows_bars_and_tokens(self, page):
        page.click("#learning h2")  # the mouse rests on the page while the keys scroll it
        page.focus("[data-step='3000']")
        page.press("TAB", "DOWN", "ENTER")
        assert page.live("context") == "." and tip(page).startswith("“.” is seen 3,")
        page.press("RIGHT")
        assert tip(page) == "“the” after “.”: 0.626"
        page.press("TAB", "TAB", "TAB", "DOWN")  # past the other two maps
        assert tip(page).startswith("“a”: probability 0.246 counted 0.246")
        page.press("TAB", "TAB", "RIGHT", "RIGHT", "ENTER")
        assert page.live("context") == "a"
        page.focus("[data-chart=weight_decay]")
        page.press("TAB", "RIGHT", "RIGHT", "ENTER")
        _, before, token = page.texts("[data-passage=scored0] span")[:3]
        assert page.live("context") == before and tip(page).startswith(f"“{token}” after “{before}” surprise")
        (bar,), (word,) = page.boxes("nav"), page.boxes(".pointed")
        assert bar["bottom"] <= word["top"] and word["bottom"] <= HEIGHT + 1

    def test_a_touch_shows_figures(self, page):
        page.click("[data-chart=learned] .mark-rect > [aria-label]", 34, "touch")
        assert tip(page) == "“the” after “.”: 0.626" and page.live("context") == "."
        page.click("[data-chart=row] .role-mark > [aria-label]", 2, "touch")
        assert tip(page).startswith("“my”: probability 0.128")
        page.click("[data-passage=scored0] span", 5, "touch")
        assert re.search(r"surprise \d\.\d\d nats", tip(page))
        page.click("[data-chart=loss] .role-mark > [aria-label]", 1, "touch")
        assert tip(page) == "step 1 training: 3.361 held out: 3.362" and page.live("step") == "1"

    def test_labels_choose_their_rows(self, page):
        page.click("[data-chart=counted] .mark-text.role-mark > *", 2)
        assert page.live("context") == "a"
        page.click("[data-chart=frequency] .role-axis-label text", 1)
        assert page.live("context") == "."

    @pytest.mark.parametrize("slider", ["#step", "#p"])
    def test_a_slider_stops_the_replay(self, page, slider):
        page.click("#play")
        page.until("one('#step').value > 0 && one('#step').value < one('#step').max")
        assert page.text("#play") == "Pause"
        page.click(slider, across=0.7)
        set_by_hand = page.live("step"), page.live("p")
        page.js("await new Promise((done) => setTimeout(done, 400))")  # longer than a frame
        assert (page.live("step"), page.live("p")) == set_by_hand and page.text("#play") == "Play"

    def test_the_replay_ends_at_the_last_step(self, page):
        page.focus("#step")
        page.press("LEFT", "LEFT")
        page.click("#play")
        page.until("one('#play').textContent === 'Play'")
        assert page.live("step") == "3,000"

    def test_no_view_passes_the_last_step_off_as_another(self, page):
        own, counted = shades(page, "scored0"), shades(page, "scored1")
        assert "The bar is at" not in page.text("main")
        go_to(page, 0)
        assert "The table at step 0 loss 3.543" in page.text("#surprise")
        assert len(set(shades(page, "scored0"))) == 1 < len(set(own)) and shades(page, "scored1") == counted
        assert all("The bar is at step 0, but" in page.text(view) for view in ("#memory", "#fix"))
        assert "at its last step, 3,000" in page.text("#memory")
        assert "this model" not in "".join(page.texts("[data-chart=orders] text"))


class TestRealWords:
    about = "words"

    def test_the_title_names_the_text(self, page):
        assert "tinyshakespeare.txt" in page.driver.title and page.text("h1") == page.driver.title

    def test_it_says_what_the_fix_is(self, page, words):
        run = words.subject
        page.click(".warning button")
        (bar,), (heading,) = page.boxes("nav"), page.boxes("#fix h2")
        assert "overfits" in page.text(".warning") and bar["bottom"] <= heading["top"] < HEIGHT / 2
        rungs = page.figures("ladder")
        assert rungs[-1] == f"learned smoothing: kept: {run.ladder['learned']:.3f} nats"
        assert f"this table, at its last step ({run.history[-1].step}): {run.ladder['model']:.3f} nats" in rungs
        alike = run.model.info()["about"]["alike"]
        assert page.texts(".alike b") == list(alike)
        assert page.texts(".alike .token") == [word for others in alike.values() for word in others]

    def test_every_step_that_the_terminal_prints_can_be_chosen(self, page, words):
        run = words.subject
        assert f"best: step {run.best.step}" in page.texts("[data-chart=loss] text")
        said = page.js("""return all("[data-step]").map((button) => {
            button.click();
            return ["step", "valid"].map((name) => one(`[data-live=${name}]`).textContent);
        })""")
        assert said == [[f"{step:,}", f"{run.history[step].valid_loss:.3f}"] for step in run.shown_steps]
        assert run.best.step in run.shown_steps

    def test_the_weight_decay_chart_shows_held_out_loss(self, page):
        assert "held-out loss" in page.texts("[data-chart=weight_decay] text")
        table = page.texts("#knobs .columns > :last-child td")
        ends = [f"{label}: {loss}" for label, loss in zip(table[::4], table[2::4], strict=True)]
        assert page.figures("weight_decay")[-1].splitlines()[1:] == ends

    def test_a_context_can_be_looked_up_at_any_step(self, page, words):
        run = words.subject
        assert int(page.live("held").replace(",", "")) > 3000
        page.search("my lord,")
        assert "reads my lord, as lord ," in page.text("#row")
        page.search("thy father")
        (bar,), (heading,) = page.boxes("nav"), page.boxes("#row h2")
        assert bar["bottom"] <= heading["top"] < HEIGHT / 2 and "falls back" not in page.text("#row")
        go_to(page, 10)
        exact = run.replay(["thy father"], [10])
        assert page.live("context") == "thy father" and page.live("seen") == f"{exact.counts.sum():.0f} times"
        for chart, values in (("row", exact.probabilities), ("gradient", exact.gradient)):
            said = [re.match(r"“(.*)”: \w+ (.*)", text).groups() for text in page.figures(chart)]
            figures = [float(figure.replace("−", "-")) for _, figure in said]
            assert figures == pytest.approx(values[0, 0, run.vocabulary.ids([token for token, _ in said])], rel=0.05)

    def test_it_says_when_it_falls_back_to_a_shorter_context(self, page):
        page.search("purple sword")
        assert "purple sword is not among the" in page.text("#row") and page.live("context") == "sword"
        assert "These figures are from learned smoothing" in page.text("#row")
        page.search("zzsword")
        assert "falls back to a shorter one: no context" in page.text("#row")

    def test_contexts_are_suggested(self, page):
        page.click("#context")
        page.press("romeo")
        offered, (box,) = page.texts("#suggestions button"), page.boxes("#suggestions")
        assert len(offered) > 3 and all("romeo" in name.lower() for name in offered) and box["right"] <= page.width
        page.press("DOWN", "DOWN", "ENTER")
        assert page.live("context") == offered[1] and page.boxes("#suggestions:not([hidden])") == []
        page.click("#context")
        page.click("#suggestions button", 2, "touch")
        assert page.live("context") == page.texts("[data-chart=learned] .mark-text.role-mark > *")[2]

    def test_the_other_tokens_do_not_squash_the_bars(self, page, words):
        bar, band = page.boxes("[data-chart=row] .mark-rect > :first-child")
        assert bar["width"] > 0.7 * band["width"] and len(page.figures("row")) == 12
        rest = 1 - sum(p for _, p in words.subject.plain.predict("", 12))
        assert page.live("rest") == f"{rest:.0%}"

    def test_unknown_words_keep_their_spelling(self, page, words):
        unknown = page.texts(".shaded .unknown") + page.texts("#unknown .token")
        assert len(unknown) > 40 and not any(word in words.subject.vocabulary for word in unknown)
        assert len(page.texts("[data-passage=surprising] [data-word]")) == 10

    def test_it_does_not_promise_that_adam_steps_against_the_gradient(self, page):
        assert "momentum" in page.text("#row") and "pushed down" not in page.text("#row")


class TestASavedModel:
    about = "saved"

    def test_every_word_answers_a_click(self, page, saved):
        said = page.js("""const answers = [];
            for (const word of all("[data-word]")) {
                word.dispatchEvent(new MouseEvent("click", { bubbles: true }));
                answers.push(["#tip", "[data-live=context]", "[data-live=token]"].map((css) => one(css).textContent));
            }
            return answers""")
        assert len(said) > 200 and len({context for _, context, _ in said}) > 100
        for figures, context, likeliest in said:
            assert figures.splitlines()[0].endswith(f" after “{context}”")
            assert likeliest == saved.subject.predict(context.split())[0].token

    def test_the_table_shows_unk_where_it_is_likeliest(self, page, saved):
        contexts, cells = page.texts("[data-chart=learned] .mark-text.role-mark > *"), page.figures("learned")
        best = [(context, *saved.subject.predict(context.split())[0]) for context in contexts]
        assert "<unk>" in [token for _, token, _ in best]
        assert [f"“{token}” after “{context}”: {p:.3g}" in cells for context, token, p in best] == [True] * 24

    def test_a_word_can_be_looked_up(self, page, saved):
        page.search("purple-ish lord")
        token, p = saved.subject.predict(["</s>", "lord"])[0]  # no context has </s>, so this backs off
        assert "falls back to a shorter one: lord" in page.text("#row")
        assert (page.live("token"), page.live("learned")) == (token, f"{p:.3f}")


class TestARunThatStoppedShort:
    about = "stopped"

    def test_it_says_so_and_what_to_do(self, page, stopped):
        run = stopped.subject
        assert f"ends {run.history[-1].train_loss - run.train_floor:.3f} nats above the counts" in page.text("#table")
        assert "In the end, yes" not in page.text("#table")
        assert all(advice in page.text("#fix") for advice in ("without --plain", "gradgram count", "more --steps"))

    def test_no_line_looks_like_another_or_hides_it(self, page):
        assert page.texts("#knobs td")[3::4] == ["", "", "fails", "fails"]
        lines = page.js("""return all("[data-chart=compared] .mark-line path").map((line) =>
            ["stroke", "stroke-dasharray", "stroke-width"].map((name) => line.getAttribute(name)))""")
        colours, dashes, widths = zip(*lines, strict=True)
        assert len(set(colours)) == 4 and dashes[2] != dashes[3]
        assert (np.diff(np.array(widths, float)) < -1).all()  # each is drawn over a wider one

    def test_the_address_keeps_the_step_and_the_context(self, page):
        go_to(page, 10)
        page.search("red")
        page.until("location.hash === '#step=10&context=red'")
        page.open(page.path, page.width, "#step=10&context=red")
        assert (page.live("step"), page.live("context"), page.live("token")) == ("10", "red", "bus")
        page.js("location.hash = '#step=junk&context=%'")
        page.until("one('[data-live=step]').textContent === '30'")

    def test_printing_cuts_no_chart_off(self, page, program):
        """What falls off the paper is not among the text of the PDF."""
        command = [program("pdftotext"), "-bbox", "-", "-"]
        printed = subprocess.run(command, input=page.pdf(), capture_output=True, check=True).stdout.decode()
        paper = float(re.search(r'<page width="([\d.]+)"', printed)[1])
        words = re.findall(r'xMax="([\d.]+)" yMax="[\d.]+">(.*)</word>', printed)
        assert max(float(right) for right, _ in words) < paper - 20
        ends = page.js("""return all("[data-chart]").map((chart) => [...chart.querySelectorAll("text")]
            .filter((text) => text.textContent.length > 1 && text.getAttribute("opacity") !== "0")
            .sort((one, other) => other.getBoundingClientRect().right - one.getBoundingClientRect().right)[0]
            .textContent.split(" ").at(-1))""")
        assert [end for end in ends if end not in {html.unescape(word) for _, word in words}] == []


@pytest.mark.parametrize("name", BROWSERS)
def test_forced_colours_hide_no_text(name, stopped, peer, program):
    peer("selenium")
    with launched(name, program, forced_colours=True) as browser:
        for width in WIDTHS:
            page = browser.visit(stopped.path, width)
            assert page.js("return matchMedia('(forced-colors: active)').matches")
            assert page.lightness("h1", "color") == [255]
            assert set(page.lightness(".chart, .shaded", "backgroundColor")) == {255}
            assert max(page.lightness(".chart text", "fill") + page.lightness(".shaded span, mark", "color")) < 110
            assert len(set(shades(page, "scored0"))) > 3


def test_tokens_stay_text(write, cli, browsers, tmp_path):
    lines = (" ".join(np.random.default_rng(seed).permutation(HOSTILE)) for seed in range(40))
    text, path, model = write("\n".join(lines), "<i>.txt"), tmp_path / "page.html", tmp_path / "<b>.gg"
    shown = cli("train", text, "--tokens", "space", "--report", path, "-o", model).out
    assert "[bold]" in shown and "</script>" in shown
    assert cli("report", model, "-o", tmp_path / "model.html", "--valid", text).code == 0
    titles = {path: "Watch a model learn <i>.txt", tmp_path / "model.html": "Inside <b>.gg"}
    for browser, (path, title) in product(browsers.values(), titles.items()):
        page = browser.open(path, address="#context=%3Cimg%20src%3Dx%3E")
        assert page.text("h1") == title and page.live("typed") == "<img src=x>"
        assert {token[:8] for token in HOSTILE} <= {label[:8] for label in page.texts("[data-chart=learned] text")}
        assert set(HOSTILE) <= set(page.texts(".shaded span"))
        page.click("#context")
        assert set(HOSTILE) <= set(page.texts("#suggestions button"))
        page.search(HOSTILE[1])
        assert page.live("context") == HOSTILE[1]
        page.click(".shaded span", page.texts(".shaded span").index(HOSTILE[1]))
        assert HOSTILE[1] in tip(page) and page.texts("img") == [] and len(page.texts("script")) == 3
        page.checked()


@pytest.mark.parametrize(
    ("text", "options", "absent"),
    [
        ("a b\tc\n" * 30, "--tokens char --unit stream --order 3", []),
        ("a b c\nb c\n" * 15, "--order 1 --init-scale 1", []),
        ("a b c\nb c\n" * 15, "--order 8 --closed-vocab --steps 0", []),
        ("a b c\n", "", ["surprise", "fix"]),
        ("a", "--tokens char --unit stream --order 1 --closed-vocab", ["surprise", "memory", "fix"]),
        ("a b\nc d\n", "--min-count 5", []),
        ("a b c\n", "--unit stream", ["surprise", "fix"]),
    ],
)
def test_any_run_has_a_page(text, options, absent, write, cli, browsers, tmp_path):
    result = cli("train", write(text), *options.split(), "--report", path := tmp_path / "page.html")
    page = browsers["chromium"].open(path)
    assert result.code == 0 and views(page) == [view for view in VIEWS if view not in absent]
    for typed in ("a b", "z"):
        page.search(typed)
        page.checked()


@pytest.mark.parametrize("options", ["--lr 1e4", "--lr 1e300 --weight-decay 1"])
def test_a_run_that_diverged_has_a_page_that_says_so(options, write, cli, browsers, tmp_path):
    path = tmp_path / "page.html"
    result = cli("train", write(TOY), "--optimizer", "gd", "--steps", 50, *options.split(), "--report", path)
    page = browsers["chromium"].open(path)
    assert result.code == 1 and "diverged" in page.text(".warning") and "surprise" not in views(page)


def test_compared_runs_fill_the_knobs_view(write, cli, browsers, tmp_path):
    options = ["--optimizer", "gd", "--steps", 30, "--lr", 1, "--lr", 5000]
    runs = cli("train", write(TOY), *options, "--report", path := tmp_path / "page.html", "--json").json["runs"]
    cells = browsers["chromium"].open(path).texts("#knobs td")
    assert cells[::4] == ["rate 1", "rate 5000"] and cells[3::4] == ["", "fails"]
    assert cells[1::4] == [f"{run['history'][-1]['train_loss']:.3f}" for run in runs]


@pytest.mark.parametrize("name", ["test.arpa", "test_nounk.arpa"])
def test_another_tools_model_has_the_views_that_apply(name, real, write, cli, browsers, tmp_path):
    model, path, valid = real(f"arpa/{name}"), tmp_path / "page.html", write("looking on a little unheard loin\n")
    assert cli("report", model, "-o", path).code == 0
    assert views(browsers["chromium"].open(path)) == ["table", "row", "cost", "memory"]
    assert cli("report", model, "-o", path, "--valid", valid).code == 0
    page = browsers["chromium"].open(path)
    assert f"loss {cli('score', model, valid, '--json').json['loss']:,.3f}" in page.text("#surprise")
    assert page.live("token") == gg.load(model).predict(page.live("context").split())[0].token
