"""CSV, JSON and Parquet records: what is read from them, and what `score --each` writes back."""

import csv
import datetime
import decimal
import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.options.reading import Reading
from gradgram.text import sources
from judges import prose

TEXTS = ['the "cat", it; sat|\tdown', "two\nlines", "", "café 四"]
RECORDS = [{"id": number, "text": text, "more": "x"} for number, text in enumerate(TEXTS)]
FIGURES = ["tokens", "unknown", "unknown_rate", "repeated_rate", "loss", "perplexity"]
texts = st.lists(st.text(st.sampled_from('ab \n\r\t,;|"\\[]{}é\u2028\x85'), max_size=8), min_size=1, max_size=8)


def as_csv(rows, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


def read(path, field="text"):
    return [text for block in sources.from_files(path, Reading(field=field)) for text in block.texts()]


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))


@pytest.fixture(scope="module")
def model():
    return gg.count(gg.Corpus.from_texts(prose(1).splitlines() + TEXTS))


@given(texts, st.sampled_from(",;|\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.integers(1, 40))
def test_what_the_csv_module_writes_comes_back(write, monkeypatch, texts, separator, quoting, size):
    monkeypatch.setattr(sources, "BLOCK", size)
    rows = [["id", "text", "more"], *([number, text, "x"] for number, text in enumerate(texts))]
    assert read(write(as_csv(rows, delimiter=separator, quoting=quoting), "a.csv")) == texts


@given(texts, st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 40))
def test_what_the_json_module_writes_comes_back(write, monkeypatch, texts, indent, only_ascii, size):
    monkeypatch.setattr(sources, "BLOCK", size)
    records = [{"n": -1.5e10, "text": text, "meta": {"ok": True, "all": [text, None]}} for text in texts]
    dump = json.JSONEncoder(indent=indent, ensure_ascii=only_ascii).encode
    for content in (dump(records), "\n".join(map(dump, records))):
        assert read(write(content, "a.json")) == read(write(content, "a.json"), "meta.all.0") == texts
    assert read(write(dump(texts), "a.json")) == texts


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("titled.csv", "Report, 2024\n\nid,Text \n1,a\n,\n\n2,b,,\n3\n", ["a", "b", ""]),
        ("excel.csv", '\ufeffsep=;\r\nid;text\r\n1;a, b\r\n2;"c;"\r\n', ["a, b", "c;"]),
        ("padded.csv", 'id, text\n1, "a, b"\n2, c\n', ["a, b", "c"]),
        ("lone.csv", 'text\na, b\n"c, d"\n"e" f\n', ["a, b", "c, d", '"e" f']),
        ("joined.csv", "id,text\n1,a\nid,text\n2,b\n", ["a", "b"]),
        ("unquoted.tsv", 'text\tn\n"Stop\t1\nhe said"\t2\n"No" way\t3\n', ['"Stop', 'he said"', '"No" way']),
        ("export.txt", "id\ttext\n1\ta b\n", ["a b"]),
        ("prose.txt", "text, and more\nb\n", ["text, and more", "b"]),
        ("records.jl", '{"text": "a"}\n', ["a"]),
        ("part-00000", '{"id": 1, "text": "a"}\n', ["a"]),
        ("quoted.txt", '{"a": 1} is JSON\n', ['{"a": 1} is JSON']),
        ("long.csv", f'text\n"{"a," * 100_000}"\n', ["a," * 100_000]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 13 else "",
)
def test_files_as_people_save_them(name, content, expected, write):
    assert read(write(content, name)) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'id,text\n1,"a\nb"\n2,a, b\n', "line 4: 3 cells"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: the quotes"),
        ("a.csv", "id,kind\n1,text\n2,image\n", "no field 'text' among"),
        ("a.json", '[\n{"text": "a"},\n{"text":\n b}]', "line 4: not JSON"),
        ("a.json", '[\n{"text": "a"},\n{"body": "b"}]', "line 3: no field"),
        ("a.json", '[{"text": "a"}\n{"text": "b"}]', "line 2: not JSON"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "cut short"),
        ("a.json", '{\n"data": [{"text": "a"}]\n}', r"among \['data'\]"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": {"en": "b"}}\n', "line 3: .* is not text"),
    ],
    ids=range(9),
)
def test_a_fault_gives_its_line(name, content, cause, write):
    with pytest.raises(gg.GradgramError, match=cause):
        read(write(content, name))


def test_nested_fields(write, peer, tmp_path):
    records = [{"meta": {"text": "a"}}, {"meta": None}, {"meta": {"text": None}}]
    peer("pyarrow.parquet").write_table(peer("pyarrow").Table.from_pylist(records), tmp_path / "a.parquet")
    for path in (write("\n".join(map(json.dumps, records)), "a.jsonl"), tmp_path / "a.parquet"):
        assert read(path, "meta.text") == ["a", "", ""]
        with pytest.raises(gg.GradgramError, match=r"no field 'meta\.body'"):
            read(path, "meta.body")
    assert read(write('{"meta.text": "flat", "meta": {"text": "a"}}', "b.jsonl"), "meta.text") == ["flat"]


@pytest.fixture
def awkward(peer, tmp_path):
    """A Parquet file with values that JSON has no words for."""
    arrow = peer("pyarrow")
    nanoseconds = arrow.array([1_700_000_000_123_456_789, None], arrow.timestamp("ns"))
    columns = {
        "text": ["the cat", None],
        "tokens": arrow.array([1, 2], arrow.int8()),
        "x": [math.nan, math.inf],
        "raw": [b"\xff", b""],
        "at": nanoseconds,
        "inner": arrow.StructArray.from_arrays([nanoseconds, arrow.array([[math.nan], []])], ["at", "xs"]),
        "day": [datetime.date(2024, 2, 1), None],
        "price": [decimal.Decimal("1.10"), None],
        "label": arrow.array(["a", "b"]).dictionary_encode(),
    }
    table = arrow.table(columns).replace_schema_metadata({"made by": "a test"})
    peer("pyarrow.parquet").write_table(table, tmp_path / "a.parquet", compression="zstd")
    return tmp_path / "a.parquet"


def test_any_parquet_row_becomes_strict_json(model, awkward):
    first, second = map(strict, b"".join(model.score_records(awkward)).splitlines())
    time = "2023-11-14 22:13:20.123456789"
    assert list(first.values())[:9] == [
        *("the cat", 1, None, "/w==", time, {"at": time, "xs": [None]}, "2024-02-01", "1.10", "a")
    ]
    assert (first["tokens"], second["input_tokens"], second["x"], second["loss"]) == (3, 2, None, None)


def test_so_does_any_json_that_python_writes(model, write):
    lines = '{"text": "a", "x": NaN, "n": 100000000000000000001}\n{"text": "\\ud800"}\n{"text": "b",  "x": 1.10}\n'
    printed = b"".join(model.score_records(write(lines, "a.jsonl"))).decode().splitlines()
    assert [strict(printed[0])[name] for name in "xn"] == [None, 10**20 + 1] and strict(printed[1])["text"] == "\ud800"
    assert printed[2].startswith('{"text": "b",  "x": 1.10,"tokens"')


def test_scores_in_parquet_keep_the_schema(model, awkward, peer, tmp_path):
    parquet = peer("pyarrow.parquet")
    model.write_scores(awkward, tmp_path / "out.parquet")
    before, after = parquet.read_table(awkward), parquet.read_table(tmp_path / "out.parquet")
    assert after.column_names == [name.replace("tokens", "input_tokens") for name in before.column_names] + FIGURES
    assert after.schema.types[:9] == before.schema.types and after["at"] == before["at"]
    assert after["loss"].to_pylist() == [pytest.approx(model.score("the cat").loss), None]
    assert parquet.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "ZSTD"
    model.write_scores(awkward, tmp_path / "out.parquet")


@pytest.mark.parametrize("output", ["out.jsonl.gz", "out.json", "out.csv", "out.tsv", "out.parquet"])
@pytest.mark.parametrize("source", ["a.json", "a.csv"])
def test_scores_go_from_any_format_to_any(source, output, model, write, peer, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 30)
    content = json.dumps(RECORDS, indent=1) if source == "a.json" else as_csv([RECORDS[0], *map(dict.values, RECORDS)])
    model.write_scores(write(content, source), path := tmp_path / output)
    pandas = peer("pandas")
    if "json" in output:
        frame = pandas.read_json(path, lines="jsonl" in output)
    elif "parquet" in output:
        frame = pandas.read_parquet(path)
    else:
        frame = pandas.read_csv(path, sep="\t" if "tsv" in output else ",").fillna({"text": ""})
    assert list(frame) == ["id", "text", "more", *FIGURES] and list(frame["text"]) == TEXTS
    losses = [math.nan if score.loss is None else score.loss for score in model.score_each(TEXTS)]
    assert list(frame["loss"]) == pytest.approx(losses, nan_ok=True)


def test_a_parquet_schema_fits_records_that_differ(model, write, peer, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 10)
    lines = '{"text": "a", "n": null}\n{"text": "b", "n": 1}\n{"text": "c", "n": 0.5, "late": true}\n'
    model.write_scores(write(lines, "a.jsonl"), tmp_path / "out.parquet")
    table = peer("pyarrow.parquet").read_table(tmp_path / "out.parquet")
    assert (table["n"].to_pylist(), table["late"].to_pylist()) == ([None, 1, 0.5], [None, None, True])
    with pytest.raises(gg.GradgramError, match="no Parquet schema"):
        model.write_scores(write(lines + '{"text": "d", "n": "x"}', "a.jsonl"), tmp_path / "other.parquet")
    assert not (tmp_path / "other.parquet").exists()


def test_the_command_writes_scores(model, write, cli, tmp_path):
    model.save(saved := tmp_path / "m.gg")
    command = "score", saved, write("the cat\n\na"), "--each"
    assert cli(*command, "-o", tmp_path / "out.jsonl").code == cli(*command, "-o", f"{tmp_path}/out/").code == 0
    assert (tmp_path / "out.jsonl").read_text() == (tmp_path / "out/text.txt.jsonl").read_text() == cli(*command).out
    assert "End it in .jsonl" in cli(*command, "-o", tmp_path / "out.txt").error
    assert "Add --each" in cli(*command[:-1], "-o", tmp_path / "out.jsonl").error
