"""The hand-tuned steps give what the plain Python or NumPy way gives."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.cli.explain import print_rows
from gradgram.formats.arpa_lines import parse
from gradgram.model.explain import Columns
from gradgram.runtime.sorting import row_order, stable_order
from gradgram.text import spans
from judges import prose


@given(st.lists(st.integers(0, 2**62) | st.integers(0, 3)))
def test_the_packed_sort_is_stable_whatever_the_size_of_the_keys(keys):
    assert stable_order(np.array(keys, np.int64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 2**24])] * 6)), st.integers(0, 2), st.integers(2, 6))
def test_rows_are_sorted_by_more_columns_than_one_key_holds(rows, first, stop):
    order = row_order(np.array(rows, np.int32).reshape(-1, 6), range(first, stop), 2**24)
    assert order.tolist() == sorted(range(len(rows)), key=lambda row: rows[row][first:stop])


@given(st.lists(st.sampled_from(["a ", "word " * 20, "é" * 40, "<s> ", "<b ", " ", "\t", "\x01", "\xa0", "\n"])))
def test_tokenised_text_of_any_length_is_split_as_python_splits_bytes(parts):
    tokens, _ = spans.find(text := "".join(parts), spans.SPACED, spans.NO_MARKERS)
    assert spans.spelled(tokens) == [word.decode() for word in text.encode().split() if word != b"<s>"]


@given(st.from_regex(r"-[0-9]\.[0-9]{1,16}", fullmatch=True), st.integers(0, 18), st.sampled_from("/:x\xb9"))
def test_a_usual_arpa_number_is_read_exactly_and_only_if_it_is_all_digits(text, at, stray):
    assert parse(f"{text}\tword\n".encode(), 1).logs.tolist() == [np.float32(float(text))]
    assert not parse(f"{text[:at]}{stray}{text[at + 1 :]}\tword\n".encode(), 1).whole


@given(st.floats(-1e30, 0), st.sampled_from(["%r", "%.30f", "%.3E", "%.0f", "%+.25e"]))
def test_an_arpa_number_is_read_as_python_reads_it(number, template):
    text = template % number
    (log,) = parse(f"{text}\tword\n".encode(), 1).logs
    assert log == pytest.approx(np.float32(float(text)), rel=2e-7, abs=1e-44)


@pytest.mark.parametrize("odd", [[], [math.inf, -1.0]], ids=["from tables", "past them"])
def test_explained_rows_are_printed_as_printf_would(odd, capfd):
    surprises = np.append(np.random.default_rng(0).exponential(20, 500), [1e-9, math.log(10), 699, *odd])
    print_rows(
        [Columns(["a"], [False], np.zeros(len(surprises), int), surprises, np.full(len(surprises), 2))],
        False,
        map,
    )
    sys.stdout.flush()
    rows = [line.split() for line in capfd.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == [f"{surprise:.3f}" for surprise in surprises]
    assert [float(row[1]) for row in rows] == [float(f"{math.exp(-surprise):.2e}") for surprise in surprises]


@pytest.mark.parametrize("odd", ["", "\x7f"])
def test_each_line_comes_back_as_it_was(odd, write):
    lines = ['a","b', "ends in \\", "\\n", "", '"', f"\t字{odd}"]
    model = gg.count(gg.Corpus.from_texts([prose(0)]))
    printed = b"".join(model.score_records(write("\n".join(lines) + "\n"))).decode()
    assert [json.loads(line)["text"] for line in printed.split("\n")[:-1]] == lines


@pytest.mark.parametrize("tokens", ["word", "space", "char"])
@pytest.mark.parametrize("unit", ["line", "sentence", "stream"])
def test_one_short_text_scores_as_it_does_in_bulk(tokens, unit):
    model = gg.count(gg.Corpus.from_texts([prose(0)], tokens=tokens, unit=unit))
    for text in ("", "a", "a b. Déjà\0vu!\r\n\n  c ", prose(1, words=15)):
        assert model.score(text) == pytest.approx(model.score([text]))


STEP = """
from typing import NamedTuple
from gradgram.runtime.kernels import inline
AMOUNT = 1
class Pair(NamedTuple):
    x: int
    y: int
Given = Pair
@inline
def step(x):
    return x + AMOUNT
"""
LOOP = """
from gradgram.runtime.kernels import kernel
from gradgram_step import Given, step
@kernel
def loop(given: Given):
    return step(given.x)
"""


@pytest.mark.parametrize(
    ("change", "result"),
    [
        (("x + AMOUNT", "x - AMOUNT"), "9"),
        (("AMOUNT = 1", "AMOUNT = 2"), "12"),
        (("x: int\n    y: int", "y: int\n    x: int"), "21"),
        (("Pair", "Renamed"), "11"),
    ],
    ids=["a step", "a constant", "the order of fields", "a class's name"],
)
def test_a_change_in_another_file_reaches_a_cached_kernel(change, result, tmp_path):
    """As after an upgrade that leaves the kernel's own file alone."""
    (tmp_path / "gradgram_loop.py").write_text(LOOP)

    def run(source):
        (tmp_path / "gradgram_step.py").write_text(source)
        script = "from gradgram_loop import Given, loop; print(loop(Given(10, 20)), len(loop.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    assert [run(STEP), run(STEP), run(STEP.replace(*change))] == [["11", "0"], ["11", "1"], [result, "0"]]
