"""Text becomes the tokens that a plain regular expression finds, and tokens that are given arrive as they are."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
import judges
from gradgram.text import sentences, sources, spans
from gradgram.text.tokenizer import Tokenizer
from judges import arrays, spelled
from lmplz import lmplz

PIECES = [*"ab Z9.,'-’_<>/\n\t\xa0\u3000é\u0301ß四の😀\u200d\ufeff\x1f", "<s>", "</s>", "<unk>", "abcdefghijk", "3.14"]
ANY = st.characters(codec="utf-8", exclude_characters="\0\r", max_codepoint=0x33FFF)
TEXTS = st.lists(st.sampled_from(PIECES) | ANY, max_size=80).map("".join)


def tokens_of(text, **options):
    return spelled(gg.Corpus.from_texts([text], **options))


@pytest.mark.parametrize("unit", ["line", "stream"])
@given(text=TEXTS)
def test_characters_are_those_of_a_regular_expression(unit, text):
    text += "\nend"
    corpus = gg.Corpus.from_texts([text], tokens="char", unit=unit)
    assert spelled(corpus) == [token for sequence in judges.sequences(text, "char", unit) for token in sequence]
    assert list(corpus.vocabulary) == sorted({*spelled(corpus), "<unk>"} - {"<s>"})


@given(text=TEXTS)
def test_space_tokens_are_those_between_ascii_white_space(text):
    text = "first " + text
    expected = [token for token in re.findall(r"\S+", text, re.ASCII) if token not in ("<s>", "</s>")]
    assert tokens_of(text, tokens="space", unit="stream") == expected


@pytest.mark.parametrize("tokens", ["word", "space"])
@given(text=TEXTS)
def test_the_first_rules_stay_as_they_were(tokens, text):
    old = Tokenizer.from_settings({"tokens": tokens, "unit": "stream"})
    assert spans.spelled(old.split(old.clean(text), spans.NO_MARKERS).tokens) == judges.tokenise(text, tokens)


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_ids_written_as_characters_are_all_kept(unit, write, monkeypatch):
    """NeMo writes id i as chr(100 + i). Some of those are white space or a byte-order mark, or change under NFC."""
    tokens = [chr(100 + index) for index in (0, 33, 60, 794, 8132, 12188, 65179, 1)] * 20
    monkeypatch.setattr(sources, "BLOCK", 16)
    found = spelled(gg.read(write(" ".join(tokens)), tokens="space", unit=unit))
    assert [token for token in found if token not in ("<s>", "</s>")] == tokens


def test_the_model_of_such_text_is_that_of_lmplz(program, write, tmp_path):
    text = judges.prose(0, 300, 50).translate({ord("a"): 100 + 33, ord("b"): 100 + 60, ord("c"): 100 + 794})
    ours, theirs = gg.count(write(text), 2, tokens="space"), gg.load(lmplz(program, text, 2, tmp_path))
    assert ours.vocabulary == theirs.vocabulary and {"\x85", "\xa0", "\u037e"} <= set(ours.vocabulary)
    assert ours.info()["ngrams"] == theirs.info()["ngrams"]
    assert ours.score(text).loss == pytest.approx(theirs.score(text).loss, rel=1e-3)


LISTS = [["Ph.D", ".", "cafe\u0301", "New York"], [], ("<s>", "isn’t", "<UNK>", "</s>")]


def test_lists_of_tokens_arrive_as_they_are(tmp_path):
    corpus = gg.Corpus.from_texts(LISTS)
    assert spelled(corpus) == ["<s>", *LISTS[0], "</s>", "<s>", "isn’t", "<unk>", "</s>"]
    model = gg.count(corpus, output=tmp_path / "m.arpa")
    assert [(score.tokens, score.unknown) for score in model.score_each(LISTS)] == [(5, 0), (0, 0), (3, 1)]
    assert [token.token for token in model.explain(LISTS[:1])] == [*LISTS[0], "</s>"]
    assert arrays(gg.load(tmp_path / "m.arpa")) == arrays(model)  # a space in a token survives


@pytest.mark.parametrize("texts", [[["a"], "b"], [["a", ""]], [["a", None]], [["a\0b"]], [[["a"]]], [7]])
def test_a_list_of_anything_else_is_refused(texts):
    with pytest.raises(gg.GradgramError, match="document"):
        gg.Corpus.from_texts(texts)


def test_a_list_in_a_record_is_tokens_only_if_that_is_asked_for(write):
    path = write('{"text": ["One paragraph.", "Another."]}', "a.jsonl")
    assert len(gg.read(path, tokens="space")) == 3
    with pytest.raises(gg.GradgramError, match="not text"):
        gg.read(path)


@pytest.mark.parametrize("blank", ["\n", " \n", "\r\n"])
def test_blank_lines_at_the_end_are_not_searched(blank, write, monkeypatch):
    """From each of them the search for a sentence's end would run over all the rest."""
    searched, pattern = [], sentences._END

    class Watched:
        def finditer(self, text, start=0):
            searched.append(len(text))
            return pattern.finditer(text, start)

    monkeypatch.setattr(sentences, "_END", Watched())
    monkeypatch.setattr(sources, "BLOCK", 30_000)
    assert gg.read(write("One. Two." + blank * 80_000), unit="sentence").sequences == 2
    assert 0 < sum(searched) < 100


def test_literal_markers_in_tokenised_text():
    assert tokens_of("a <unk> b\n<s> old </s> price", tokens="space") == [
        *("<s>", "a", "<unk>", "b", "</s>"),
        *("<s>", "old", "price", "</s>"),
    ]
    model = gg.count(gg.Corpus.from_texts(["a <unk> b\n<s> old </s> price"], tokens="space"))
    assert model.vocabulary == ["</s>", "<unk>", "a", "b", "old", "price"]
    assert model.score("a <unk> b").unknown == 1


def test_sentences_end_where_a_reader_would_end_them():
    lines = ["Dr. No met J. Smith at 3.30 today.", '"Stop!" he said.', "Why?", "A heading", "好。", "走吧！"]
    text = " ".join(lines[:4]) + "\n\n" + "".join(lines[4:])
    assert tokens_of(text, unit="sentence") == tokens_of("\n".join(lines))


@pytest.mark.parametrize(
    ("options", "vocabulary"),
    [
        ({}, "</s> <unk> A a b c"),
        ({"lowercase": True, "min_count": 3}, "</s> <unk> a"),
        ({"min_count": 2}, "</s> <unk> a b"),
        ({"max_vocab": 3}, "</s> <unk> A a b"),  # A and c tie, and A sorts first
        ({"closed_vocab": True}, "</s> A a b c"),
        ({"closed_vocab": True, "unit": "stream"}, "A a b c"),
    ],
)
def test_vocabulary_options(options, vocabulary):
    assert gg.Corpus.from_texts(["c b a", "b a A"], **options).vocabulary == vocabulary.split()


def test_long_tokens_that_differ_in_one_byte_stay_apart():
    words = ["x" * before + "y" + "x" * after for before in range(20) for after in range(20)]
    vocabulary = gg.Corpus.from_texts([" ".join(words)], unit="stream", closed_vocab=True).vocabulary
    assert vocabulary == sorted(words)
    assert [vocabulary.index(word) for word in sorted(words)] == list(range(400))
    assert "x" * 17 not in vocabulary
