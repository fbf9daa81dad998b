"""Text becomes the tokens that a plain regular expression finds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
import judges
from judges import spelled

PIECES = [*"ab Z9.,'-’_<>/\n\t\xa0\u3000é\u0301ß四の😀\u200d\ufeff\x1f", "<s>", "</s>", "<unk>", "abcdefghijk", "3.14"]
ANY = st.characters(codec="utf-8", exclude_characters="\0\r", max_codepoint=0x33FFF)
TEXTS = st.lists(st.sampled_from(PIECES) | ANY, max_size=80).map("".join)


def tokens_of(text, **options):
    return spelled(gg.Corpus.from_texts([text], **options))


@pytest.mark.parametrize("unit", ["line", "stream"])
@pytest.mark.parametrize("tokens", ["word", "space", "char"])
@given(text=TEXTS)
def test_tokens_are_those_of_a_regular_expression(tokens, unit, text):
    text += "\nend"
    corpus = gg.Corpus.from_texts([text], tokens=tokens, unit=unit)
    assert spelled(corpus) == [token for sequence in judges.sequences(text, tokens, unit) for token in sequence]
    assert list(corpus.vocabulary) == sorted({*spelled(corpus), "<unk>"} - {"<s>"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't go, well-known dog!", "Don't go , well-known dog !"),
        ("'Tis 3.14, or 1,000.", "' Tis 3.14 , or 1,000 ."),
        ("我爱NLP。", "我 爱 NLP 。"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
    ],
)
def test_words_and_punctuation_come_apart(text, expected):
    assert tokens_of(text, unit="stream") == expected.split()


def test_literal_markers_in_tokenised_text():
    assert tokens_of("a <unk> b\n<s> old </s> price", tokens="space") == [
        *("<s>", "a", "<unk>", "b", "</s>"),
        *("<s>", "old", "price", "</s>"),
    ]
    model = gg.count(gg.Corpus.from_texts(["a <unk> b\n<s> old </s> price"], tokens="space"))
    assert model.vocabulary == ["</s>", "<unk>", "a", "b", "old", "price"]
    assert model.score("a <unk> b").unknown == 1


def test_sentences_end_where_a_reader_would_end_them():
    sentences = ["Dr. No met J. Smith at 3.30 today.", '"Stop!" he said.', "Why?", "A heading", "好。", "走吧！"]
    text = " ".join(sentences[:4]) + "\n\n" + "".join(sentences[4:])
    assert tokens_of(text, unit="sentence") == tokens_of("\n".join(sentences))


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
