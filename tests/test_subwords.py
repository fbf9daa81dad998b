"""A Hugging Face or SentencePiece tokenizer as the source of tokens."""

import io
import json
import math
import pickle
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import gradgram as gg
from gradgram.text import sources
from judges import prose, spelled
from lmplz import lmplz

ODD = " prix\xa0: 10\u202f000 € cafe\u0301\ufeff\x85 "  # none of it may be normalised or trimmed
TEXT = prose(0, 80, 40) + f"déjà vu,  四 times\n{ODD}\n"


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


def loaded(peer, definition):
    tokenizer = peer("tokenizers").Tokenizer.from_str(definition)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.fixture
def trained(peer, write):
    """The library's own tokenising, and the file. The file asks for truncation, which a language model ignores."""
    definition = byte_pairs(TEXT, 30)
    tokenizer = loaded(peer, json.dumps(definition))
    definition["truncation"] = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    path = write(json.dumps(definition), "tokenizer.json")
    return lambda text: list(map(tokenizer.id_to_token, tokenizer.encode(text).ids)), path


def test_tokens_and_vocabulary_are_the_tokenizers(trained, write):
    tokenise, path = trained
    corpus = gg.read(write(TEXT), tokens=path)
    lines = [["<s>", *tokenise(line), "</s>"] for line in TEXT.split("\n")[:-1]]
    assert spelled(corpus) == [token for line in lines for token in line]
    assert corpus.vocabulary == [*json.loads(path.read_text())["model"]["vocab"], "</s>"]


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


def test_the_bytes_of_tokens_that_are_only_context_are_not_counted(trained, write):
    tokenise, path = trained
    model = gg.count(write(TEXT), 3, tokens=path, unit="stream")
    expected = len("四 times".encode()) - len("".join(tokenise("四 times")[:2]))  # a byte is a letter of a token
    texts = (
        "四 times",
        ["四 times"],
        write("四 times", "a.txt"),
        gg.Corpus.from_texts(["四 times"], tokens=path, unit="stream"),
    )
    assert [model.score(text).bytes for text in texts] == [expected] * 4
    assert next(model.score_each(["四 times"])).bytes == len("四 times".encode())


@pytest.fixture
def special(peer, write):
    """A tokenizer whose special tokens are spelled like our markers."""
    definition = byte_pairs(TEXT, 10)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    for token in ("</s>", "<s>", "<|endoftext|>"):
        definition["model"]["vocab"][token] = index = len(definition["model"]["vocab"])
        definition["added_tokens"].append({"id": index, "content": token, **flags})
    return loaded(peer, json.dumps(definition)), write(json.dumps(definition), "special.json")


@pytest.mark.parametrize("name", ["m.gg", "m.arpa"])
def test_special_tokens_in_a_stream_are_counted_scored_and_sampled(name, special, write, tmp_path):
    (tokenizer, path), text = special, "x<s>a</s>b<|endoftext|>" * 9
    corpus = gg.read(write(text), tokens=path, unit="stream")
    assert corpus.ids.tolist() == (ids := tokenizer.encode(text).ids)
    gg.count(corpus, prune=1, output=tmp_path / name)
    model = gg.load(tmp_path / name)
    assert model.vocabulary == list(map(tokenizer.id_to_token, range(len(model.vocabulary))))
    assert model.score(text).tokens == len(ids) - 2 and model.score(text).surprise == model.score(ids).surprise
    assert model.distribution(ids[:3]).argmax() == tokenizer.token_to_id("</s>")
    assert model.sample(prompt="x", length=6, temperature=0) == ["x<s>a</s>b<|endoftext|>x"]


def test_in_lines_a_tokenizers_own_end_is_the_marker(special, write):
    tokenizer, path = special
    model = gg.count(write("<s>ab</s>\nab\n"), tokens=path)
    assert len(model.vocabulary) == tokenizer.get_vocab_size()
    assert model.score("<s>ab</s>").surprise == model.score("ab").surprise
    assert model.distribution(tokenizer.encode("<s>ab").ids).argmax() == tokenizer.token_to_id("</s>")


def test_a_mix_keeps_the_tokenizers_ids(trained, write):
    models = [gg.count(write(text), tokens=trained[1]) for text in (TEXT, "other text")]
    assert gg.mix(models).vocabulary == models[0].vocabulary


def test_ids_are_refused_by_a_model_that_has_others(trained, write):
    model = gg.count(write(TEXT), tokens=trained[1], min_count=3)
    assert model.score("四").unknown == 3 and model.distribution(["a"]).sum() == pytest.approx(1)
    for ask in (model.distribution, model.logprobs):
        with pytest.raises(gg.GradgramError, match="not its tokenizer's"):
            ask([5, 6])


@pytest.mark.parametrize("unit", ["line", "stream"])
@pytest.mark.parametrize("name", ["de.txt", "zh.txt"])
@pytest.mark.parametrize("published", ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_published_tokenizers_give_their_own_ids_and_the_true_bytes(published, name, unit, peer, real, write):
    path = real(f"tokenizers/{published.partition('/')[2]}.json")
    tokenizer, text = loaded(peer, path.read_text(encoding="utf-8")), real(name).read_text(encoding="utf-8")[:30_000]
    corpus = gg.read(write(text), tokens=path, unit=unit)
    sequences = [text] if unit == "stream" else [line for line in text.split("\n") if line.strip(" \t\f")]
    end = [corpus.vocabulary.index("</s>")] if unit == "line" else []
    ids = [tokenizer.encode(sequence, add_special_tokens=False).ids + end for sequence in sequences]
    assert np.array_equal(corpus.ids, np.concatenate(ids))
    score = gg.count(corpus, 1).score(text)
    assert score.bytes == sum(len(sequence.encode()) + len(end) for sequence in sequences)
    unknown = {"gpt2": None, "t5-small": 2, "bert-base-uncased": 100}[path.stem]
    assert score.unknown == np.count_nonzero(corpus.ids == unknown)
    assert score.bits_per_byte == (None if score.unknown else pytest.approx(score.surprise / math.log(2) / score.bytes))


@pytest.fixture(scope="module", params=["unigram", "bpe"])
def pieces(request, peer, tmp_path_factory):
    """A SentencePiece model's processor, and its file."""
    library, model = peer("sentencepiece"), io.BytesIO()
    sentences = iter(prose(0, 500, 200).splitlines())
    options = {"vocab_size": 60, "model_type": request.param, "minloglevel": 2}
    library.SentencePieceTrainer.train(sentence_iterator=sentences, model_writer=model, **options)
    (path := tmp_path_factory.mktemp("pieces") / "sp.model").write_bytes(model.getvalue())
    return library.SentencePieceProcessor(model_proto=model.getvalue()), path


LINES = [*prose(1, 200, 200).splitlines(), "a 四五 b  ☃ ｃ", "Straße \u0085 x"]


def assert_pieces_and_kenlm_agree(model, processor, judge):
    lines = [*LINES, "a 六 new ☃"]
    expected = [judge.score(" ".join(processor.encode_as_pieces(line))) for line in lines]
    for scores in (model.score_each(lines), map(model.score, lines)):
        assert [-score.surprise / math.log(10) for score in scores] == pytest.approx(expected, abs=1e-4)


def test_sentencepiece_gives_its_pieces_and_its_ids(pieces, write):
    processor, path = pieces
    corpus = gg.read(write("\n".join(LINES)), tokens=path)
    assert spelled(corpus) == [token for line in LINES for token in ["<s>", *processor.encode_as_pieces(line), "</s>"]]
    assert corpus.vocabulary[:60] == processor.id_to_piece(list(range(60)))


@pytest.mark.parametrize("name", ["m.gg", "m.arpa"])
def test_the_model_holds_its_sentencepiece_model(name, pieces, peer, write, cli, tmp_path):
    copy = write(pieces[1].read_bytes(), "copy.model")
    for output in (name, "judge.arpa"):
        assert cli("count", write("\n".join(LINES)), "--tokens", copy, "-o", tmp_path / output).code == 0
    copy.unlink()
    model = pickle.loads(pickle.dumps(gg.load(tmp_path / name)))
    assert_pieces_and_kenlm_agree(model, pieces[0], peer("kenlm").Model(str(tmp_path / "judge.arpa")))
    assert model.sample(prompt="a 四五", temperature=0, length=2)[0].startswith("a 四五 ")


def test_sentencepiece_applies_to_a_model_from_lmplz(pieces, peer, program, write, tmp_path):
    processor, path = pieces
    text = "".join(" ".join(processor.encode_as_pieces(line)) + "\n" for line in LINES)
    arpa = lmplz(program, text, 3, tmp_path)
    assert_pieces_and_kenlm_agree(gg.load(arpa, tokens=path), processor, peer("kenlm").Model(str(arpa)))


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_another_model_file_is_refused(content, peer, write, cli):
    peer("sentencepiece")
    assert "a.model is not a SentencePiece" in cli("count", write(TEXT), "--tokens", write(content, "a.model")).error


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
