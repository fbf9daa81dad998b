"""Every way of storing a text, and of cutting it into blocks, gives the same tokens."""

import bz2
import gzip
import json
import lzma
import textwrap

import pytest
from xopen import xopen

import gradgram as gg
from gradgram.text import sources
from judges import arrays, prose, spelled

TEXT = prose(2)
LINES = TEXT.splitlines()


def jsonl(texts, field="text"):
    return "".join(json.dumps({"id": number, field: text}) + "\n" for number, text in enumerate(texts))


@pytest.fixture(scope="module")
def expected():
    return spelled(gg.Corpus.from_texts(LINES))


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("GZ", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(suffix, library, write, expected):
    assert spelled(gg.read(write(library.compress(TEXT.encode()), f"a.txt.{suffix}"))) == expected
    assert spelled(gg.read(write(library.compress(jsonl(LINES).encode()), f"A.JSONL.{suffix}"))) == expected


def test_every_stream_of_a_file_is_read(write, expected):
    halves = [half.encode() for half in (TEXT[:500], TEXT[500:])]
    padded = b"".join(lzma.compress(half) + bytes(100_000) for half in halves)
    assert spelled(gg.read(write(padded, "a.txt.xz"))) == expected
    for library in (bz2, lzma, gzip):
        first, second = map(library.compress, halves)
        assert spelled(gg.read(write(first + second, "packed"))) == expected
        for damaged in (
            first + b"?" + second[1:] + first,
            first + second[:12] + b"??" + second[14:],
            first + second[:-9],
        ):
            with pytest.raises(gg.GradgramError, match="cannot be read"):
                gg.read(write(damaged, "packed"))


def test_zstd(tmp_path, expected):
    with xopen(tmp_path / "a.jsonl.zst", "wt", threads=0) as file:
        file.write(jsonl(LINES))
    assert (tmp_path / "a.jsonl.zst").read_bytes()[:4] == b"\x28\xb5\x2f\xfd"
    assert spelled(gg.read(tmp_path / "a.jsonl.zst")) == expected


def test_a_record_is_a_document_and_may_be_empty(write, expected):
    records = jsonl([None, "\n".join(LINES[:9]), "", *LINES[9:]], "body")
    assert spelled(gg.read(write("\ufeff" + records.replace("\n", "\r\n\r\n"), "A.JSONL"), field="body")) == expected


def test_parquet(peer, cli, tmp_path, expected):
    table = peer("pyarrow").table({"id": range(len(LINES) + 1), "text": [*LINES, None]})
    peer("pyarrow.parquet").write_table(table, path := tmp_path / "a.parquet", row_group_size=7)
    assert spelled(gg.read(path)) == expected
    assert "--field" in cli("count", path, "--field", "body").error
    gg.count(path, output=tmp_path / "m.gg")
    rows = list(map(json.loads, cli("score", tmp_path / "m.gg", path, "--each").out.splitlines()))
    assert [{"id": row["id"], "text": row["text"]} for row in rows] == table.to_pylist()
    assert [row["tokens"] for row in rows] == [len(line.split()) + 1 for line in LINES] + [0]


def test_folders_and_globs(write, tmp_path, expected):
    (tmp_path / "in[1]" / "deeper").mkdir(parents=True)
    names = ["in[1]/a.txt", "in[1]/deeper/b.txt", "in[1]/z.txt"]
    paths = [write("\n".join(LINES[20 * part :][:20]), name) for part, name in enumerate(names)]
    write(b"\0\1", "in[1]/.hidden")
    for files in (paths, tmp_path / "in[1]", tmp_path / "in*" / "**" / "*.txt"):
        assert spelled(gg.read(files)) == expected


@pytest.mark.parametrize("content", [TEXT.encode(), jsonl(LINES).encode(), gzip.compress(TEXT.encode())], ids="tjz")
def test_standard_input(content, shell, write, tmp_path):
    assert shell("count", "-", "-o", tmp_path / "m.gg", input=content).code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(gg.count(write(TEXT)))


@pytest.mark.parametrize("kind", ["txt", "jsonl"])
@pytest.mark.parametrize("unit", ["line", "sentence", "stream"])
@pytest.mark.parametrize("tokens", ["word", "space", "char"])
def test_the_size_of_a_block_changes_nothing(tokens, unit, kind, write, monkeypatch):
    sentences = " ".join(line.capitalize() + ' (Mr. Zoe\u0308, 四。) "end!" said it.' for line in LINES[:16])
    text = textwrap.fill(sentences, 50) + "\n\n\n" + sentences[:400]
    content = text if kind == "txt" else jsonl(text.split("\n")) + "\n" * 200
    path = write(content, f"a.{kind}")

    def results():
        model = gg.count(path, 4, tokens=tokens, unit=unit)
        records = b"".join(model.score_records(path))
        score = pytest.approx(tuple(model.score(path)))
        return arrays(model), model.explain(path), list(model.score_each(path)), records, score

    *whole, score = results()
    for size in (1, 37, 64, len(content)):
        monkeypatch.setattr(sources, "BLOCK", size)
        *cut, other = results()
        assert cut == whole and other.expected == score


def test_an_error_gives_its_line_in_any_block(write, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 100)
    with pytest.raises(gg.GradgramError, match="line 61: not JSON"):
        gg.read(write(jsonl(LINES) + "{\n", "a.jsonl"))
