"""ARPA files: read leniently, written strictly, and scored as KenLM scores them."""

import gzip
import math
import random
import re
import subprocess
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.formats import arpa_reader
from judges import arrays, prose, spelled
from lmplz import lmplz

ARPA = """\\data\\
ngram 1=6
ngram 2=4
ngram 3=2

\\1-grams:
-1.5\t<unk>\t0
-99\t<s>\t-0.3
-0.7\t</s>\t0
-0.6\tred\t-0.25
-0.8\t7\t-0.1
-0.9\tbus\t0.05

\\2-grams:
-0.4\t<s> red\t-0.15
-0.5\tred 7\t-0.2
-0.3\t7 bus\t-0.35
-0.45\tbus </s>\t0

\\3-grams:
-0.1\t<s> red 7
-0.2\tred 7 bus

\\end\\
"""
LINES = ["red 7 bus", "red 7 7", "bus red new 7 bus", "red bus", "7"]
NO_TRIGRAMS = re.sub(r"(?m)^.*\t\S+ \S+ \S+\n", "", ARPA).replace("3=2", "3=0")
UNTIDY = {
    "spaces": ARPA.replace("\t", "  "),
    "padded counts": ARPA.replace("ngram 3=", "ngram  3=   "),
    "trailing spaces": ARPA.replace("\n", " \n"),
    "no blank lines": ARPA.replace("\n\n", "\n"),
    "no final newline": ARPA[:-1],
    "CRLF": ARPA.replace("\n", "\r\n"),
    "CR": ARPA.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + ARPA,
    "prose": "Made by some tool.\n\nSee \\data\\ below.\n" + ARPA,
    "gzip": gzip.compress(ARPA.encode()),
    "capital unk": ARPA.replace("<unk>", "<UNK>"),
    "exponents": ARPA.replace("-0.25", "-2.5e-01").replace("0.05", "+5E-2").replace("-0.7", "-.7"),
    "no zero weights": ARPA.replace("\t0\n", "\n"),
}
ODD = {
    "plain": ARPA,
    "capital unk": UNTIDY["capital unk"],
    "both spellings of unk": ARPA.replace("bus </s>", "bus <UNK>"),
    "both as unigrams": ARPA.replace("1=6", "1=7").replace("-0.8\t7", "-2.5\t<UNK>\t-0.5\n-0.8\t7"),
    "a second </s>": ARPA.replace("1=6", "1=7").replace("-0.7\t", "-0.1\t</s>\t-0.3\n-0.7\t"),
    "no unk": ARPA.replace("-1.5\t<unk>\t0\n", "").replace("1=6", "1=5"),
    "-99": ARPA.replace("-0.9\t", "-99\t"),
    "-inf": ARPA.replace("-0.9\t", "-inf\t"),
    "empty top order": NO_TRIGRAMS,
    "no suffix": ARPA.replace("<s> red 7", "<s> red bus"),
}


def log10s(model, line):
    return [-row.surprise / math.log(10) for row in model.explain(line)]


def assert_kenlm_agrees(judge, model, lines):
    for line in lines:
        assert log10s(model, line) == pytest.approx([log for log, _, _ in judge.full_scores(line)], abs=1e-4)


def test_back_off_by_hand(write):
    model = gg.load(write(ARPA, "m.arpa"))
    assert model.vocabulary == ["7", "</s>", "<unk>", "bus", "red"]
    assert log10s(model, "red 7 7") == pytest.approx([-0.4, -0.1, -0.2 - 0.1 - 0.8, -0.1 - 0.7])


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_is_the_same_model(name, write, cli):
    path = write(UNTIDY[name], "untidy.arpa.gz" if name == "gzip" else "untidy.arpa")
    assert arrays(gg.load(path)) == arrays(gg.load(write(ARPA, "m.arpa")))
    assert cli("info", path, "--json").json["ngrams"] == [5, 4, 2]


@pytest.mark.parametrize("name", ODD)
def test_an_odd_file_scores_as_in_kenlm_and_so_does_its_export(name, peer, write, tmp_path):
    model = gg.load(path := write(ODD[name], "m.arpa"))
    assert_kenlm_agrees(peer("kenlm").Model(str(path)), model, LINES)
    model.save(tmp_path / "out.arpa")
    for line in LINES:  # an export spells -inf as -99
        before, after = (
            [max(log, -90) for log in log10s(one, line)] for one in (model, gg.load(tmp_path / "out.arpa"))
        )
        assert after == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("name", ["test.arpa", "test_nounk.arpa"])
def test_kenlms_own_files(name, real, peer, tmp_path):
    model, rng = gg.load(path := real(f"arpa/{name}")), random.Random(0)
    listed = [line.split("\t")[1] for line in path.read_text().splitlines() if "\t" in line]
    lines = [re.sub("</?s>", "", " ".join(rng.choices([*listed, "new"], k=3))) + " ." for _ in range(300)]
    model.save(tmp_path / "out.arpa")
    for file in (path, tmp_path / "out.arpa"):
        assert_kenlm_agrees(peer("kenlm").Model(str(file)), model, lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARPA[: ARPA.index("-0.3\t7")], "line 17: the 2-grams end after 2 entries"),
        (ARPA[: ARPA.index(" bus")], "line 17: not an entry"),
        (ARPA.removesuffix("\\end\\\n"), "line 24: the file is cut short"),
        (ARPA[:20], "line 3: expected"),
        (ARPA.replace("2=4", "2=3"), "line 20: the 2-grams end after 4 entries, not the 3"),
        (ARPA.replace("-0.5\t", "0.5\t"), "line 16: not an entry"),
        (ARPA.replace("-0.5\t", "nan\t"), "line 16: not an entry"),
        (ARPA.replace("-0.5\t", "-0,5\t"), "line 16: not an entry"),
        (ARPA.replace("bus </s>", "car </s>"), "line 18: a token that is not among the unigrams"),
        (ARPA.replace("\\2-grams", "\\3-grams"), "line 14: a section"),
        ('#\xa0gradgram\xa0{"order":\xa03}\n' + ARPA, "line 1: text settings that are damaged"),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("block", [16, 1 << 20])
def test_a_damaged_file_gives_its_line(text, message, block, write, cli, monkeypatch):
    monkeypatch.setattr(arpa_reader, "_BLOCK", block)
    assert f"m.arpa, {message}" in cli("info", write(text, "m.arpa")).error


MODELS = {
    "tokenised": {"tokens": "space"},
    "unigram": {"order": 1},
    "five-gram": {"order": 5},
    "pruned": {"order": 4, "prune": "1,1,2"},
    "add-k": {"smoothing": "add-k"},
    "pruned add-k": {"smoothing": "add-k", "prune": "0,1,2"},
    "unsmoothed": {"smoothing": "add-k", "k": 0, "tokens": "space"},
    "characters": {"order": 6, "tokens": "char"},
    "lower-case sentences": {"unit": "sentence", "lowercase": True},
    "stream": {"order": 4, "unit": "stream"},
    "pruned stream": {"order": 5, "unit": "stream", "prune": "1"},
    "add-k stream of characters": {"order": 4, "unit": "stream", "tokens": "char", "smoothing": "add-k"},
    "closed": {"closed_vocab": True},
    "closed stream": {"closed_vocab": True, "unit": "stream", "order": 2},
}
TRAINING = "Once only \\end\\ <U+0020> é\t# 1e5\n" + prose(0, 300, 60)
HELD_OUT = TRAINING[:200] + prose(1, 30, 70) + "New!"


@pytest.mark.parametrize("name", MODELS)
def test_an_export_reads_back_as_the_same_model(name, write, cli, tmp_path):
    model = gg.count(write(TRAINING), output=tmp_path / "m.gg", **MODELS[name])
    assert cli("convert", tmp_path / "m.gg", tmp_path / "m.arpa.gz").code == 0
    assert cli("convert", tmp_path / "m.arpa.gz", tmp_path / "back.gg").code == 0
    back = gg.load(tmp_path / "back.gg")
    assert (back.vocabulary, back.info()["text"]) == (model.vocabulary, model.info()["text"])
    assert log10s(back, HELD_OUT) == pytest.approx(log10s(model, HELD_OUT), abs=1e-6)
    if model.table.closed:
        assert arrays(back) == arrays(model)


@pytest.mark.parametrize("name", MODELS)
def test_kenlm_loads_an_export_and_agrees_on_each_token(name, peer, write, tmp_path):
    model = gg.count(write(TRAINING), output=tmp_path / "m.arpa", **MODELS[name])
    judge, lines = peer("kenlm").Model(str(tmp_path / "m.arpa")), MODELS[name].get("unit") != "stream"
    for text in HELD_OUT.splitlines() if lines else [HELD_OUT]:
        options = {key: MODELS[name][key] for key in ("tokens", "lowercase") if key in MODELS[name]}
        tokens = spelled(gg.Corpus.from_texts([text], unit="stream", **options))
        skipped = 0 if lines else model.order - 1
        written = " ".join(f"<U+{ord(token):04X}>" if token.isspace() else token for token in tokens)
        theirs = [log for log, _, _ in judge.full_scores(written, bos=lines, eos=lines)][skipped:]
        assert log10s(model, text) == pytest.approx([log if log > -90 else -math.inf for log in theirs], abs=1e-4)


def test_tokens_of_any_length_are_exported(write, tmp_path):
    words = ["x" * length for length in [*range(1, 40), 1000, 100_000]]
    model = gg.count(write(" ".join(words + words[::-1])), 4, output=tmp_path / "m.arpa")
    assert arrays(gg.load(tmp_path / "m.arpa")) == arrays(model)


def test_numbers_of_any_size_come_back_exactly(write, tmp_path):
    rng = random.Random(0)
    logs = [*(10 ** rng.uniform(-8, 6) for _ in range(3000)), *(2.0**power for power in range(-26, 20)), 0.99999994, 0]
    entries = "".join(f"{-log:.9e}\tw{number}\n" for number, log in enumerate(logs))
    model = gg.load(write(f"\\data\\\nngram 1={len(logs)}\n\\1-grams:\n{entries}\\end\\\n", "m.arpa"), unit="stream")
    model.save(tmp_path / "out.arpa")
    text = " ".join(f"w{number}" for number in range(len(logs)))
    assert log10s(model, text) == pytest.approx([-log for log in logs], rel=1e-7, abs=0)
    assert log10s(gg.load(tmp_path / "out.arpa"), text) == log10s(model, text)


def test_an_export_is_strict(write, tmp_path):
    gg.count(write(prose(0)), tokens="space", output=tmp_path / "m.arpa")
    head, *sections, end = (tmp_path / "m.arpa").read_text().split("\n\n")
    number = r"-?\d+(\.\d+)?"
    for order, section in enumerate(sections, 1):
        heading, *entries = section.split("\n")
        assert heading == f"\\{order}-grams:" and head.split("\n")[order] == f"ngram {order}={len(entries)}"
        pattern = number + "\t" + " ".join([r"\S+"] * order) + ("\t" + number) * (order < 3)
        assert all(re.fullmatch(pattern, entry) for entry in entries if "\t</s>" not in entry)
    assert head.startswith("\\data\\\n") and end == "\\end\\\n" and len(sections) == 3


AWKWARD = st.sampled_from("a\xa0\x85\u2028\u3000\ufeff\x1c\x7f\u0301é\u09dc\u037e\u212b’<>\\#")
TOKEN = st.text(AWKWARD | st.characters(codec="utf-8", exclude_characters=" \t\n\v\f\r\0"), min_size=1, max_size=14)


@given(st.lists(TOKEN, min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_tokens_of_any_characters_score_as_in_kenlm(peer, write, tokens, rng):
    forms = [unicodedata.normalize(form, token) for token in tokens for form in ("NFC", "NFD", "NFKC")]
    words = [word for word in dict.fromkeys([*tokens, *forms]) if " " not in word and word not in ("<s>", "</s>")]
    known = words[:1] + rng.sample(words[1:], len(words) // 2)
    pairs = dict.fromkeys(f"{rng.choice(['<s>', *known])} {rng.choice([*known, '</s>'])}" for _ in range(6))
    listed = ["<unk>", "<s>", "</s>", *known]
    unigrams = "".join(f"{-rng.uniform(1, 3):.4f}\t{word}\t{-rng.random():.4f}\n" for word in listed)
    bigrams = "".join(f"{-rng.random():.4f}\t{pair}\n" for pair in pairs)
    head = f"\\data\\\nngram 1={len(listed)}\nngram 2={len(pairs)}\n"
    path = write(f"{head}\n\\1-grams:\n{unigrams}\n\\2-grams:\n{bigrams}\n\\end\\\n", "m.arpa")
    judge, model = peer("kenlm").Model(str(path)), gg.load(path)
    lines = [" " + " ".join(rng.choices(words, k=5)) for _ in range(3)]  # a first U+FEFF is a byte-order mark
    assert_kenlm_agrees(judge, model, lines)
    text = write("\n".join(lines))
    expected = [-judge.score(line) * math.log(10) for line in lines]
    for scores in (map(model.score, lines), model.score_each(lines), model.score_each(text)):
        assert [score.surprise for score in scores] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("line", ["\u09ac\u09be\u09dc\u09bf \u09af\u09be\u09df", "10\xa0km"])
def test_the_words_of_a_model_from_lmplz_are_known(line, program, peer, write, tmp_path):
    model = gg.load(path := lmplz(program, line + "\n", 2, tmp_path))
    assert model.score(line).unknown == 0
    assert_kenlm_agrees(peer("kenlm").Model(str(path)), model, [line])


@pytest.mark.parametrize("tokens", ["word", "space"])
def test_kaldis_unknown_token_is_ours(tokens, peer, write, tmp_path):
    model = gg.count(write("a <UNK> b\na b"), tokens=tokens, output=tmp_path / "m.arpa")
    assert model.vocabulary == ["</s>", "<unk>", "a", "b"]
    assert model.score("a zz b") == model.score("a <UNK> b")
    assert_kenlm_agrees(peer("kenlm").Model(str(tmp_path / "m.arpa")), model, ["a zz b", "a <UNK> b"])


@pytest.mark.parametrize("marker", ["<s>", "</s>"])
def test_a_file_without_a_marker_is_only_a_stream(marker, write, cli):
    path, text = write(ARPA.replace(marker, "other"), "m.arpa"), write("red 7 bus")
    assert f"m.arpa has no {marker} among" in cli("score", path, text).error
    assert cli("score", path, text, "--unit", "stream", "--json").json["loss"] == pytest.approx(0.2 * math.log(10))


def test_a_file_keeps_its_own_probability_of_the_start_marker(write):
    assert gg.load(write(ARPA.replace("-99", "0"), "m.arpa")).info()["about"]["start_log10"] == 0


@pytest.mark.parametrize("tokens", ["word", "space"])
def test_copying_the_start_line_as_a_second_end_does_no_harm(tokens, peer, write, tmp_path):
    """The usual recipe for wav2vec2 does this to the first line that holds <s>."""
    model = gg.count(write("red bus\n!<s> red\n"), tokens=tokens, output=tmp_path / "m.arpa")
    text = (tmp_path / "m.arpa").read_text()
    line, count = re.search(".*<s>.*\n", text)[0], len(model.vocabulary) + 1
    text = text.replace(line, line + line.replace("<s>", "</s>"), 1).replace(f"1={count}", f"1={count + 1}")
    judge = peer("kenlm").Model(str(edited := write(text, "edited.arpa")))
    assert_kenlm_agrees(judge, model, ["red", "red bus"])
    assert_kenlm_agrees(judge, gg.load(edited), ["red", "red bus"])


@pytest.mark.parametrize("name", ["tokenised", "five-gram", "unigram", "stream", "closed"])
def test_an_export_meets_what_mitlm_asserts(name, write, tmp_path):
    """MITLM keeps both markers in one entry: `<s>` may give it only a weight, and `</s>` only a probability."""
    gg.count(write(prose(0)), output=tmp_path / "m.arpa", **MODELS[name])
    section = (tmp_path / "m.arpa").read_text().partition("\\1-grams:\n")[2].partition("\n\n")[0]
    unigrams = {fields[1]: fields for fields in map(str.split, section.split("\n"))}
    assert len(unigrams["</s>"]) == 2 and float(unigrams["<s>"][0]) <= -99


@pytest.mark.parametrize("tokens", ["word", "space"])
def test_the_readers_that_the_manual_names_take_an_export(tokens, program, peer, write, tmp_path):
    model = gg.count(write(prose(0, 300, 40)), tokens=tokens, output=(path := tmp_path / "m.arpa"))
    assert peer("kaldilm").arpa2fst(str(path), disambig_symbol="#0", write_symbol_table=str(tmp_path / "words"))
    subprocess.run([program("ngramread"), "--ARPA", path, tmp_path / "m.fst"], check=True)
    lines, irstlm = prose(1, 50, 20).splitlines(), program("irstlm")
    text = write("".join(f"<s> {line} </s>\n" for line in lines))
    subprocess.run([irstlm, "sort-lm.pl", "-ilm", path, "-olm", tmp_path / "sorted.arpa"], check=True)
    printed = subprocess.check_output([irstlm, "compile-lm", tmp_path / "sorted.arpa", f"--eval={text}"], text=True)
    assert float(re.search(r"PP=(\S+)", printed)[1]) == pytest.approx(model.score(lines).perplexity, abs=0.01)


def test_a_large_file_goes_through_the_disk_and_is_the_same_model(write, tmp_path, monkeypatch):
    model = gg.count(write(TRAINING), 4, output=(path := tmp_path / "m.arpa"))
    assert not isinstance(gg.load(path).table.cells.base, np.memmap)
    monkeypatch.setattr(arpa_reader, "_LARGE", 0)
    (folder := tmp_path / "work").mkdir()
    back = gg.load(path, work_dir=folder)
    assert isinstance(back.table.cells.base, np.memmap) and arrays(back) == arrays(model)
    assert not list(folder.iterdir())


def test_text_options_override_a_foreign_files(write, cli):
    model, text = write(ARPA, "m.arpa"), write("Red bus,7")
    assert cli("score", model, text, "--json").json["unknown"] == 2
    assert cli("score", model, text, "--json", "--tokens", "word", "--lowercase").json["unknown"] == 1  # the comma
