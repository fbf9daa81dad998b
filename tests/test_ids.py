"""Token ids as the input: arrays, files of them, and lists in records."""

import json

import numpy as np
import pytest

import gradgram as gg
import judges
from judges import arrays

SIZE = 13
IDS = np.random.default_rng(0).zipf(1.5, 600) % 12  # 12 is never seen, and 10 sorts before 2 as text
ROWS = [row.tolist() for row in np.split(IDS, range(7, 600, 7))]


@pytest.fixture(scope="module")
def streamed():
    return gg.count(gg.Corpus.from_ids(IDS, vocab_size=SIZE))


@pytest.fixture(scope="module")
def sequenced():
    return gg.count(gg.Corpus.from_ids(ROWS, vocab_size=SIZE))


def records(rows):
    return "".join(json.dumps({"ids": row}) + "\n" for row in rows)


def test_column_i_is_id_i_and_all_share_the_probability():
    model = gg.count(gg.Corpus.from_ids([0, 10, 0, 2, 0, 10], vocab_size=11), 2, smoothing="add-k", k=1)
    assert model.vocabulary == list(map(str, range(11)))
    expected = np.array([1, 1, 2, 1, 1, 1, 1, 1, 1, 1, 3]) / (3 + 11)  # 0 is followed 3 times; add-one
    assert model.distribution([0]) == pytest.approx(expected)
    assert np.exp(model.logprobs([[2, 0]])[0]) == pytest.approx(expected)
    assert model.score([0, 10]).perplexity == pytest.approx(14 / 3)


def test_sequences_have_their_marker_after_the_ids(sequenced):
    assert sequenced.vocabulary == [*map(str, range(SIZE)), "</s>"]
    judge = judges.KneserNey([["<s>", *map(str, row), "</s>"] for row in ROWS], [0, 0, 0], True)
    judge.vocabulary = list(sequenced.vocabulary)
    assert sequenced.distribution([1]) == pytest.approx(judge.distribution(["<s>", "1"]), rel=1e-5)


@pytest.mark.parametrize("name", ["train.bin", "train.npy"])
def test_an_array_in_a_file_is_a_stream(name, streamed, cli, tmp_path):
    path = tmp_path / name
    np.save(path, IDS) if name.endswith(".npy") else IDS.astype(np.uint16).tofile(path)
    assert cli("count", path, "--tokens", "ids", "--vocab-size", SIZE, "-o", tmp_path / "m.gg").code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(streamed)
    score = streamed.score(IDS)
    assert (score.tokens, score.unknown, score.bits_per_byte) == (598, 0, None)
    assert cli("score", tmp_path / "m.gg", path, "--json").json == score.as_dict()
    assert score == streamed.score(IDS.tolist()) == streamed.score(gg.Corpus.from_ids(IDS, SIZE))
    assert "one stream" in cli("score", tmp_path / "m.gg", path, "--each").error


def test_a_large_vocabulary_is_read_as_32_bits(tmp_path):
    np.array([70_000, 1, 70_000], np.uint32).tofile(tmp_path / "a.bin")
    assert gg.read(tmp_path / "a.bin", tokens="ids", vocab_size=70_001).ids.tolist() == [70_000, 1, 70_000]


def test_each_record_is_a_sequence(sequenced, write, cli, tmp_path):
    path, options = write(records([*ROWS, None, []]), "a.jsonl"), ("--tokens", "ids", "--vocab-size", SIZE)
    assert cli("count", path, *options, "--field", "ids", "-o", tmp_path / "m.gg").code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(sequenced)
    rows = [json.loads(line) for line in cli("score", tmp_path / "m.gg", path, "--each").out.splitlines()]
    assert [row["tokens"] for row in rows] == [*(len(row) + 1 for row in ROWS), 0, 0]
    assert [row["loss"] for row in rows[:-2]] == pytest.approx([score.loss for score in sequenced.score_each(ROWS)])
    assert sequenced.score(ROWS[0]).loss == pytest.approx(rows[0]["loss"])


def test_rows_come_in_any_container(sequenced):
    for rows in (map(tuple, ROWS), [np.array(row, np.uint8) for row in ROWS]):
        assert arrays(gg.count(gg.Corpus.from_ids(rows, SIZE))) == arrays(sequenced)
    assert gg.Corpus.from_ids(iter(IDS.tolist()), SIZE).ids.tolist() == IDS.tolist()
    for wrong in (IDS / 1, IDS.reshape(6, 10, 10)):
        with pytest.raises(gg.GradgramError, match="whole numbers, in one or two dimensions"):
            gg.Corpus.from_ids(wrong, SIZE)
    assert gg.Corpus.from_ids(IDS.reshape(60, 10), SIZE).sequences == 60
    assert gg.Corpus.from_ids(ROWS, SIZE, unit="stream").ids.tolist() == IDS.tolist()


def test_a_long_array_is_cut_into_blocks_without_a_seam():
    ids = np.tile(IDS, 1000)
    corpus = gg.Corpus.from_ids(ids, SIZE)
    assert len(corpus.chunks) > 1 and np.array_equal(corpus.ids, ids)
    assert corpus.count([1, 1]) == np.count_nonzero((ids[:-1] == 1) & (ids[1:] == 1))
    ids[500_000] = SIZE
    with pytest.raises(gg.GradgramError, match="index 500,000: 13 is not an id from 0 to 12"):
        gg.Corpus.from_ids(ids, SIZE)


@pytest.mark.parametrize("bad", [13, -1, 2**70, 1.0, "a", True, None, [1]])
def test_an_id_out_of_range_says_where(bad, sequenced, write, cli):
    path = write(records([[1], [2, 3, bad]]), "a.jsonl")
    error = cli("count", path, "--tokens", "ids", "--vocab-size", SIZE, "--field", "ids").error
    assert "a.jsonl, line 2, index 2" in error
    with pytest.raises(gg.GradgramError, match="document 2, index 2"):
        sequenced.score([[1], [2, 3, bad]])


@pytest.mark.parametrize("name", ["m.gg", "m.arpa"])
@pytest.mark.parametrize("ids", [IDS, ROWS], ids=["stream", "sequences"])
def test_ids_survive_pruning_and_saving(ids, name, tmp_path):
    model = gg.count(gg.Corpus.from_ids(ids, SIZE), prune=1, output=tmp_path / name)
    back = gg.load(tmp_path / name)
    assert back.vocabulary == model.vocabulary and back.vocabulary[:SIZE] == list(map(str, range(SIZE)))
    assert back.distribution([3, 1]) == pytest.approx(model.distribution("3 1"))
    sample = back.sample(prompt="3 1", length=5, min_length=5, seed=0)[0].split()
    assert sample[:2] == ["3", "1"] and len(sample) == 7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tokens": "ids"}, "Add `vocab_size`"),
        ({"vocab_size": 5}, "is for `tokens='ids'`"),
        ({"tokens": "ids", "vocab_size": 0}, "cannot be 0"),
        ({"tokens": "ids", "vocab_size": 5, "min_count": 2}, "as they are"),
        ({}, "ids need `tokens='ids'`"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause):
    with pytest.raises(gg.GradgramError, match=cause):
        gg.Corpus.from_texts([[1, 2]], **options)
