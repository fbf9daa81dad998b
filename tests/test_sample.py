"""Samples follow the model's distribution under every control, and read as text."""

from collections import Counter

import numpy as np
import pytest

import gradgram as gg
from judges import prose

TEXT = prose(0, 300, 30)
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
    {"temperature": 3},
    {"prompt": "c", "top_k": 4},
    {"prompt": "a", "top_p": 0.7},
    {"prompt": "a", "min_length": 2},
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


def allowed(model, context, may_stop, temperature=1, top_k=None, top_p=1):
    """The next token's distribution under the controls, by their definitions."""
    weights = dict(zip(model.vocabulary, model.distribution(context) ** (1 / temperature), strict=True))
    ranked = sorted(filter(weights.get, weights), key=lambda token: -np.float32(weights[token]))  # ties go by id
    ranked = [token for token in ranked if token != "<unk>" and (may_stop or token != "</s>")][:top_k]
    shares = np.array([weights[token] for token in ranked]) / sum(weights[token] for token in ranked)
    kept = shares[shares.cumsum() - shares < top_p]
    return dict(zip(ranked, kept / kept.sum(), strict=False))


@pytest.mark.parametrize("controls", CONTROLS, ids=str)
def test_frequencies_follow_the_distribution(model, controls, peer):
    n, shaping = 20_000, dict(controls)
    prompt = shaping.pop("prompt", "")
    shortest = shaping.pop("min_length", int(not prompt))  # no sample is empty
    expected = Counter()
    for first, p in allowed(model, prompt, shortest < 1, **shaping).items():
        after = {"</s>": 1} if first == "</s>" else allowed(model, f"{prompt} {first}", shortest < 2, **shaping)
        for second, q in after.items():
            expected[" ".join(f"{prompt} {first} {second}".replace("</s>", "").split())] += n * p * q
    seen = Counter(model.sample(n, length=2, seed=0, **controls))
    assert seen.keys() <= expected.keys()
    common = [text for text in expected if expected[text] >= 10]
    cells = [(seen[text], expected[text]) for text in common]
    if len(common) < len(expected):
        cells.append(n - np.sum(cells, axis=0))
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
