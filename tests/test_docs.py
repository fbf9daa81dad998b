"""Run the manual's examples, and hold what it says to the code. CONTRIBUTING.md gives the conventions."""

import json
import os
import random
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

import gradgram as gg
from gradgram.cli.app import app
from gradgram.lesson import toy
from test_subwords import byte_pairs

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(
    r"^(?P<excuse><!-- not run: .+ -->\n)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```\n"
    r"(\n```text\n(?P<output>(?s:.*?))^```\n)?",
    re.MULTILINE,
)


class Example(NamedTuple):
    excuse: str | None
    language: str
    code: str
    output: str | None


def examples(page):
    found = [Example(**match.groupdict()) for match in FENCE.finditer(page.read_text(encoding="utf-8"))]
    return [example for example in found if example.language != "text"]


def sample_files():
    """The files that examples may take for granted."""
    rng, sentences = random.Random(0), toy.sentences()
    syllables = [consonant + vowel for consonant in "bdklmnrst" for vowel in "aeio"]
    return {
        "names.txt": ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(500)],
        "train.txt": sentences[:3000],
        "valid.txt": sentences[3000:3500],
        "test.txt": sentences[3500:],
        "words.txt": sorted({*" ".join(sentences).split(), "zebra"}),
        "docs.jsonl": [json.dumps({"id": id, "text": text}) for id, text in enumerate(["", *sentences[-20:]])],
        "tokenizer.json": [json.dumps(byte_pairs(" ".join(sentences[:100]), 30))],
    }


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, lines in sample_files().items():
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def run_shell(bash, code):
    """A cluster gets a free port in place of Dask's usual one, and nothing that the example starts outlives it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        code = code.replace("8786", str(probe.getsockname()[1]))
    with subprocess.Popen([bash, "-e", "-o", "pipefail", "-c", code], start_new_session=True) as process:
        try:
            assert process.wait(timeout=600) == 0, code
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_printed(shown, printed):
    lines = iter(printed.splitlines())
    for line in shown.splitlines():
        assert line == "..." or line in lines, f"{line!r} is not printed, or not in this order:\n{printed}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if not all(example.excuse for example in examples(page))],
    ids=lambda page: page.name,
)
def test_examples_run_and_print_what_is_shown(page, folder, program, capfd):
    names = {}
    for example in examples(page):
        if example.excuse:
            continue
        assert example.language in ("sh", "python"), f"Tag this block sh, python or text:\n{example.code}"
        capfd.readouterr()
        if example.language == "sh":
            run_shell(program("bash"), example.code)
        else:
            exec(compile(example.code, f"an example in {page.name}", "exec"), names)
        assert_printed(example.output or "", capfd.readouterr().out)


def test_the_readmes_first_command_prints_what_is_shown(folder, cli):
    first = examples(ROOT / "README.md")[0]
    assert_printed(first.output, cli(*shlex.split(first.code.partition(".venv/bin/gradgram")[2])).out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_every_command_option_method_and_key(folder, cli):
    commands = app.commands
    names = [f"gradgram {name}" for name in commands] + [f"gg.{name}" for name in dir(gg) if name.islower()]
    names += [flag for command in commands.values() for part in command.params for flag in part.opts if flag[0] == "-"]
    names += [f"`{name}" for name in vars(gg.Model) if not name.startswith("_")]
    for command in ("train train.txt", "count train.txt -o m.gg", "score m.gg test.txt"):
        names += [f"`{key}`" for key in cli(*command.split(), "--json").json]
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in names if name not in reference and "__" not in name] == []
