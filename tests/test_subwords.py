"""A Hugging Face tokenizer as the source of tokens."""

import json
import math
import pickle
import re
from collections import Counter
from itertools import pairwise

import pytest

import gradgram as gg
from gradgram.text import sources
from judges import prose, spelled

TEXT = prose(0, 80, 40) + "déjà vu,  四 times\n"


def byte_pairs(text, merges):
    """The `tokenizer.json` of a byte-level BPE, learned by joining the commonest pair again and again."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    letters = {byte: chr(byte) for byte in shown} | {byte: chr(256 + rank) for rank, byte in enumerate(hidden)}
    words = [" ".join(letters[byte] for byte in word.encode()) for word in re.findall(r" ?\S+", text)]
    pairs = [("Ċ", "Ċ"), ("Ċ", "Ġ")]  # white space joins too, as in GPT-2
    for _ in range(merges):
        pairs.append(pair := Counter(pair for word in words for pair in pairwise(word.split())).most_common(1)[0][0])
        words = [f" {word} ".replace(f" {' '.join(pair)} ", f" {''.join(pair)} ").strip() for word in words]
    tokens = dict.fromkeys([*letters.values(), *map("".join, pairs)])
    model = {"type": "BPE", "vocab": {token: n for n, token in enumerate(tokens)}, "merges": list(map(" ".join, pairs))}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {"version": "1.0", "added_tokens": [], "pre_tokenizer": byte_level, "decoder": byte_level, "model": model}


@pytest.fixture
def trained(peer, write):
    """The library's own tokenising, and the file. The file asks for truncation, which a language model ignores."""
    definition = byte_pairs(TEXT, 30)
    tokenizer = peer("tokenizers").Tokenizer.from_str(json.dumps(definition))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    definition["truncation"] = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    path = write(json.dumps(definition), "tokenizer.json")
    return lambda text: list(map(tokenizer.id_to_token, tokenizer.encode(text).ids)), path


def test_tokens_and_vocabulary_are_the_tokenizers(trained, write):
    tokenise, path = trained
    corpus = gg.read(write(TEXT), tokens=path)
    lines = [["<s>", *tokenise(line), "</s>"] for line in TEXT.splitlines()]
    assert spelled(corpus) == [token for line in lines for token in line]
    assert corpus.vocabulary == sorted([*json.loads(path.read_text())["model"]["vocab"], "</s>", "<unk>"])


def test_a_stream_is_tokenised_as_if_whole(trained, write, monkeypatch):
    tokenise, path = trained
    text = TEXT + "one  endless line " * 20 + "\n\n  indented \n\n\nlines\n" * 20
    monkeypatch.setattr(sources, "BLOCK", 50)
    assert spelled(gg.read(write(text), tokens=path, unit="stream")) == tokenise(text)


@pytest.mark.parametrize("name", ["m.gg", "m.arpa"])
def test_the_model_holds_its_tokenizer(name, trained, write, cli, tmp_path):
    assert cli("count", write(TEXT), "--tokens", trained[1], "-o", tmp_path / name).code == 0
    expected = gg.count(write(TEXT), tokens=trained[1]).score("Новый text\n")
    trained[1].unlink()
    model = pickle.loads(pickle.dumps(gg.load(tmp_path / name)))
    assert model.score("Новый text\n") == expected and expected.unknown == 0
    assert model.sample(prompt="déjà v", temperature=0, length=1) == ["déjà vu"]


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_bits_per_byte(unit, trained, write):
    score = gg.count(write(TEXT), 1, tokens=trained[1], unit=unit).score(TEXT)
    assert score.bits_per_byte == pytest.approx(score.surprise / math.log(2) / len(TEXT.encode()))


def test_another_json_file_is_refused(peer, write, cli):
    peer("tokenizers")
    assert (
        "config.json is not a Hugging Face" in cli("count", write(TEXT), "--tokens", write("{}", "config.json")).error
    )


def test_a_huge_id_is_refused(peer, write, cli):
    peer("tokenizers")
    definition = byte_pairs(TEXT, 0)
    definition["model"]["vocab"]["far"] = 4_000_000_000
    assert "ids pass" in cli("count", write(TEXT), "--tokens", write(json.dumps(definition), "huge.json")).error
