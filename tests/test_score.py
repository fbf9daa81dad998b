"""Scores: pooled, for each document, and for each token."""

import json
import math

import numpy as np
import pytest

import gradgram as gg
from judges import prose


@pytest.fixture(scope="module")
def model():
    return gg.count(gg.Corpus.from_texts([prose(0, 300)]))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "m.gg")
    return tmp_path / "m.gg"


def rows(result):
    assert result.code == 0, result.err
    return [json.loads(line, parse_constant=pytest.fail) for line in result.out.split("\n")[:-1]]


def test_an_unknown_token_is_scored_and_reported(write, cli, tmp_path):
    model = gg.count(write("a b"), 2, smoothing="add-k", k=1, output=tmp_path / "m.gg")
    a, z, stop = 2 / 5, 1 / 5, 1 / 4  # add-one with V = 4; nothing has followed <unk>
    score = model.score("a z")
    assert (score.tokens, score.unknown) == (3, 1)
    assert score.perplexity == pytest.approx((a * z * stop) ** (-1 / 3))
    assert score.known_perplexity == pytest.approx((a * stop) ** (-1 / 2))
    assert cli("score", tmp_path / "m.gg", write("a z"), "--json").json == score.as_dict()
    assert "1 (33.33%)" in cli("score", tmp_path / "m.gg", write("a z")).out


def test_lines_are_pooled_by_tokens(model):
    explained = model.explain("a\na b c")
    assert [row.token for row in explained] == ["a", "</s>", "a", "b", "c", "</s>"]
    loss = (2 * model.score("a").loss + 4 * model.score("a b c").loss) / 6
    assert sum(row.surprise for row in explained) / 6 == pytest.approx(loss)
    (document,) = model.score_each(["a\na b c"])
    for score in (model.score("a\na b c"), model.score(["a", "a b c"]), document):
        assert (score.tokens, score.loss) == (6, pytest.approx(loss))


def test_adding_scores_pools_them(model):
    texts = ["a b", "", "c new a a a a"]
    whole, parts = model.score(texts), [model.score(text) for text in texts]
    assert parts[0] + parts[1] + parts[2] == pytest.approx(whole) and sum(parts).perplexity == pytest.approx(
        whole.perplexity
    )
    assert sum(model.score_each(texts)).repeated == 1 and sum(parts).repeated is None
    with_bytes = gg.Score(2, 0, None, 10, 1.0, 1.0)
    assert (with_bytes + with_bytes).bytes == 20 and (with_bytes + parts[0]).bits_per_byte is None
    with pytest.raises(TypeError):
        whole + 1


def test_the_figures_of_arrays_are_those_of_each_score():
    scores = [gg.Score(4, 1, 2, 9, 8.0, 5.0), gg.Score(0, 0, 0, 0, 0.0, 0.0), gg.Score(1, 0, 0, 3, 800.0, 800.0)]
    together = gg.Score(*map(np.array, zip(*scores, strict=True)))
    for name in [*scores[0].as_dict(), "repeated_rate"]:
        expected = [math.nan if getattr(score, name) is None else getattr(score, name) for score in scores]
        assert getattr(together, name) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_a_corpus_is_explained_as_its_text_is(unit):
    model, text = gg.count(gg.Corpus.from_texts([prose(0)], unit=unit)), prose(1, words=15)
    explained = model.explain(gg.Corpus.from_texts([text], unit=unit))
    assert explained == model.explain(text) and any(token.unknown for token in explained)


def test_unlike_takes_files_texts_tokens_or_a_corpus(write):
    lines = prose(0, 40, 3, 3).splitlines()
    path = write("\n".join(lines))
    model = gg.count(path)
    expected = model.sample(20, unlike=path, seed=0)
    assert not set(expected) & set(lines) and set(model.sample(20, seed=0)) & set(lines)
    texts = lines, iter(lines), "\n".join(lines), [line.split() for line in lines]
    for unlike in (str(path), [str(path)], str(path.parent / "*.txt"), gg.read(path), *texts):
        assert model.sample(20, unlike=unlike, seed=0) == expected
    for mistyped in ("trian", "my text.txt", [str(path), "other.txt"]):
        with pytest.raises(gg.GradgramError, match="does not exist"):
            model.sample(unlike=mistyped)


def test_a_corpus_scores_as_its_text_does(model):
    text = prose(1, words=15)
    assert model.score(gg.Corpus.from_texts([text])) == pytest.approx(model.score(text))
    with pytest.raises(gg.GradgramError, match="other rules"):
        model.score(gg.Corpus.from_texts([text], tokens="char"))


def test_a_stream_opens_with_context_but_each_document_is_scored_whole():
    model = gg.count(gg.Corpus.from_texts([prose(0)], unit="stream"), 3)
    assert [row.token for row in model.explain("a b c\nd")] == ["c", "d"]
    assert model.score("a b").perplexity is None
    by_hand = sum(-math.log(dict(model.predict(context, 0))[word]) for context, word in [("", "a"), ("a", "b")])
    assert [score.surprise for score in model.score_each(["a b", "", "a b"])] == pytest.approx([by_hand, 0, by_hand])


def test_explain_gives_the_order_that_matched(write, cli, tmp_path):
    gg.count(write("a b c\nx b d"), output=tmp_path / "m.gg")
    explained = rows(cli("score", tmp_path / "m.gg", write("a b d new"), "--explain", "--json"))
    expected = [("a", 2, False), ("b", 3, False), ("d", 2, False), ("new", 1, True), ("</s>", 1, False)]
    assert [(row["token"], row["order"], row["unknown"]) for row in explained] == expected
    assert "new  (unknown)" in cli("score", tmp_path / "m.gg", write("a b d new"), "--explain").out


def test_each_record_carries_what_ranking_needs(saved, write, cli):
    texts = ["a b a c", "", None, "a a a a a a a a a", "das ist deutsch"]
    path = write("".join(json.dumps({"text": text}) + "\n" for text in texts), "a.jsonl")
    plain, empty, null, spam, foreign = rows(cli("score", saved, path, "--each"))
    assert (plain["tokens"], plain["unknown_rate"], plain["repeated_rate"]) == (5, 0, 0)
    assert (empty["tokens"], empty["perplexity"], null["tokens"], null["perplexity"]) == (0, None, 0, None)
    assert spam["repeated_rate"] == 6 / 10  # "a a a" comes 7 times among 10 predictions
    assert (foreign["unknown"], foreign["unknown_rate"]) == (3, 3 / 4) and foreign["loss"] > plain["loss"]


def test_each_keeps_fields_and_order(model, saved, write, cli):
    lines = prose(4, 200).splitlines()
    records = [{"id": 10**30 + n, "text": text, "meta": {"%s": ["é\u2028", 0.1]}} for n, text in enumerate(lines)]
    path = write("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "a.jsonl")
    scored = rows(cli("score", saved, path, "--each"))
    assert [dict(list(row.items())[:3]) for row in scored] == records
    assert [row["loss"] for row in scored] == pytest.approx([model.score(line).loss for line in lines])
    assert [row["text"] for row in rows(cli("score", saved, write('a "b"\n\n%d c'), "--each"))] == ['a "b"', "", "%d c"]


def test_a_score_hides_no_field(saved, write, cli):
    (row,) = rows(cli("score", saved, write('{"text": "a", "tokens": ["a"], "input_tokens": 7}', "a.jsonl"), "--each"))
    assert (row["tokens"], row["input_tokens"], row["input_input_tokens"]) == (2, 7, ["a"])


def test_a_file_without_records_has_no_scores(model, write):
    for path in (write("", "a.jsonl"), write("\n\n", "b.jsonl"), write("")):
        assert list(model.score_each(path)) == [] and b"".join(model.score_records(path)) == b""


def test_odd_strings_are_one_document_each(model):
    texts = ["a\0b", "half \ud83d pair", "a\r\nb", ""]
    assert [score.tokens for score in model.score_each(texts)] == [3, 4, 4, 0]
    assert [json.loads(line)["tokens"] for line in b"".join(model.score_records(texts)).splitlines()] == [3, 4, 4, 0]


def test_an_infinite_loss_is_null_in_json(write, cli, tmp_path):
    gg.count(write("a b"), closed_vocab=True, output=tmp_path / "m.gg")
    assert cli("score", tmp_path / "m.gg", write("a z"), "--json").json["loss"] is None
    assert rows(cli("score", tmp_path / "m.gg", write("a z"), "--each"))[0]["perplexity"] is None


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_bits_per_byte_of_characters(unit, model):
    text = "déjà vu\n四\n"
    score = gg.count(gg.Corpus.from_texts([text], tokens="char", unit=unit), 1).score(text)
    assert score.bits_per_byte == pytest.approx(score.surprise / math.log(2) / len(text.encode()))
    assert model.score("a b").bits_per_byte is None  # words lose their spacing


@pytest.mark.parametrize("top", [1, 5, 64, 65, 0])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-k"])
def test_predict_lists_the_top_of_the_distribution(smoothing, top):
    model = gg.count(gg.Corpus.from_texts([prose(0, 500, 100)]), smoothing=smoothing)
    for context in ("", "a", "b a", "never seen", "one line\nc"):
        row, listed = model.distribution(context), model.predict(context, top)
        assert [p for _, p in listed] == pytest.approx(sorted(row, reverse=True)[: top or None])
        assert [p for _, p in listed] == pytest.approx([row[model.vocabulary.index(token)] for token, _ in listed])
        assert len(dict(listed)) == len(listed)


def test_a_context_is_text_tokens_or_ids(model):
    ids = [model.vocabulary.index(token) for token in "ba"]
    assert model.predict("b a") == model.predict(["b", "a"]) == model.predict(ids) == model.predict("c\nb a")
    with pytest.raises(gg.GradgramError, match="no token's id"):
        model.distribution([len(model.vocabulary)])
