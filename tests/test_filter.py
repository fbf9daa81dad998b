"""`filter` keeps the likeliest documents, and writes them as they were."""

import csv
import gzip
import io
import json
import math
import random
import subprocess

import pytest

import gradgram as gg
from gradgram.text import parts, sources
from judges import prose

TRAINING = prose(0, 2000).splitlines()
LINES = list(dict.fromkeys(prose(1, 200).splitlines()))
NO_SUSPECTS = {"max_unknown": 1, "max_repeated": 1}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    gg.count(gg.Corpus.from_texts(TRAINING), output=(path := tmp_path_factory.mktemp("filter") / "m.gg"))
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 500)


def losses(model):
    return [model.score(line).loss for line in LINES]


def best(ranks, count):
    """The indices of the lowest, in their own order."""
    return sorted(sorted(range(len(ranks)), key=ranks.__getitem__)[:count])


@pytest.fixture(scope="module")
def half(saved):
    return best(losses(gg.load(saved)), round(len(LINES) / 2))


def test_a_share_and_the_cut_that_gives_it_again(saved, half, write, tmp_path):
    path, ranks = write("\n \n".join(LINES)), losses(gg.load(saved))
    result = gg.filter(saved, path, tmp_path / "a.txt", keep=0.5, **NO_SUSPECTS)
    assert (tmp_path / "a.txt").read_text().splitlines() == [LINES[index] for index in half]
    cut = pytest.approx(math.exp(max(ranks[index] for index in half)))
    assert result == (2 * len(LINES) - 1, len(half), len(LINES) - 1, 0, 0, cut)
    assert gg.filter(saved, path, tmp_path / "b.txt", max_perplexity=result.cut, **NO_SUSPECTS) == result
    assert (tmp_path / "a.txt").read_text() == (tmp_path / "b.txt").read_text()


def test_ties_go_to_the_first(saved, write, tmp_path):
    records = [json.dumps({"id": number, "text": LINES[0]}) + "\n" for number in range(100)]
    assert gg.filter(saved, write("".join(records), "a.jsonl"), tmp_path / "b.jsonl", keep=0.33).kept == 33
    assert (tmp_path / "b.jsonl").read_text() == "".join(records[:33])


def test_against_ranks_by_the_difference_of_two_losses(saved, half, write, tmp_path):
    general = gg.count(gg.Corpus.from_texts(LINES[::2]))
    differences = [own - other for own, other in zip(losses(gg.load(saved)), losses(general), strict=True)]
    chosen, path = best(differences, len(half)), write("\n".join(LINES))
    result = gg.filter(saved, path, tmp_path / "a.txt", keep=0.5, against=general, **NO_SUSPECTS)
    assert (tmp_path / "a.txt").read_text().splitlines() == [LINES[index] for index in chosen] and chosen != half
    assert math.log(result.cut) == pytest.approx(max(differences[index] for index in chosen), abs=1e-5)
    result = gg.filter(saved, path, tmp_path / "a.txt", max_perplexity=1, against=general, **NO_SUSPECTS)
    assert result.kept == sum(difference <= 0 for difference in differences)


def row(cells, separator):
    csv.writer(out := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return out.getvalue()


FORMATS = {  # what opens the file, each document, what lies between two, and what closes the file
    "txt": ("", lambda number, line: f" {line}\t\r\n", "", ""),
    "jsonl": ("", lambda number, line: f'{{"n":{number}.10 , "text": "{line}", "x": NaN}}\r\n', "", ""),
    "json": ("[\n", lambda number, line: f'  {{\n    "text": "{line}",\n    "é": "\\u00e9"\n  }}', ",\n", "\n]\n"),
    "csv": ("\ufeffid;text;note\r\n", lambda number, line: row([number, line, 'a\n"b";'], ";"), "", ""),
    "tsv": ("text\tid\n", lambda number, line: f"{line}\t{number:03}\n", "", ""),
}


def content(kind, indices):
    opening, document, between, closing = FORMATS[kind]
    return opening + between.join(document(index, LINES[index]) for index in indices) + closing


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("kind", FORMATS)
def test_documents_are_written_unchanged(kind, packed, saved, half, write, tmp_path):
    pack, unpack = (gzip.compress, gzip.decompress) if packed else (bytes, bytes)
    pieces = enumerate([range(3), range(3, 5), range(5, len(LINES))])
    paths = [write(pack(content(kind, indices).encode()), f"{at}.{kind}{packed}") for at, indices in pieces]
    gg.filter(saved, paths, output := tmp_path / f"out.{kind}{packed}", keep=0.5, **NO_SUSPECTS)
    assert unpack(output.read_bytes()).decode() == content(kind, half)
    assert gg.filter(saved, paths, output, max_perplexity=1).kept == 0
    assert unpack(output.read_bytes()).decode() == content(kind, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_and_in_their_own_encoding(encoding, saved, half, write, tmp_path):
    path = write(content("json", range(len(LINES))).encode(encoding), "a.json")
    gg.filter(saved, path, tmp_path / "b.json", keep=0.5, encoding=encoding, **NO_SUSPECTS)
    assert (tmp_path / "b.json").read_bytes() == content("json", half).encode(encoding)


def test_parquet_keeps_its_schema(saved, half, peer, tmp_path):
    arrow, parquet = peer("pyarrow"), peer("pyarrow.parquet")
    times = arrow.array(range(len(LINES)), arrow.timestamp("ns"))
    table = arrow.table({"at": times, "meta": [{"body": line} for line in LINES]}, metadata={"made by": "a test"})
    parquet.write_table(table, tmp_path / "a.parquet", row_group_size=50, compression="none")
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    for name in ("a.parquet", "a.parquet.gz"):
        gg.filter(saved, tmp_path / name, tmp_path / "b.parquet", keep=0.5, field="meta.body", **NO_SUSPECTS)
        assert parquet.read_table(tmp_path / "b.parquet").equals(table.take(half), check_metadata=True)


def test_a_folder_gets_a_file_for_each_part(saved, half, write, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_PART_BLOCKS", 4)
    (tmp_path / "in/deep").mkdir(parents=True)
    write(content("csv", range(20)), "in/a.csv"), write(content("jsonl", range(20, len(LINES))), "in/deep/b.jsonl")
    gg.filter(saved, tmp_path / "in", f"{tmp_path}/out/", keep=0.5, **NO_SUSPECTS)
    pieces = sorted((tmp_path / "out/deep").iterdir())
    assert [piece.name for piece in pieces[:2]] == ["b-00000.jsonl", "b-00001.jsonl"]
    assert b"".join(piece.read_bytes() for piece in pieces).decode() == content("jsonl", [n for n in half if n >= 20])
    assert (tmp_path / "out/a.csv").read_bytes().decode() == content("csv", [n for n in half if n < 20])
    for output, cause in ((tmp_path / "out", "not an empty folder"), (tmp_path / "out.jsonl", "CSV and JSON lines")):
        with pytest.raises(gg.GradgramError, match=cause):
            gg.filter(saved, tmp_path / "in", output, keep=0.5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_the_last_runs_output_is_left_out_of_the_folder(saved, write, tmp_path):
    write(content("jsonl", range(len(LINES))), "a.jsonl")
    results = [gg.filter(saved, tmp_path, tmp_path / "kept.jsonl", keep=share) for share in (0.5, 0.2, 0.5)]
    assert results[0] == results[2] and results[1].documents == len(LINES)


def test_a_pipe_in_and_out(saved, half, shell):
    text = content("jsonl", range(len(LINES))).encode()
    result = shell("filter", saved, "-", "--keep", 0.5, "--max-unknown", 1, "--max-repeated", 1, "--json", input=text)
    assert result.out == content("jsonl", half) and json.loads(result.err.splitlines()[-1])["kept"] == len(half)


def test_the_command_says_what_it_kept(saved, write, cli, tmp_path):
    command = "filter", saved, write("\n".join(LINES) + "\n\n"), "-o", tmp_path / "out.txt", "--keep", 0.25
    summary = cli(*command, "--json").json
    assert summary == gg.filter(saved, command[2], command[4], keep=0.25).as_dict() and summary["empty"] == 1
    assert f"perplexity {summary['cut']:.6g}" in cli(*command).out and f"{summary['kept']} (" in cli(*command).out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "one of --keep and --max-perplexity"),
        ("--keep 0.5 --max-perplexity 9", "one of --keep and --max-perplexity"),
        ("--keep 33", "such as 0.33"),
        ("--max-perplexity nan", "--max-perplexity cannot be"),
        ("--keep 0.5 -o out.parquet", "End it in .txt"),
        ("--keep 0.5 -o nowhere/out.txt", "folder does not exist"),
    ],
)
def test_bad_options(options, cause, saved, write, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in cli("filter", saved, write("a b"), *options.split()).error


def test_no_documents(saved, write, cli):
    assert "no documents" in cli("filter", saved, write(""), "--keep", 0.5).error
    assert cli("filter", saved, write("\n\n"), "--keep", 0.5).out == ""


def test_spam_and_other_languages_do_not_come_first(real, write, tmp_path, monkeypatch):
    """A model that was trained on <unk> finds it cheap, and so finds German and Chinese likely."""
    monkeypatch.undo()
    model, rng = gg.count(real("ptb.train.txt"), tokens="space"), random.Random(0)
    english, german, chinese = (real(name).read_text().splitlines() for name in ("ptb.valid.txt", "de.txt", "zh.txt"))
    junk = [line for text in (german, chinese) for line in rng.sample(text, 400) if len(line) > 40]
    junk += [" ".join(line.split()[:6] * 5) for line in rng.sample(english, 200)]
    path, kept = write("\n".join(junk + english[:1000])), tmp_path / "kept.txt"

    def junk_kept(**options):
        gg.filter(model, path, kept, **options)
        return len(set(kept.read_text().splitlines()) & set(junk))

    general = gg.count(gg.Corpus.from_texts(english[1000:] + german[:9999], tokens="space"))
    assert junk_kept(keep=0.33, **NO_SUSPECTS) > 100
    assert junk_kept(keep=0.33) == junk_kept(max_perplexity=100) == junk_kept(keep=0.33, against=general) == 0


def test_the_sentencepiece_and_kenlm_recipe(peer, program, real, write, cli, tmp_path, monkeypatch):
    """As CCNet does it: `lmplz` counts SentencePiece's pieces, and a loop over JSONL scores each line of a record."""
    monkeypatch.undo()
    sentencepiece, kenlm = peer("sentencepiece"), peer("kenlm")
    lines = [line for line in real("tinyshakespeare.txt").read_text().splitlines() if line][:7000]
    with (tmp_path / "sp.model").open("wb") as file:
        options = {"vocab_size": 500, "minloglevel": 2, "num_threads": 1}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines[:6000]), model_writer=file, **options)
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "sp.model")).encode_as_pieces
    text = write("".join(" ".join(pieces(line)) + "\n" for line in lines[:6000]), "pieces.txt")
    arpa = tmp_path / "lm.arpa"
    lmplz = [program("lmplz"), "-o", "3", "-S", "50M", "--discount_fallback", "--text", text, "--arpa", arpa]
    subprocess.run(lmplz, check=True, capture_output=True)
    documents = [lines[low : low + 5] for low in range(6000, 7000, 5)] + [["Grüße  aus Köln, 四 times"]]
    judge, perplexities = kenlm.Model(str(arpa)), []
    for document in documents:
        log = sum(judge.score(" ".join(pieces(line))) for line in document)
        perplexities.append(10 ** (-log / sum(len(pieces(line)) + 1 for line in document)))
    records = [json.dumps({"id": at, "text": "\n".join(document)}) + "\n" for at, document in enumerate(documents)]
    arguments = arpa, write("".join(records), "docs.jsonl"), "--tokens", tmp_path / "sp.model"
    scored = map(json.loads, cli("score", *arguments, "--each").out.splitlines())
    assert [record["perplexity"] for record in scored] == pytest.approx(perplexities, rel=1e-4)
    assert cli("filter", *arguments, "--keep", 0.33).out == "".join(records[at] for at in best(perplexities, 66))
