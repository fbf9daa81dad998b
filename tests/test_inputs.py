"""Which files a command reads, and that it destroys none of them."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import gradgram as gg
from gradgram.runtime import files
from gradgram.text import sources
from gradgram.text.sources import Reader
from judges import arrays, prose, spelled

TEXT, OTHER = prose(1), prose(2)
RECORDS = "".join(json.dumps({"text": line}) + "\n" for line in TEXT.splitlines())


@pytest.fixture
def data(tmp_path, write):
    """A folder with one text."""
    (tmp_path / "data").mkdir()
    write(TEXT, "data/a.txt")
    return tmp_path / "data"


@pytest.fixture
def model(tmp_path):
    gg.count(gg.Corpus.from_texts(TEXT.splitlines()), output=tmp_path / "m.gg")
    return tmp_path / "m.gg"


@pytest.mark.parametrize("given", ["", "*.txt", "**"])
@pytest.mark.parametrize("command", ["count", "train"])
def test_held_out_text_is_left_out_of_a_folder_or_glob(command, given, data, write, cli):
    valid = write(OTHER, "data/valid.txt")
    options = "--valid", data / ".." / "data" / "valid.txt", "--json"
    result = cli(command, data / given, *options)
    assert result.json == cli(command, data / "a.txt", *options).json
    assert f"Skipping {valid} (held out" in result.err and "a.txt as plain text" in result.err


def test_so_are_tuning_text_a_held_out_folder_and_a_word_list(data, write):
    (data / "dev").mkdir()
    tune, words = write(OTHER, "data/tune.txt"), write("\n".join(set(TEXT.split())), "data/words.txt")
    write(OTHER, "data/dev/b.txt")
    options = {"smoothing": "learned", "tune": tune, "valid": data / "dev", "vocab": words}
    assert arrays(gg.count(data, 2, **options)) == arrays(gg.count(data / "a.txt", 2, **options))


def test_one_file_or_folder_can_be_named_as_both(data, cli):
    own = gg.count(data).score(TEXT).loss
    for name in (data, data / "a.txt"):
        assert cli("count", name, "--valid", name, "--json").json["valid"]["loss"] == pytest.approx(own)


@pytest.mark.parametrize("command", ["count", "train"])
def test_held_out_text_is_left_out_of_a_glob_that_the_shell_expands(command, data, write, cli):
    options = "--valid", (valid := write(OTHER, "data/valid.txt")), "--json"
    result = cli(command, *sorted(data.glob("*.txt")), *options)
    assert result.json == cli(command, data / "a.txt", *options).json
    assert f"Skipping {valid} (held out)" in result.err


@pytest.mark.parametrize("given", ["", "*"])
def test_standard_output_is_never_read(given, data, model):
    """The output sorts last, so that it would hold rows by the time that it was opened."""
    with (data / "z.txt").open("wb") as out:
        out.write(OTHER.encode())
        out.flush()
        names = sorted(data.iterdir()) if given else [data]
        subprocess.run([sys.executable, "-m", "gradgram", "score", model, *names, "--each"], stdout=out, timeout=300)
    assert (data / "z.txt").read_text().count("\n") == OTHER.count("\n") + TEXT.count("\n")


@pytest.mark.parametrize("name", ["m.lm", "m.arpa.gz", "m.gg"])
@pytest.mark.parametrize("tokens", ["space", "word"])
def test_a_model_in_the_folder_is_skipped(name, tokens, data, cli):
    first, second = (cli("count", data, "--tokens", tokens, "-o", data / name, "--json") for _ in range(2))
    assert first.json == second.json and f"{name} (a model)" in second.err


def test_what_lies_beside_a_data_set_is_skipped(data, write, cli):
    expected = cli("count", data, "--json").json
    write("# About\nsome words\n", "data/README.md")
    write('{\n "rows": 60,\n "features": {"text": {"dtype": "string"}}\n}', "data/dataset_info.json")
    write("file,label\na.txt,1\n", "data/labels.csv")
    write(b"\x89PNG\r\n\x1a\n\0\0", "data/logo.png")
    write(b"\1" + bytes(20), "data/Thumbs.db")
    assert cli("count", data, "--json").json == expected
    write(RECORDS, "data/b.jsonl")
    result = cli("count", data, "--json")
    assert result.json == expected and "b.jsonl as JSON lines" in result.err
    assert "a.txt (plain text beside records)" in result.err and "labels.csv (no field 'text')" in result.err


def test_a_folder_with_nothing_to_read_says_why(data, model, write, cli):
    (data / "a.txt").unlink()
    model.rename(data / "m.gg")
    assert "m.gg (a model)" in cli("count", data).error
    write("id,body\n1,a b\n", "data/a.csv")
    assert "no field 'text' among ['id', 'body']" in cli("count", data).error


def test_each_file_is_read_once(data, tmp_path):
    expected = spelled(gg.read(data))
    (tmp_path / "v2").mkdir()
    os.link(data / "a.txt", tmp_path / "v2" / "hard.txt")
    (tmp_path / "latest").symlink_to(data)
    (data / "loop").symlink_to(tmp_path)
    (data / "broken").symlink_to("nowhere")
    for given in (tmp_path, [data, data / "a.txt"], [data / "a.txt"] * 2, tmp_path / "*" / "*.txt"):
        assert spelled(gg.read(given)) == expected


def test_a_field_that_nothing_has_is_an_error(data, model, write, cli, shell):
    for command in (["count"], ["train"], ["score", model], ["filter", model, "--keep", 1]):
        assert "plain text, with no such field" in cli(*command, data, "--field", "nosuch").error
    assert "no such field" in shell("count", "-", "--field", "nosuch", input=b"a b\n").error
    with pytest.raises(gg.GradgramError, match="no such field"):
        gg.read(data, field="nosuch")
    counted = gg.count(write(RECORDS.replace('"text"', '"body"'), "b.jsonl"), field="body", valid=data)
    assert counted.score(data) == gg.load(model).score(data)  # a model's own field does not bar plain text


def archive(kind):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w") as packed:
            packed.writestr("a.txt", TEXT)
    else:
        with tarfile.open(fileobj=data, mode="w:gz") as packed:
            packed.addfile(tarfile.TarInfo("a.txt"))
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", archive("zip"), "an archive"),
        ("a.xlsx", archive("zip"), "an archive"),
        ("a.tar.gz", archive("tar"), "an archive"),
        ("a.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF", "a picture"),
        ("a.binary", b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary"),
        ("train.bin", b"\1\0\2\0", "--tokens ids"),
        ("a.txt", b"a few words\n" * 200_000 + b"caf\xe9\n", "line 200001: this is not utf-8"),
        ("a.txt", b"a\nb\nc\0\n", "line 3: it has a NUL"),
        ("a.txt", b"a\n\xe2\x82", "line 2: this is not utf-8"),
    ],
    ids=range(9),
)
def test_what_is_not_text_gets_its_real_cause(name, content, cause, write, cli):
    assert cause in cli("count", write(content, name)).error


def test_a_string_that_names_a_file_is_not_scored(model, write, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write(TEXT, "valid.txt"), write(TEXT, "the")
    loaded = gg.load(model)
    for method in (loaded.score, loaded.explain, lambda text: list(loaded.score_each(text))):
        with pytest.raises(gg.GradgramError, match=r"Path\('valid.txt'\).*\['valid.txt'\]"):
            method("valid.txt")
    assert loaded.score(["valid.txt"]).tokens < 5 < loaded.score(Path("valid.txt")).tokens
    assert loaded.score("the").tokens == 2 and loaded.score("other.txt").tokens


def test_a_missing_row_is_an_empty_document(model, peer):
    arrow, pandas, loaded = peer("pyarrow"), peer("pandas"), gg.load(model)
    rows, expected = [None, "the cat", None, "a"], list(loaded.score_each(["", "the cat", "", "a"]))
    columns = [rows, iter(rows), arrow.array(rows), arrow.chunked_array([rows[:2], rows[2:]]), iter(arrow.array(rows))]
    columns += [pandas.Series(rows, index=[7, 5, 3, 1], dtype=kind) for kind in (None, object, "string")]
    for column in columns:
        assert list(loaded.score_each(column)) == expected
    assert spelled(gg.Corpus.from_texts(arrow.array(rows))) == spelled(gg.Corpus.from_texts(["the cat", "a"]))
    for table in (pandas.DataFrame({"text": rows}), arrow.table({"text": rows}), {"text": rows}):
        with pytest.raises(gg.GradgramError, match="Give a string"):
            loaded.score(table)


COMMANDS = [
    "count TEXT -o TEXT",
    "count FOLDER -o TEXT",
    "count TEXT -o LINK",
    "count OTHER --valid TEXT -o TEXT",
    "count OTHER --vocab TEXT -o TEXT",
    "train TEXT -o TEXT",
    "train PAGE --report PAGE",
    "mix MODEL MODEL --tune TEXT -o TEXT",
    "mix MODEL MODEL --valid TEXT -o TEXT",
    "prune MODEL --ngrams 50 --valid TEXT -o TEXT",
    "report MODEL --valid PAGE -o PAGE",
    "filter MODEL TEXT --keep 0.5 -o TEXT",
    "filter MODEL FOLDER --keep 0.5 -o TEXT",
    "filter MODEL OTHER --keep 0.5 -o MODEL",
    "score MODEL RECORDS --each -o RECORDS",
    "lesson --corpus TEXT",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_destroys_an_input(command, data, model, write, cli, tmp_path):
    paths = {
        "TEXT": write(OTHER, "data/c.lm"),
        "PAGE": write(OTHER, "p.html"),
        "RECORDS": write(RECORDS, "r.jsonl"),
    }
    paths |= {"MODEL": model, "OTHER": data / "a.txt", "LINK": tmp_path / "link.gg"}
    paths["LINK"].symlink_to(paths["TEXT"])
    before = [path.read_bytes() for path in paths.values()]
    error = cli(*((paths | {"FOLDER": data}).get(word, word) for word in command.split())).error
    assert "another name" in error and [path.read_bytes() for path in paths.values()] == before


def test_nor_one_that_is_redirected_to_it(write):
    with (path := write(TEXT, "c.lm")).open() as text:
        done = subprocess.run([sys.executable, "-m", "gradgram", "count", "-", "-o", path], stdin=text, timeout=300)
    assert done.returncode == 1 and path.read_text() == TEXT


def test_a_model_may_replace_a_model_and_the_toy_text_itself(model, cli, tmp_path):
    assert cli("convert", model, model).code == cli("mix", model, model, "-o", model).code == 0
    assert [cli("lesson", "--corpus", tmp_path / "toy.txt").code for _ in range(2)] == [0, 0]


def test_a_file_that_windows_holds_open_is_refused_before_the_work(model, write, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(files, "WINDOWS", True)
    assert gg.count(write(TEXT), 2, output=model).order == 2
    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr(Reader, "blocks", lambda *_: pytest.fail("It began to count."))
    with pytest.raises(gg.GradgramError, match="is open, perhaps as a loaded model"):
        gg.count(write(TEXT), output=model)


@pytest.mark.parametrize("unit", ["line", "sentence", "stream"])
@pytest.mark.parametrize("kind", ["txt", "jsonl", "csv"])
def test_many_small_files_share_a_block_and_stay_apart(kind, unit, write, tmp_path):
    lines = [f"word {number % 7} of many" for number in range(300)]
    for number, line in enumerate(lines):
        write({"txt": line, "jsonl": json.dumps({"text": line}), "csv": f"text\n{line}"}[kind], f"{number:03}.{kind}")
    corpus = gg.read(tmp_path, tokens="char", unit=unit)
    assert spelled(corpus) == spelled(gg.Corpus.from_texts(lines, tokens="char", unit=unit))
    assert len(corpus.chunks) == len(list(sources.from_files(tmp_path, corpus.tokenizer.options))) == 1


def test_numbers_with_spaces_get_a_hint_about_commas(write, cli):
    assert "commas: --prune 0,0,1" in cli("count", write(TEXT), "--prune", 0, 0, 1).error
