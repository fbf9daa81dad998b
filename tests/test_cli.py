"""The command line: help, refusals of bad options, and users' text staying text."""

import re
import sys

import pytest

import gradgram as gg
from judges import prose

LOADED = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"


@pytest.mark.parametrize("arguments", [["--help"], ["count", "--help"]], ids=" ".join)
def test_help_imports_nothing_heavy(arguments, shell):
    result = shell(*arguments, before=LOADED)
    assert result.code == 0 and "Usage" in result.out
    assert "click" in result.err.split() and {"numba", "numpy"}.isdisjoint(result.err.split())


def test_version(cli):
    assert cli("--version").out == f"gradgram {gg.__version__}\n"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("count TEXT --order 0", "--order"),
        ("count TEXT --order many", "--order"),
        ("count TEXT --prune 2,1", "--prune"),
        ("count TEXT --prune 0,0,0,1", "--prune"),
        ("count TEXT --smoothing add-k --k nan", "--k"),
        ("count TEXT --k 1", "--smoothing add-k"),
        ("count TEXT --tokens words", "--tokens"),
        ("count TEXT --tokens absent.json", "absent.json"),
        ("count TEXT --closed-vocab --min-count 2", "--closed-vocab"),
        ("count TEXT --encoding klingon", "--encoding"),
        ("count TEXT --encoding base64", "--encoding"),
        ("count TEXT --memory 10M", "--memory"),
        ("count TEXT --memory lots", "--memory"),
        ("count TEXT --work-dir absent", "--work-dir"),
        ("count TEXT --valid absent.txt", "absent.txt"),
        ("count TEXT -o model.bin", ".gg"),
        ("count TEXT -o absent/m.gg", "folder"),
        ("count", "--help"),
        ("score MODEL TEXT --each --explain", "Choose one"),
        ("score absent.gg TEXT", "absent.gg"),
        ("score . TEXT", "cannot be read"),
        ("predict MODEL --top -1", "--top"),
        ("sample MODEL -n 0", "-n"),
        ("sample MODEL --top-p 0", "--top-p"),
        ("sample MODEL --temperature -1", "--temperature"),
        ("sample MODEL --length 2 --min-length 3", "--min-length"),
        ("sample MODEL --unlike absent.txt", "absent.txt"),
        ("convert MODEL m.gg.gz", ".arpa.gz"),
    ],
)
def test_a_bad_option_gets_one_line(command, named, write, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gg.count(write(prose(0), "TEXT"), output="m.gg")
    assert named in cli(*command.replace("MODEL", "m.gg").split()).error


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [("tokenizers", "tokenizers", ["text.txt", "--tokens", "a.json"]), ("pyarrow.parquet", "parquet", ["a.parquet"])],
)
def test_a_missing_extra_names_its_command(module, extra, arguments, write, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    for name in ("text.txt", "a.json", "a.parquet"):
        write("{}", name)
    assert f'pip install ".[{extra}]"' in cli("count", *arguments).error


def test_tokens_stay_text(write, cli, tmp_path):
    gg.count(text := write("[bold] \x1b[31m :smile:"), tokens="space", output=(model := tmp_path / "m.gg"))
    for command in (["predict", "--top", 0], ["sample", "--temperature", 0], ["score", text, "--explain"]):
        out = cli(command[0], model, *command[1:]).out
        assert "[bold]" in out and ":smile:" in out and "\\x1b[31m" in out and "\x1b" not in out


def test_info_and_count_describe_the_model(write, cli, tmp_path):
    counted = cli("count", write("a b\na c"), "--order", 2, "-o", tmp_path / "m.gg").out
    assert counted == cli("info", tmp_path / "m.gg").out
    assert re.search(r"n-grams +5 \+ 5\n", counted)  # with </s> and <unk>; then <s> a, a b, a c, b </s> and c </s>
