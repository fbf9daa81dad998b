"""A table's trie lists every prefix and suffix, in order, and gives back a table that scores alike."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradgram as gg
from gradgram.runtime.workspace import Workspace
from gradgram.table import trie
from judges import prose

GAPS = """\\data\\
ngram 1=6
ngram 2=2
ngram 3=1
ngram 4=2
\\1-grams:
-99 <s> -0.1
-0.7 </s>
-0.7 <unk>
-0.7 a -0.2
-0.7 b -0.3
-0.7 c
\\2-grams:
-0.3 a b -0.4
-0.3 <s> <s> -0.5
\\3-grams:
-0.2 a b c -0.6
\\4-grams:
-0.1 c a b a
-0.1 <s> c c c
\\end\\
"""


def there_and_back(model, text):
    with Workspace() as work:
        levels = trie.to_trie(model.table, work)
        table = trie.from_trie(levels, model.table, work).finished(work)
    ngrams = levels[0].word[:, None]
    for below, level in pairwise(levels):
        shorter, ngrams = ngrams, np.column_stack([ngrams[level.prefix], level.word])
        assert ngrams.tolist() == sorted(map(list, set(map(tuple, ngrams.tolist()))))
        assert np.array_equal(shorter[level.suffix], ngrams[:, 1:])
        assert level.log == pytest.approx(model.table.score_ngrams(ngrams)[0], abs=1e-5)
        assert np.array_equal(below.backoff, model.table.backoffs(shorter))
    assert gg.Model(table).score([text]).loss == pytest.approx(model.score([text]).loss, rel=1e-6)
    return table


@given(st.integers(0, 99), st.integers(1, 5), st.sampled_from(["line", "stream"]), st.sampled_from(["0", "0,1"]))
def test_counted_models(seed, order, unit, prune):
    corpus = gg.Corpus.from_texts([prose(seed, 30, 20)], tokens="space", unit=unit)
    model = gg.count(corpus, order, prune=prune if order > 1 else "0")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trie, "_TASK", 50)
        table = there_and_back(model, prose(seed + 1, 9, 20))
    assert not model.table.closed or np.array_equal(table.cells, model.table.cells)


def test_missing_prefixes_and_suffixes_are_filled_in(write):
    model = gg.load(write(GAPS, "gaps.arpa"))
    table = there_and_back(model, "c a b a b c a\nc c c b\n")
    assert table.ngrams[1:] == [6, 5, 2]  # ab bc ba ca cc <s>c; abc aba cab ccc <s>cc
