"""Files as people save them give the clean file's model, or one line that says what is wrong."""

import random
import textwrap
import unicodedata
from itertools import product

import pytest

import gradgram as gg
from judges import arrays, prose

CLEAN = "the café is open\nthe café is shut\nis it open\n"
UNTIDY = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "trailing spaces": CLEAN.replace("\n", " \t\n"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "NFD": unicodedata.normalize("NFD", CLEAN),
}
KEPT_AS_GIVEN = {("no-break spaces", "space"), ("NFD", "space")}  # tokens that are given are not normalised


@pytest.mark.parametrize(("name", "tokens"), sorted(set(product(UNTIDY, ["word", "space", "char"])) - KEPT_AS_GIVEN))
def test_an_untidy_file_gives_the_same_model_and_scores(name, tokens, write, cli, tmp_path):
    model, untidy = gg.count(write(CLEAN), tokens=tokens), write(UNTIDY[name], "UNTIDY.TXT")
    assert cli("count", untidy, "--tokens", tokens, "-o", tmp_path / "m.gg").code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(model)
    assert model.score(untidy) == model.score(UNTIDY[name]) == model.score(CLEAN)
    assert cli("score", tmp_path / "m.gg", untidy, "--json").json["loss"] == model.score(CLEAN).loss


@pytest.mark.parametrize(("encoding", "text"), [("utf-16", CLEAN), ("utf-16-le", "plain\n"), ("cp1252", CLEAN)])
def test_another_encoding_must_be_named(encoding, text, write, cli, tmp_path):
    path = write(text.encode(encoding), "other.txt")
    error = cli("count", path).error
    assert "other.txt" in error and "--encoding" in error
    model = gg.count(path, encoding=encoding, output=tmp_path / "m.gg")
    assert arrays(model) == arrays(gg.count(write(text)))
    assert cli("score", tmp_path / "m.gg", path, "--encoding", encoding, "--json").json["unknown"] == 0
    assert cli("score", tmp_path / "m.gg", write(text), "--json").json["unknown"] == 0  # a model keeps no encoding


@pytest.mark.parametrize("tokens", ["word", "char"])
@pytest.mark.parametrize("width", [12, 30, 72])
def test_wrapped_prose_is_the_same_as_a_sentence_a_line(width, tokens, write):
    sentences = [line.capitalize() + " end." for line in prose(1).splitlines()]
    wrapped = write(textwrap.fill(" ".join(sentences), width), "wrapped.txt")
    lines = write("\n".join(sentences))
    assert arrays(gg.count(wrapped, unit="sentence", tokens=tokens)) == arrays(gg.count(lines, tokens=tokens))


def test_one_line_of_50_megabytes(write):
    corpus = gg.read(write("abcdefghijklmnopqrstuvwx " * 2_000_000))
    assert (len(corpus), corpus.sequences) == (2_000_001, 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.txt", b"", "no text"),
        ("blank.txt", b" \n\n", "no text"),
        ("empty.jsonl", b'{"text": null}\n', "no text"),
        ("missing.txt", None, "does not exist"),
        ("missing-*.txt", None, "no files"),
        ("picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a picture"),
        ("cut.txt.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03KL", "cannot be read"),
        ("plain.txt.zst", b"not packed", "cannot be read"),
        ("plain.txt.xz", b"not packed at all", "cannot be read"),
        ("plain.txt.bz2", b"not packed", "cannot be read"),
        ("plain.parquet", b"not a table", "Parquet"),
        ("model.gg", b"anything", "is a model"),
        ("model.txt", b"\\data\\\nngram 1=3\n", "is a model"),
        ("broken.jsonl", b'{"text": "a"}\n\n{"text": "b\n', "line 3"),
        ("other.jsonl", b'{"text": "a"}\n{"body": "b"}\n', "line 2: no field 'text'"),
        ("number.jsonl", b'{"text": 7}\n', "line 1"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_output_alone(name, content, cause, write, cli, tmp_path):
    path, output = tmp_path / name if content is None else write(content, name), write(b"old", "old.gg")
    error = cli("count", path, "-o", output).error
    assert name in error and cause in error
    assert output.read_bytes() == b"old"
    with pytest.raises(gg.GradgramError, match=cause):
        gg.read(path)


def test_swapped_arguments_are_named(write, cli, tmp_path):
    gg.count(text := write(CLEAN), output=(model := tmp_path / "m.gg"))
    assert "text.txt is not a model" in cli("score", text, model).error
    assert "m.gg is a model" in cli("score", model, model).error
    with pytest.raises(gg.GradgramError, match="from_texts"):
        gg.count(CLEAN)


def test_one_word_a_line_suggests_characters(write, cli):
    names = write("".join(f"name{number}\n" for number in range(20)))
    assert "--tokens char" in cli("count", names).err
    assert "--tokens char" not in cli("count", names, "--tokens", "char").err
    assert "--tokens char" not in cli("count", write(prose(1))).err


def test_chinese_needs_no_options(write):
    model = gg.count(write("我们今天去学校。\n他们明天去北京。\n"))
    score = model.score("他们今天去北京。")
    assert (score.tokens, score.unknown) == (9, 0)
    assert score.perplexity < len(model.vocabulary) / 4


def test_sorting_a_file_does_not_skew_the_held_out_part(real):
    from gradgram.runtime.workspace import Workspace

    names = sorted(real("names.txt").read_text().split())
    for _ in ("sorted", "shuffled"):
        with Workspace() as work:
            training, held_out = gg.Corpus.from_texts(names, tokens="char").split(0, work)
            assert held_out.sequences == len(names) // 10
            assert gg.count(training, 2, smoothing="add-k").score(held_out).loss == pytest.approx(2.45, abs=0.03)
        random.Random(0).shuffle(names)
