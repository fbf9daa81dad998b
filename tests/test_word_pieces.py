"""Encoding each distinct word once gives SentencePiece's own ids, for every kind of model."""

import io
import random
from itertools import chain

import numpy as np
import pytest

from gradgram.text.word_pieces import WordEncoder
from judges import prose

ODD = [
    "",
    " ",
    "\t",
    "é",
    "e\u0301",
    "\u0301",
    "¨",
    "\u200b",
    "\x01",
    "四五",
    "ﬁ",
    "\xa0",
    "<s>",
    "<x>",
    "x" * 70,
    "😀",
]


def lines(seed, odd):
    """Runs of one character can be split in several ways with the same score."""
    rng = random.Random(seed)
    words = prose(seed, 300, 200).split() + [mark * size for mark in "-0" for size in range(1, 30)]
    words += [rng.choice(words) * rng.randint(0, 1) + "".join(rng.choices(odd, k=2)) for _ in range(40)]
    return [" ".join(rng.choices(words, k=rng.randint(0, 30))) for _ in range(1500)]


@pytest.mark.parametrize(
    ("options", "by_word"),
    [
        ({}, True),
        ({"model_type": "bpe"}, True),
        ({"byte_fallback": True, "vocab_size": 400}, True),
        ({"normalization_rule_name": "identity", "user_defined_symbols": ["<x>", "--"]}, True),
        ({"normalization_rule_name": "nmt_nfkc_cf"}, True),
        ({"split_by_whitespace": False}, False),
        ({"remove_extra_whitespaces": False}, False),
        ({"add_dummy_prefix": False}, False),
        ({"treat_whitespace_as_suffix": True}, False),
    ],
    ids=str,
)
def test_the_ids_are_the_librarys(options, by_word, peer):
    library, sent = peer("sentencepiece"), []
    settings = {"vocab_size": 150, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | options
    training = iter(lines(0, ODD[:8]))
    library.SentencePieceTrainer.train(sentence_iterator=training, model_writer=(file := io.BytesIO()), **settings)
    judge = library.SentencePieceProcessor(model_proto=file.getvalue())

    def encode(texts):
        sent.extend(texts)
        lists = judge.encode(texts) if texts else []
        return np.fromiter(chain(*lists), np.int64), np.fromiter(map(len, lists), np.int64)

    every, text = list(range(len(judge))), lines(1, ODD)
    ids, lengths = WordEncoder(encode, judge.id_to_piece(every), np.array(judge.get_score(every)))(text)
    assert [line.tolist() for line in np.split(ids, lengths.cumsum()[:-1])] == judge.encode(text)
    assert (len(set(text) & set(sent)) < 0.8 * len(set(text))) == by_word
