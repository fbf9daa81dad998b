"""Samples follow the model's distribution under every control, and read as text."""

from collections import Counter

import numpy as np
import pytest

import gradgram as gg
from gradgram.model.sample import a_few
from gradgram.options.sampling import Sampling
from gradgram.table import drawer
from judges import prose, spelled

TEXT = prose(0, 400, 70)  # some rows are long enough to be kept sorted
MODELS = {
    "kneser-ney": {},
    "pruned": {"prune": "0,1,2"},
    "add-k": {"smoothing": "add-k", "k": 0.3},
    "unsmoothed": {"smoothing": "add-k", "k": 0},
    "stream": {"unit": "stream"},
    "many unknown": {"max_vocab": 5},
    "unnormalised": {},
}
CONTROLS = [
    {},
    {"prompt": "b a"},
    {"prompt": "unseen"},
    {"prompt": "a", "temperature": 0.5},
    {"temperature": 2},
    {"prompt": "c", "top_k": 4},
    {"prompt": "a", "top_p": 0.7},
    {"prompt": "a", "top_p": 0.95, "temperature": 2},
    {"top_p": 0.7, "temperature": 0.7},
    {"prompt": "a", "min_length": 2},
    {"prompt": "a", "seen_only": True},
    {"prompt": "b", "seen_only": True, "top_p": 0.8, "temperature": 2},
    {"prompt": "b", "seen_only": True, "top_k": 3},
    {"prompt": "a", "min_length": 1, "temperature": 1.5, "top_k": 12, "top_p": 0.8},
]


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "text.txt").write_text(TEXT)
    model = gg.count(folder / "text.txt", tokens="space", **MODELS[request.param])
    if request.param != "unnormalised":
        return model
    model.save(path := folder / "m.arpa")
    path.write_text(path.read_text().replace("\t-0.", "\t0."))  # back-off weights above 1
    return gg.load(path)


def order_after(model, context, token):
    ids = [model.vocabulary.start] * (model.info()["text"]["unit"] != "stream")
    ids += [model.vocabulary.index(word) for word in [*context.split(), token]]
    return model.table.score(np.array(ids, np.int32))[1][-1]


def allowed(model, context, may_stop, temperature=1, top_k=None, top_p=1, seen_only=False):
    """The next token's distribution under the controls, by their definitions."""
    weights = dict(zip(model.vocabulary, model.distribution(context) ** (1 / temperature), strict=True))
    if seen_only:
        orders = {token: order_after(model, context, token) for token in weights}
        weights = {token: weights[token] for token in weights if orders[token] == max(orders.values())}
    ranked = sorted(filter(weights.get, weights), key=lambda token: -np.float32(weights[token]))  # ties go by id
    ranked = [token for token in ranked if token != "<unk>" and (may_stop or token != "</s>")][:top_k]
    shares = np.array([weights[token] for token in ranked]) / sum(weights[token] for token in ranked)
    kept = shares[shares.cumsum() - shares < top_p]
    return dict(zip(ranked, kept / kept.sum(), strict=False))


@pytest.mark.parametrize("tries", [200, 0], ids=["kernels", "whole distribution"])
@pytest.mark.parametrize("controls", CONTROLS, ids=str)
def test_frequencies_follow_the_distribution(model, controls, tries, peer, monkeypatch):
    monkeypatch.setattr(drawer, "_TRIES", tries)
    model, n, shaping = gg.Model(model.table), 20_000 if tries else 5000, dict(controls)
    prompt = shaping.pop("prompt", "")
    shortest = shaping.pop("min_length", int(not prompt))  # no sample is empty
    expected = Counter()
    if prompt == "unseen" and model.info()["about"]["method"] == "add-k":
        with pytest.raises(gg.GradgramError, match="could only continue at random"):
            model.sample(**controls)
        return
    for first, p in allowed(model, prompt, shortest < 1, **shaping).items():
        after = {"</s>": 1} if first == "</s>" else allowed(model, f"{prompt} {first}", shortest < 2, **shaping)
        for second, q in after.items():
            expected[" ".join(f"{prompt} {first} {second}".replace("</s>", "").split())] += n * p * q
    expected = {text: count * n / expected.total() for text, count in expected.items()}  # dead ends start again
    seen = Counter(model.sample(n, length=2, seed=0, **controls))
    assert seen.keys() <= expected.keys()
    common = [text for text in expected if expected[text] >= 5]
    cells = [(seen[text], expected[text]) for text in common]
    if len(common) < len(expected):
        cells.append(n - np.sum([(0, 0), *cells], axis=0))
    assert peer("scipy.stats").chisquare(*zip(*cells, strict=True)).pvalue > 1e-4


def test_the_few_samples_that_train_shows_follow_the_distribution(model, peer):
    expected, seen = allowed(model, "", False), Counter(a_few(model.table, 3000, Sampling(length=1, seed=0)))
    assert seen.keys() <= expected.keys()
    cells = [(seen[token], 3000 * share) for token, share in expected.items()]
    assert peer("scipy.stats").chisquare(*zip(*cells, strict=True)).pvalue > 1e-4


def test_a_seed_gives_the_same_text_on_any_threads(model):
    texts = model.sample(5000, seed=1, length=5, threads=1)
    assert texts == model.sample(5000, seed=1, length=5, threads=3) != model.sample(5000, seed=2, length=5)
    assert set(" ".join(texts).split()) <= set(TEXT.split()) and all(texts)


def test_lengths_are_bounded():
    model = gg.count(gg.Corpus.from_texts([TEXT]))
    assert {len(text.split()) for text in model.sample(300, min_length=70, length=71, seed=0)} == {70, 71}
    assert len(gg.count(gg.Corpus.from_texts([TEXT], unit="stream")).sample(seed=0)[0].split()) == 100


def test_a_length_that_cannot_be_reached_is_refused():
    with pytest.raises(gg.GradgramError, match="allows no token"):
        gg.count(gg.Corpus.from_texts(["a b"]), smoothing="add-k", k=0).sample(min_length=3)


def test_temperature_zero_takes_the_likeliest_token():
    model = gg.count(gg.Corpus.from_texts(["the red bus", "the red bus", "the blue car"]))
    assert model.sample(2, temperature=0) == model.sample(2, temperature=1e-4) == ["the red bus"] * 2


@pytest.mark.parametrize("prompt", ["Zebras", "red", "car the", "an old line\nthe"])
def test_any_prompt_is_continued(prompt, write, cli, tmp_path):
    gg.count(write("the red bus\nthe blue car"), 5, output=tmp_path / "m.gg")
    for text in cli("sample", tmp_path / "m.gg", "-n", 20, "--prompt", prompt, "--min-length", 1, "--json").json:
        assert text.startswith(prompt + " ") and set(text[len(prompt) :].split()) <= {
            "the",
            "red",
            "bus",
            "blue",
            "car",
        }


@pytest.mark.parametrize(
    "text",
    [
        'She said, "Don\'t go (yet)!" It cost $3.50; 10% more...',
        "我们用Python写代码，好吗？",
        "¿Qué? „Gut“, sagte er.",
    ],
)
def test_words_are_spaced_as_a_writer_would(text):
    model = gg.count(gg.Corpus.from_texts([text]), 5, smoothing="add-k", k=0)
    assert model.sample() == [text]


def test_characters_keep_their_own_spaces():
    model = gg.count(gg.Corpus.from_texts(["ab , cd"], tokens="char"), 5, smoothing="add-k", k=0)
    assert model.sample() == model.sample(prompt="ab ") == ["ab , cd"]


def test_unlike_leaves_only_new_names(real):
    names = set(real("names.txt").read_text().split())
    model = gg.count(real("names.txt"), 5, tokens="char")
    assert sum(name in names for name in model.sample(1000, seed=0)) > 300
    new = model.sample(1000, seed=0, unlike=real("names.txt"))
    assert len(new) == 1000 and names.isdisjoint(new)


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_unlike_rejects_long_runs(unit, write):
    text = prose(0, 40, 300, longest=60)
    model = gg.count(write(text), 5, unit=unit)

    def copies(samples):
        source = " " + text.replace("\n", " " if unit == "stream" else " \n ")
        runs = (words[at : at + 12] for words in map(str.split, samples) for at in range(len(words) - 11))
        return sum(f" {' '.join(run)} " in source for run in runs)

    assert copies(model.sample(100, seed=0, length=30, temperature=0.5))
    assert not copies(model.sample(100, seed=0, length=30, temperature=0.5, unlike=write(text)))


def test_unlike_says_when_nothing_is_new(write, cli, tmp_path):
    gg.count(text := write("a b\nc d"), smoothing="add-k", k=0, output=tmp_path / "m.gg")
    assert "samples were new" in cli("sample", tmp_path / "m.gg", "--unlike", text).error
    assert "no text" in cli("sample", tmp_path / "m.gg", "--unlike", write("", "empty.txt")).error


def test_unlike_says_how_few_are_new(write, cli, tmp_path):
    gg.count(write("a\n" * 19_999 + "b\n"), 2, smoothing="add-k", k=0, output=tmp_path / "m.gg")
    result = cli("sample", tmp_path / "m.gg", "-n", 1000, "--seed", 2, "--unlike", write("a"))
    assert set(result.out.split()) == {"b"} and f"Only {len(result.out.split())} of" in result.err


@pytest.fixture(scope="module")
def shakespeare(real):
    return gg.read(real("tinyshakespeare.txt"), tokens="space", unit="sentence")


@pytest.mark.parametrize("options", [{}, {"top_p": 0.9}, {"top_k": 5, "min_length": 6}], ids=str)
def test_seen_only_keeps_to_the_sources_ngrams(shakespeare, options):
    def trigrams(tokens):
        return set(zip(tokens, tokens[1:], tokens[2:], strict=False))

    source, model = trigrams(spelled(shakespeare)), gg.count(shakespeare, 3)

    def new(texts):
        return sum(not trigrams(["<s>", *text.split(), "</s>"]) <= source for text in texts)

    assert new(model.sample(500, seed=0, seen_only=True, **options)) == 0 < new(model.sample(500, seed=0, **options))


def test_a_count_table_continues_from_the_longest_context_that_it_knows():
    text = gg.Corpus.from_texts(["my sword is sharp", "his sword was blunt", "her shield is round"])
    model = gg.count(text, smoothing="add-k", k=0)
    assert set(model.sample(50, prompt="sword", seed=0)) == {"sword is sharp", "sword was blunt"}
    with pytest.raises(gg.GradgramError, match="never seen how the prompt ends"):
        model.sample(prompt="my zebra")


def test_a_count_table_of_a_stream_finds_its_way_into_the_text():
    model = gg.count(gg.Corpus.from_texts(["a b c d e " * 9], unit="stream"), 4, smoothing="add-k", k=0)
    assert all(text in "a b c d e " * 4 for text in model.sample(30, length=8, seed=0))


@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"top_p": 0.99}, {"seen_only": True}], ids=str)
def test_a_dead_end_is_tried_again(options):
    model = gg.count(gg.Corpus.from_texts(["a b"] * 9 + ["a c d e", "a f g h"]), smoothing="add-k", k=0)
    assert Counter(model.sample(100, min_length=3, seed=0, **options)).keys() == {"a c d e", "a f g h"}


@pytest.mark.parametrize("unit", ["line", "stream"])
def test_a_stop_token_ends_a_sample(unit, cli, tmp_path):
    gg.count(gg.Corpus.from_texts([TEXT], unit=unit), output=tmp_path / "m.gg")
    options = "--stop", "b", "--stop", "c", "--min-length", 2, "--seed", 0, "-n", 300, "--json"
    samples = [text.split() for text in cli("sample", tmp_path / "m.gg", *options).json]
    assert all(len(words) >= 2 and {"b", "c"}.isdisjoint(words[:-1]) for words in samples)
    endings = {words[-1] for words in samples}
    assert endings == {"b", "c"} if unit == "stream" else endings > {"b", "c"}
    assert "--stop cannot be 'zebra'" in cli("sample", tmp_path / "m.gg", "--stop", "zebra").error
