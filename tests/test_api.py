"""The Python interface shows itself, and refuses a bad call in the caller's own words."""

import dataclasses
import inspect
import math
import pydoc

import numpy as np
import pytest

import gradgram as gg
from gradgram.options.estimating import Counting, Descent
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.options.sampling import Sampling
from judges import arrays, prose

CORPUS = gg.Corpus.from_texts([prose(0)])


@pytest.fixture(scope="module")
def model():
    return gg.count(CORPUS)


def test_help_lists_every_function_and_no_keyword_is_hidden():
    shown, public = pydoc.render_doc(gg, renderer=pydoc.plaintext), [getattr(gg, name) for name in gg.__all__]
    methods = [getattr(kind, name) for kind in (gg.Model, gg.Run, gg.Corpus) for name in vars(kind) if name[0] != "_"]
    functions = [item for item in [*public, *methods] if inspect.isfunction(item) or inspect.ismethod(item)]
    assert {gg.count, gg.prune, gg.Model.sample, gg.Corpus.from_texts} < set(functions)
    for function in functions:
        assert f"{function.__name__}(" in shown
        assert inspect.Parameter.VAR_KEYWORD not in [
            part.kind for part in inspect.signature(function).parameters.values()
        ]


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        (gg.count, [Counting, Reading, Resources]),
        (gg.train, [Descent, Reading]),
        (gg.read, [Reading]),
        (gg.Model.sample, [Sampling]),
        (gg.Model.sample_each, [Sampling]),
    ],
)
def test_a_signature_has_each_option_with_its_true_default(function, kinds):
    shown = {name: part.default for name, part in inspect.signature(function).parameters.items()}
    declared = {field.name: field.default for kind in kinds for field in dataclasses.fields(kind) if field.metadata}
    assert {name: shown.get(name, "missing") for name in declared} == declared


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gg.count(CORPUS, order=2.0)", r"count\(\): `order` cannot be 2.0. Give a whole number"),
        ("gg.count(CORPUS, order=True)", r"count\(\): `order` cannot be True"),
        ("gg.count(CORPUS, ordr=2)", r"count\(\) has no keyword ordr. Did you mean order\?"),
        ("gg.count(CORPUS, order=0)", "^`order` cannot be 0"),
        ("gg.count(CORPUS, prune=[0.5])", "`prune` cannot be"),
        ("gg.count(CORPUS, prune=-1)", "`prune` cannot be"),
        ("gg.count(5)", r"count\(\): `source` cannot be 5"),
        ("gg.count([5])", "5"),
        ("gg.count(gg.Corpus.from_texts(['ab'], tokens='char'), tokens='word')", "read already"),
        ("gg.count(gg.Corpus.from_texts(['a b c'], unit='stream', closed_vocab=True), prune=5)", "Lower `prune`"),
        ("gg.train(CORPUS, lr='0.1')", r"train\(\): `lr` cannot be '0.1'"),
        ("gg.train(CORPUS, steps=1).logits(5)", r"Run.logits\(\): `context` cannot be 5"),
        ("gg.train(CORPUS, steps=1).again(rate=1)", r"Run.again\(\) has no keyword rate"),
        ("gg.train(CORPUS, steps=1).replay('a', [0])", "`contexts` is a list"),
        ("gg.train(CORPUS, steps=1).replay(['a'], [0.5])", "has steps 0 to 1"),
        ("gg.load(None)", r"load\(\): `path` cannot be None"),
        ("model.sample('the cat')", r"Model.sample\(\): `n` cannot be 'the cat'"),
        ("model.sample(temprature=1)", "Did you mean temperature"),
        ("model.sample(stop=[1])", "`stop` cannot be"),
        ("model.score(5)", r"Model.score\(\): `text` cannot be 5"),
        ("model.score([5])", "5"),
        ("model.score_each(None)", r"Model.score_each\(\)"),
        ("model.predict('a', 2.5)", r"Model.predict\(\): `top`"),
        ("model.predict(5)", "A context cannot be 5"),
        ("model.distribution([1.5])", "no token's id"),
        ("model.logprobs([[1], [1, 2]])", "rows of one length"),
        ("model.logprobs([[0.5]])", "whole numbers"),
        ("model.logprobs([[1, 2], [3, 999]])", r"999 at \[1, 1\]"),
    ],
)
def test_a_bad_call_is_named(call, message, model):
    with pytest.raises(gg.GradgramError, match=message) as caught:
        eval(call)
    assert "--" not in str(caught.value)


def test_numpy_numbers_and_a_single_threshold_are_taken(tmp_path):
    model = gg.count(CORPUS, np.int64(2), prune=1, output=tmp_path / "m.gg")
    assert (
        arrays(model) == arrays(gg.count(CORPUS, 2, prune="1,1")) == arrays(gg.count(CORPUS, 2, prune=np.ones(2, int)))
    )


def test_a_vocabulary_can_come_from_a_generator(write):
    for make in (gg.count, gg.train):
        assert list(make(write(prose(0)), vocab=iter("az")).vocabulary) == ["</s>", "<unk>", "a", "z"]


def test_info_hands_out_nothing_live(model):
    facts = model.info()
    facts["ngrams"].append(1)
    facts["about"]["discounts"].clear()
    assert model.order == 3 and len(model.info()["about"]["discounts"]) == 3


def test_a_saved_file_holds_all_that_python_reports(tmp_path):
    model = gg.count(CORPUS, valid=gg.Corpus.from_texts([prose(1)]), output=tmp_path / "m.gg")
    assert gg.load(tmp_path / "m.gg").info() == model.info() and model.info()["about"]["valid"]["tokens"] > 0


@pytest.mark.parametrize("options", [{}, {"order": 1}, {"unit": "stream"}, {"smoothing": "add-k", "k": 0}], ids=str)
@pytest.mark.parametrize("time", [0, 1, 2, 6])
def test_logprobs_are_the_logs_of_each_distribution(options, time):
    model = gg.count(gg.Corpus.from_texts([prose(0, 300, 40)], unit=options.get("unit", "line")), **options)
    ids = np.random.default_rng(0).integers(8, size=(20, time)).astype(np.uint16)
    found = model.logprobs(ids)
    assert found.dtype == np.float32 and found.shape == (20, len(model.vocabulary))
    assert np.exp(found) == pytest.approx(np.array([model.distribution(row) for row in ids]), rel=1e-5)
    assert np.array_equal(model.logprobs(ids[0].tolist()), found[0])


def probability(model, context, word):
    return model.distribution(context)[model.vocabulary.index(word)]


def test_witten_bell_by_hand():
    model = gg.count(gg.Corpus.from_texts(["a b", "a b", "a c"]), 2, smoothing="witten-bell")
    b, unknown = (2 + 4 / 5) / (9 + 4), (0 + 4 / 5) / (9 + 4)  # 9 tokens of 4 kinds; V = 5
    assert probability(model, "a", "b") == pytest.approx((2 + 2 * b) / (3 + 2))  # `a` has 3 followers of 2 kinds
    assert probability(model, "a", "<unk>") == pytest.approx(2 * unknown / (3 + 2))
    assert probability(model, "zebra", "b") == pytest.approx(b)


def test_absolute_discounting_by_hand():
    text = gg.Corpus.from_texts(["a b", "a b", "a c"])
    b, c = ((count - 0.75) / 9 + 4 * 0.75 / 9 / 5 for count in (2, 1))  # 9 tokens of 4 kinds; V = 5
    model, pruned = (gg.count(text, 2, smoothing="absolute", prune=[0, most]) for most in (0, 1))
    assert probability(model, "a", "b") == pytest.approx(1.25 / 3 + 2 * 0.75 / 3 * b)
    assert probability(pruned, "a", "c") == pytest.approx((0.75 + 1) / 3 * c)  # `a c` gives up its whole count


@pytest.mark.parametrize("smoothing", ["witten-bell", "absolute"])
@pytest.mark.parametrize("options", [{}, {"prune": "1,1,2"}, {"order": 1}], ids=str)
@pytest.mark.parametrize("unit", ["line", "stream"])
def test_the_other_formulas_sum_to_one(smoothing, options, unit):
    model = gg.count(gg.Corpus.from_texts([prose(0, 100, 60)], unit=unit), smoothing=smoothing, **options)
    assert all(math.isclose(model.distribution(line).sum(), 1, rel_tol=1e-5) for line in prose(1).splitlines())
