"""A word token is what a reader sees as one word, and a sample is joined back as it was typed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from judges import spelled

WHOLE = [
    *("don't", "dogs'", "goin'", "O'Brien's", "'90s", "well-known", "pre-", "3–4", "5'10\"", "friend(s)", "f*ck"),
    *("Ph.D.", "U.S.A.", "e.g.", "U.S.-based", "AT&T", "C++", "C++11", "C#", ".NET", "and/or", "km²", "20°C", "col·le"),
    *("7:30pm", "1,000.50", "-5", ".5", "12/31/2024", "v1.2.3", "192.168.0.1:8080", "€5", "5€"),
    *("#hashtag", "@user", "--flag", "/usr/bin", "~/notes.txt", "C:\\Users\\me", "*bold*", "<noise>", "</b>"),
    *("https://example.com/a?b=1", "https://x.org/A_(b)#c%20d&e=", "www.example.com/?q=a,b", "ftp://x.org/a/"),
    *("first.last+tag@mail.example.co.uk", ":(", ":-)", ":'(", ";P", ":-D", "<3", "^_^", "->", "...", "--"),
    *(
        "🇩🇪",
        "👨\u200d👩\u200d👧\u200d👦",
        "👍🏽",
        "1\ufe0f\u20e3",
        "🏳\ufe0f\u200d🌈",
        "🏴\U000e0067\U000e0062\U000e007f",
    ),
    *("नमस्ते", "می\u200cخواهم", "בית־ספר"),
]


def tokens_of(text):
    return spelled(gg.Corpus.from_texts([text], unit="stream"))


def sample_of(line):
    """A model that has seen one line, whole, can only repeat it."""
    return gg.count(gg.Corpus.from_texts([line]), 8, smoothing="add-k", k=0).sample(temperature=0)[0]


@pytest.mark.parametrize("word", WHOLE)
def test_what_a_reader_sees_as_one_word_is_one_token(word):
    assert tokens_of(f"a {word} b") == ["a", word, "b"]
    assert tokens_of(word) == [word]
    assert sample_of(f"a {word} b") == f"a {word} b"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't go, well-known dog!", "Don't go , well-known dog !"),
        ("'Tis 3.14, or 1,000.", "' Tis 3.14 , or 1,000 ."),
        ("He said 'no dogs' twice.", "He said ' no dogs ' twice ."),
        ('"Born in 1999" (or so)', '" Born in 1999 " ( or so )'),
        ("See (https://a.org/b), or me@a.org.", "See ( https://a.org/b ) , or me@a.org ."),
        ("Is it at a.org/b?", "Is it at a.org/b ?"),
        ("Mr. X paid $5, 50%.", "Mr . X paid $ 5 , 50 % ."),
        ("well--no...yes,sir", "well - - no . . . yes , sir"),
        ("🇩🇪🇫🇷😀", "🇩🇪 🇫🇷 😀"),
        ("我爱NLP。见https://a.cn/b。", "我 爱 NLP 。 见 https://a.cn/b 。"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
    ],
)
def test_punctuation_comes_apart(text, expected):
    assert tokens_of(text) == expected.split()


@pytest.mark.parametrize(
    "line",
    [
        "The dogs' bowl",
        "a Ph.D. from the U.S.A. now",
        "at 7:30pm, ugh :( :( see https://example.com/a?b=1.",
        "He said 'the end' and left (for good)!",
        'She wrote "#1 fan" @ noon / later -- or never--maybe...',
        "‘Well, the cats’ said she, “no.”",
        "Kinder- und Jugendbücher: „gut“, 5 € & mehr?!",
        "rock 'n' roll in the '90s costs $5.99 (50% off)",
    ],
)
def test_a_sample_is_joined_as_it_was_typed(line):
    assert sample_of(line) == line


@pytest.mark.parametrize("apostrophe", "’ʼ")
def test_an_apostrophe_has_one_spelling(apostrophe):
    text = "it isn't the dogs' bowl of the '90s"
    for trained, scored in [(text, text.replace("'", apostrophe)), (text.replace("'", apostrophe), text)]:
        model = gg.count(gg.Corpus.from_texts([trained]))
        assert model.score(scored) == model.score(trained) and model.score(scored).unknown == 0
        assert model.predict(scored[:8], 1)[0].token == "the"


@pytest.mark.parametrize("text", ["<s> I am <unk> Sam </s>", "<s>I am <UNK> Sam</s>"])
def test_markers_are_markers(text):
    corpus = gg.Corpus.from_texts([text])
    assert spelled(corpus) == ["<s>", "I", "am", "<unk>", "Sam", "</s>"]
    score = gg.count(corpus).score(text)
    assert (score.tokens, score.unknown) == (5, 1)


@given(st.lists(st.sampled_from([*"ab1 .,:/'\"()<>-+#?\\_é—🇩\u200d😀四", "://", "\n"]), max_size=40).map("".join))
def test_tokens_lose_nothing_but_white_space(text):
    tokens = tokens_of(text + " end")
    assert "".join(tokens) == "".join(text.split()) + "end"
    assert tokens == [token for line in (text + " end").split("\n") for token in tokens_of(line + " x")[:-1]]
