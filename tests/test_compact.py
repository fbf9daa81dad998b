"""A compact model is the same model, with each number moved a little, or not at all where a codebook holds them all."""

import json
import pickle
import re
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.formats.gg import VERSION
from gradgram.runtime.kernels import frozen
from gradgram.runtime.workspace import Workspace
from gradgram.table.compact import quantise, records
from gradgram.table.trie import to_trie
from judges import prose

# The words are numbers, so that a model of token ids can read them too.
TEXT, OTHER = (
    re.sub(r"\S+", lambda word: str(zlib.crc32(word[0].encode()) % 500), text)
    for text in (prose(0, 600, 150, 14), prose(1, 60, 170, 14))
)
FIXTURE = Path(__file__).with_name("compact") / f"{VERSION}.gg"
# "b c" is a missing suffix and "c a" a missing prefix, and nothing is normalised.
GAPPY = """\\data\\
ngram 1=6
ngram 2=2
ngram 3=2
\\1-grams:
-99 <s> -0.5
-0.75 </s>
-2 <unk>
-0.5 a 0.25
-1 b -0.125
-1.5 c
\\2-grams:
-0.25 a b -1
-0.5 <s> a
\\3-grams:
-0.125 a b c
-0.375 c a b
\\end\\
"""


def counted(order, smoothing="kneser-ney", prune=0, k=None, **reading):
    more = {} if k is None else {"k": k}
    return gg.count(gg.Corpus.from_texts([TEXT], **reading), order, smoothing=smoothing, prune=prune, **more)


MODELS = {
    "kneser-ney": lambda: counted(5),
    "order 1": lambda: counted(1),
    "order 32": lambda: counted(32, tokens="char"),
    "stream": lambda: counted(4, tokens="char", unit="stream"),
    "closed vocabulary": lambda: counted(3, closed_vocab=True),
    "add-k": lambda: counted(3, "add-k"),
    "zeros": lambda: counted(3, "add-k", k=0),
    "empty orders": lambda: counted(4, prune="0,0,9999"),
    "pruned": lambda: gg.prune(counted(4), ngrams=1500),
    "ids": lambda: gg.count(gg.Corpus.from_ids([list(map(int, line.split())) for line in TEXT.splitlines()], 520), 3),
    "mix": lambda: gg.mix([counted(2, "add-k"), counted(3)], weights=[0.3, 0.7]),
}


@pytest.fixture(scope="module", params=MODELS)
def full(request):
    return MODELS[request.param]()


@pytest.fixture
def saved(tmp_path):
    def save(model, bits, name="small.gg", **options):
        model.save(tmp_path / name, bits=bits, **options)
        return gg.load(tmp_path / name)

    return save


def random_ids(model, count):
    """Ids of real text, so that long n-grams match, and among them some that are no token's."""
    rng, size = np.random.default_rng(0), len(model.vocabulary)
    names = {token: index for index, token in enumerate([*model.vocabulary, "<s>"])}
    text = TEXT[:1500] + OTHER
    lines = [list(line) if model.info()["text"]["tokens"] == "char" else line.split() for line in text.splitlines()]
    ids = np.array([names.get(token, size + 2) for line in lines for token in ("<s>", *line, "</s>")], np.int32)[:count]
    return np.where(rng.random(len(ids)) < 0.02, rng.integers(0, size + 3, len(ids)), ids).astype(np.int32)


def sums(model):
    """What the distribution after each listed context adds up to."""
    with Workspace() as work:
        levels = to_trie(model.table, work)
    totals = [(10.0 ** levels[0].log.astype(float)).sum(keepdims=True)]
    for below, level in pairwise(levels):
        row, shorter = (
            np.bincount(level.prefix, 10.0 ** logs.astype(float), len(below.word))
            for logs in (level.log, below.log[level.suffix])
        )
        totals.append(row + 10.0 ** below.backoff.astype(float) * (totals[-1][below.suffix] - shorter))
    return np.concatenate(totals)


def test_with_enough_bits_it_is_exact(full, saved):
    small, ids = saved(full, 16), random_ids(full, 2000)
    np.testing.assert_allclose(small.table.score(ids)[0], full.table.score(ids)[0], atol=1e-5)  # float32, filled in
    assert list(small.vocabulary) == list(full.vocabulary) and small.info()["text"] == full.info()["text"]
    assert small.info()["about"] == json.loads(json.dumps(full.info()["about"]))


@pytest.mark.parametrize("bits", [4, 8])
def test_in_place_it_answers_as_its_cells_do(full, bits, saved):
    small = saved(full, bits)
    unpacked, ids = saved(small, 32, "full.gg"), random_ids(full, 1500)
    ours, cells = small.table.layout, unpacked.table.layout
    for first, stride, longest in [(0, 1, full.order), (300, 1, full.order), (2, 3, min(3, full.order)), (0, 1, 1)]:
        (logs, orders), expected = (layout.score(ids, first, stride, longest) for layout in (ours, cells))
        np.testing.assert_allclose(logs, expected[0], atol=1e-12)
        np.testing.assert_array_equal(orders[logs > -np.inf], expected[1][logs > -np.inf])
    for end in range(120):
        np.testing.assert_allclose(ours.row(ids[:end]), cells.row(ids[:end]), rtol=1e-12)
        (tokens, logs), row = ours.top(ids[:end], 7), ours.row(ids[:end])
        np.testing.assert_allclose(logs, cells.top(ids[:end], 7)[1], atol=1e-12)
        np.testing.assert_allclose(row[tokens], 10**logs, rtol=1e-12)
        assert (np.diff(tokens)[logs[1:] == logs[:-1]] > 0).all() and len(set(tokens)) == 7
        known = ours.remembered(ids[:end])
        assert known <= cells.remembered(ids[:end]) and (ours.row(ids[end - known : end]) == row).all()
    contexts = ids[:120].reshape(-1, 6)
    np.testing.assert_allclose(ours.log_rows(contexts), cells.log_rows(contexts), atol=1e-5)
    assert small.sample(5, seed=0, length=30) == unpacked.sample(5, seed=0, length=30)


def test_eight_bits_keep_the_perplexity_and_the_sums(full, saved):
    small = saved(full, 8)
    assert small.score(TEXT).perplexity == pytest.approx(full.score(TEXT).perplexity, rel=0.005)
    np.testing.assert_allclose(sums(small), sums(full), atol=0.02)


def test_penn_treebank(real, saved):
    full = gg.count(real("ptb.train.txt"), 5, tokens="space")
    small, valid = saved(full, 8), real("ptb.valid.txt")
    assert small.score(valid).perplexity == pytest.approx(full.score(valid).perplexity, rel=0.001)
    assert small.info()["file_bytes"] < 3.7 * sum(full.info()["ngrams"])
    assert np.abs(sums(small) - 1).max() < 0.012


def test_a_row_of_equal_numbers_does_not_add_up_its_errors(saved, write):
    """Context i is followed once by each of i + 2 words, so there are too many probabilities for 4 bits."""
    text = "".join(f"c{context} w{word}\n" for context in range(60) for word in range(context + 2))
    small = saved(gg.count(write(text), 2, smoothing="add-k", k=0), 4)
    totals = [small.distribution(f"c{context}").sum() for context in range(30, 60)]
    assert totals == pytest.approx([1] * 30, abs=0.01)  # rounding to the nearest would be off by 10%


def test_missing_prefixes_and_suffixes(write, saved):
    small = saved(gg.load(write(GAPPY, "gappy.arpa")), 8)
    scores = [-token.surprise / np.log(10) for token in small.explain("a b c a b")]
    # <s> a; a b; a b c; a alone, since "b c" and "c" have weight 1; c a b; and </s> backs off from "a b" and from "b"
    assert scores == pytest.approx([-0.5, -0.25, -0.125, -0.5, -0.375, -1 - 0.125 - 0.75])
    assert small.info()["ngrams"] == [5, 4, 2]


def test_scoring_and_predicting_do_not_unpack_it(saved, monkeypatch):
    monkeypatch.setattr("gradgram.formats.gg.SMALL", 0)
    small = saved(counted(3), 8)
    monkeypatch.setattr("gradgram.table.compact.convert.to_levels", lambda *_: pytest.fail("it was unpacked"))
    assert small.score(OTHER).surprise == pytest.approx(sum(token.surprise for token in small.explain(OTHER)))
    assert next(small.score_each(["a b"])).tokens == 3
    assert small.predict(OTHER[:3])[0].probability == pytest.approx(small.distribution(OTHER[:3]).max())
    np.testing.assert_allclose(np.exp(small.logprobs([[0, 1]])[0]), small.distribution([0, 1]), rtol=1e-5)
    assert pickle.loads(pickle.dumps(small)).score(OTHER) == small.score(OTHER)
    array = small.table.layout.arrays.records
    while array is not None and not isinstance(array, np.memmap):
        array = array.base
    assert array is not None


def test_saving_it_again(saved, tmp_path):
    small = saved(counted(4), 8)
    original = (tmp_path / "small.gg").read_bytes()
    assert saved(small, None, "again.gg").info()["bits"] == 8
    assert saved(saved(small, 32, "full.gg"), 8, "back.gg").info() == small.info()
    assert (tmp_path / "again.gg").read_bytes() == (tmp_path / "back.gg").read_bytes() == original
    assert saved(small, 4, "less.gg").info()["file_bytes"] < len(original) == small.info()["file_bytes"]
    assert saved(small, None, "small.arpa").score(OTHER).surprise == pytest.approx(small.score(OTHER).surprise)


def test_threads_and_tasks_do_not_change_the_file(saved, tmp_path, monkeypatch):
    model = counted(4)
    saved(model, 6, "one.gg", threads=1)
    monkeypatch.setattr("gradgram.table.compact.convert._TASK", 64)
    saved(model, 6, "many.gg", threads=2)
    assert (tmp_path / "one.gg").read_bytes() == (tmp_path / "many.gg").read_bytes()


def test_the_commands(cli, write, tmp_path):
    text, valid, folder = write(TEXT), write(OTHER, "valid.txt"), tmp_path
    made = cli("count", text, "--bits", 8, "-o", folder / "direct.gg", "--json").json
    assert (made["bits"], made["file_bytes"]) == (8, (folder / "direct.gg").stat().st_size)
    for name in ("full.gg", "full.arpa"):
        assert cli("count", text, "-o", folder / name).code == 0
        assert cli("convert", folder / name, folder / "small.gg", "--bits", 8).code == 0
        scores = [cli("score", folder / model, valid, "--json").json for model in ("small.gg", "direct.gg")]
        assert scores[0] == scores[1]
    assert cli("count", text, "--bits", 8, "--valid", valid, "--json").json["valid"] == scores[0]
    assert "compact, 8 bits" in cli("info", folder / "small.gg").out
    assert "compact" not in cli("info", folder / "full.gg").out
    assert "--bits cannot be 3" in cli("convert", folder / "full.gg", folder / "no.gg", "--bits", 3).error
    assert "Only a .gg file" in cli("convert", folder / "full.gg", folder / "no.arpa", "--bits", 8).error


def test_it_says_what_memory_it_needs(saved, monkeypatch):
    monkeypatch.setattr("gradgram.table.compact.layout._PACKING_BYTES", 1 << 20)
    with pytest.raises(gg.GradgramError, match=r"compact model needs .* raise `memory`"):
        saved(counted(3), 8, memory="300M")


@given(st.lists(st.floats(-40, 3, width=32) | st.sampled_from([0, -np.inf, -99]), min_size=1, max_size=300))
def test_a_codebook_gives_the_nearest_value(values):
    logs = np.array(values, np.float32)
    book = quantise.codebook(logs, 4)
    coded, finite = book.logs[quantise.nearest(book, logs)], logs > -np.inf
    kept = (logs == 0) | ~finite | (len(set(logs)) <= 16)
    assert len(book.logs) <= 16 and (coded[kept] == logs[kept]).all()
    least = np.abs(logs[finite, None] - book.logs).min(axis=1)
    np.testing.assert_allclose(np.abs(coded[finite] - logs[finite]), least, atol=1e-5)


def test_a_long_tail_does_not_take_the_codes():
    logs = np.linspace(-300, 0, 300_000, dtype=np.float32)
    book = quantise.codebook(logs, 8)
    errors = 10.0 ** book.logs[quantise.nearest(book, logs)].astype(float) - 10.0 ** logs.astype(float)
    assert np.abs(errors).max() < 0.05  # with ranges of one width, 1.2 decades each, it would be 0.7


@given(st.lists(st.integers(0, 31), min_size=8, max_size=8))
def test_records_of_any_widths_are_read_back(widths):
    limits = np.repeat(2 ** np.array(widths, np.int64).reshape(4, 2), records.BLOCK, axis=1)
    fields = np.random.default_rng(0).integers(limits).astype(np.int32)
    fields[records.ROW].sort()
    directory, words = records.write_records(fields.copy())
    numbers = np.zeros((1, 2), np.int64), np.zeros(1, np.float32), np.pad(words, (0, records.SPARE_WORDS))
    arrays = records.CompactArrays(*map(frozen, (directory, *numbers)))
    np.testing.assert_array_equal(records.read_records(arrays, 0, 2 * records.BLOCK), fields)


def observed(model):
    explained = model.explain(prose(1, 10, 110))
    return {
        "vocabulary": list(model.vocabulary),
        "orders": [token.order for token in explained],
        "surprises": [token.surprise for token in explained],
    }


def test_a_saved_compact_model_opens_whole(saved):
    """Never change the fixture. After raising the format's version, run this file to add another."""
    for path in FIXTURE.parent.glob("*.gg"):
        expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        for model in (gg.load(path), saved(gg.load(path), 32)):
            assert observed(model) == expected | {"surprises": pytest.approx(expected["surprises"], abs=1e-9)}
    assert gg.load(FIXTURE).info()["bits"] == 8


if __name__ == "__main__":
    FIXTURE.parent.mkdir(exist_ok=True)
    if not FIXTURE.exists():
        model = gg.count(gg.Corpus.from_texts([prose(0, 200, 100), "Donaudampfschiff 字"]), 4, bits=8, output=FIXTURE)
        FIXTURE.with_suffix(".json").write_text(json.dumps(observed(model)) + "\n", encoding="utf-8")
