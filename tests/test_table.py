"""`gradgram table` against the textbook's worked example and a dictionary of counts."""

from collections import Counter

import pytest

from judges import prose, sequences, windows

SAM = "<s> I am Sam </s>\n<s> Sam I am </s>\n<s> I do not like green eggs and ham </s>\n"


def cells(table, key):
    rows = zip(table["contexts"], table[key], strict=True)
    return {(*context, word): value for context, row in rows for word, value in zip(table["words"], row, strict=True)}


def test_i_am_sam(cli, write):
    options = "table", write(SAM), "--tokens", "space", "--words", "<s>,I,am,Sam,do,</s>", "--json"
    table = cli(*options, "--probabilities").json
    seen = {("<s>", "I"): 2, ("<s>", "Sam"): 1, ("I", "am"): 2, ("I", "do"): 1, ("am", "Sam"): 1, ("am", "</s>"): 1}
    assert +Counter(cells(table, "counts")) == seen | {("Sam", "</s>"): 1, ("Sam", "I"): 1}
    shares = cells(table, "probabilities")
    assert [shares[pair] for pair in seen] == pytest.approx([2 / 3, 1 / 3, 2 / 3, 1 / 3, 1 / 2, 1 / 2])
    laplace = cells(cli(*options, "--k", 1, "--closed-vocab").json, "probabilities")
    assert laplace["I", "am"] == pytest.approx((2 + 1) / (3 + 11))  # ten words and </s>


def test_the_names_that_start_with_a(cli, real):
    out = cli("table", real("names.txt"), "--tokens", "char").out
    head, first, *_ = map(str.split, out.splitlines())
    assert (first[0], first[head.index("a")], first[-1]) == ("<s>", "4,410", "32,033")
    assert max(map(len, out.splitlines())) <= 80


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("unit", ["line", "stream"])
def test_counts_are_those_of_all_the_text(order, unit, cli, write):
    text = prose(0, 200)
    grams = Counter(windows(sequences(text, unit=unit), order))
    table = cli("table", write(text), "--order", order, "--unit", unit, "--json").json
    assert (found := cells(table, "counts")) == {gram: grams[gram] for gram in found} and any(found.values())
    assert table["totals"] == [sum(n for gram, n in grams.items() if list(gram[:-1]) == c) for c in table["contexts"]]


def test_words_are_read_as_the_text_is_and_may_be_commas_or_absent(cli, write):
    options = "table", write("My lord, my LORD"), "--lowercase", "--words", "My, lord,,,zebra", "--probabilities"
    table = cli(*options, "--json").json
    assert table["words"] == ["my", "lord", ",", "zebra"] and table["counts"][:2] == [[0, 2, 0, 0], [0, 0, 1, 0]]
    assert table["probabilities"][3] == [None] * 4
    assert "no 3-gram" in cli("table", write("a b c"), "--words", "zebra", "--order", 3).error
