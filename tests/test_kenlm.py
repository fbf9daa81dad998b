"""`gradgram.kenlm` against the real module."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product

import pytest

import gradgram as gg
from gradgram import kenlm
from judges import prose

SENTENCES = ["", " ", "zebra", "a zebra b", "a\tb\nc\x0bd  ", "a </s> b", "a <s> b", "<unk> a", "é\xa0a", b"a b"]
SENTENCES += prose(1, 40, 40).splitlines()


@pytest.fixture(scope="module", params=["ours", "pruned", "lmplz", "test.arpa", "test_nounk.arpa"])
def models(request, peer, real, tmp_path_factory):
    """The real module's model, and ours of the same ARPA file and of its `.gg` file."""
    folder = tmp_path_factory.mktemp("models")
    path, text = folder / "m.arpa", folder / "text.txt"
    text.write_text(prose(0, 300, 30))
    if request.param.endswith(".arpa"):
        path = real(f"arpa/{request.param}")
    else:
        gg.count(text, 4, tokens="space", prune=[0, int(request.param == "pruned")], output=path)
    if request.param == "lmplz":  # which gives <s> a probability of 1
        path.write_text(path.read_text().replace("-99\t<s>", "0\t<s>"))
    gg.load(path).save(folder / "m.gg")
    return peer("kenlm").Model(str(path)), kenlm.Model(str(path), kenlm.Config()), kenlm.Model(folder / "m.gg")


def sentences(model):
    return SENTENCES + ["looking on a little more loin", "also would consider higher looking"] * ("loin" in model)


@pytest.mark.parametrize(("bos", "eos"), list(product([True, False], repeat=2)))
def test_sentences_score_the_same(models, bos, eos):
    theirs, *ours = models
    for model, sentence in product(ours, sentences(theirs)):
        assert model.score(sentence, bos, eos) == pytest.approx(theirs.score(sentence, bos, eos), abs=1e-4), sentence
        assert model.perplexity(sentence) == pytest.approx(theirs.perplexity(sentence), rel=1e-4)
        expected = [pytest.approx(row, abs=1e-4) for row in theirs.full_scores(sentence, bos=bos, eos=eos)]
        assert list(map(tuple, model.full_scores(sentence, bos=bos, eos=eos))) == expected, sentence


def walked(model, module, sentence, begin):
    getattr(model, begin)(state := module.State())
    for word in [*sentence.split(), "</s>"]:
        full = model.BaseFullScore(state, word, after := module.State())
        assert model.BaseScore(state, word, module.State()) == full.log_prob
        yield (full.log_prob, full.ngram_length, full.oov), (state := after)


@pytest.mark.parametrize("begin", ["BeginSentenceWrite", "NullContextWrite"])
def test_words_score_the_same_and_states_merge_alike(models, begin, peer):
    theirs, ours, _ = models
    texts = [text for text in sentences(theirs) if isinstance(text, str)]
    expected, their_states = zip(
        *(s for text in texts for s in walked(theirs, peer("kenlm"), text, begin)), strict=True
    )
    found, states = zip(*(step for text in texts for step in walked(ours, kenlm, text, begin)), strict=True)
    assert list(found) == [pytest.approx(row, abs=1e-4) for row in expected]
    known = [not oov for _, _, oov in found]  # KenLM remembers an <unk> that its file lacks, to no effect
    assert len(set(compress(states, known))) == len(set(compress(their_states, known))) < sum(known)
    assert copy.deepcopy(states[0]) == states[0] and sorted(states)[0] <= states[0]


def test_the_rest_of_the_interface(models):
    theirs, ours, _ = models
    assert (ours.order, ours.path) == (theirs.order, theirs.path)
    words = ["a", b"a", "zebra", "<s>", "</s>", "<unk>", "", "a b"]
    assert [word in ours for word in words] == [word in theirs for word in words]
    assert pickle.loads(pickle.dumps(ours)).score("a b") == ours.score("a b")
    with pytest.raises(OSError, match="absent"):
        kenlm.Model("absent.arpa")


def test_a_long_text_and_threads(models):
    theirs, ours, _ = models
    texts = [" ".join(prose(seed, 2000).split()[: 100 * seed]) for seed in range(60)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(ours.score, texts))
    assert found == pytest.approx([sum(log for log, _, _ in theirs.full_scores(text)) for text in texts], rel=1e-6)


def test_a_compact_file_serves_too(tmp_path):
    model = gg.count(gg.Corpus.from_texts([prose(0)]), output=tmp_path / "whole.gg")
    model.save(tmp_path / "small.gg", bits=8)
    whole, small = (kenlm.Model(tmp_path / name) for name in ("whole.gg", "small.gg"))
    assert [small.score(text) for text in SENTENCES] == pytest.approx(list(map(whole.score, SENTENCES)), abs=0.05)
