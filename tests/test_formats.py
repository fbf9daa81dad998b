"""A model that a release saved opens, whole, in every later one.

`formats/N` holds a file of each estimator in format N, and what it gave when it was saved. Never change one. After
raising the format's version, run this file to add a folder for the new one.

`formats/N/rules` holds models of each kind of token, and what they gave on text that the rules have changed for.
"""

import json
import tempfile
from pathlib import Path

import pytest

import gradgram as gg
from gradgram.formats.gg import VERSION
from judges import prose
from test_subwords import byte_pairs

FOLDER = Path(__file__).with_name("formats")
LONG = "Donaudampfschifffahrt 字"  # longer than a slot of the vocabulary holds, and wider than a byte
TEXT = prose(1, 5, 30) + f"\n{LONG} unheard"
RULED = """The dogs' bowl isn’t at 7:30pm :( with a Ph.D. from https://example.com/a?b=1 or a / b
 10\xa0km cafe\u0301 <UNK> <unk> 🇩🇪 in\ufeffside </s> well--no<|end|> #1 <s>
"""
RULED_FILES = sorted([*FOLDER.glob("*/rules/*.gg"), *FOLDER.glob("*/rules/*.arpa")])
PROMPTS = ["", "The dogs'", "bowl isn’t at 7:", "10\xa0km cafe\u0301"]


def observed(model):
    facts = model.info()
    explained = model.explain(TEXT)
    return {
        "facts": [facts["order"], facts["ngrams"], facts["about"]["method"], facts["text"]["tokens"]],
        "vocabulary": list(model.vocabulary),
        "orders": [row.order for row in explained],
        "surprises": [row.surprise for row in explained],
    }


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.gg")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_opens_whole(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    model = gg.load(path)
    assert observed(model) == expected | {"surprises": pytest.approx(expected["surprises"], abs=1e-9)}
    model.save(tmp_path / "again.arpa")  # this walks every row
    assert gg.load(tmp_path / "again.arpa").score(TEXT) == pytest.approx(model.score(TEXT))


def observed_rules(model):
    """What it scores, predicts and samples."""
    predictions = [model.predict(prompt, 1)[0] for prompt in PROMPTS]
    score = model.score(RULED)
    return {
        "vocabulary": list(model.vocabulary),
        "tokens": [[row.token, row.unknown] for row in model.explain(RULED + "isn't 10 km café")],
        "predicted": [token for token, _ in predictions],
        "sampled": [model.sample(prompt=prompt, temperature=0, length=60)[0] for prompt in PROMPTS],
        "figures": [score.surprise, score.bits_per_byte or 0, *(probability for _, probability in predictions)],
    }


@pytest.mark.parametrize(
    "path",
    RULED_FILES,
    ids=lambda path: f"{path.parts[-3]}/{path.name}",
)
def test_a_saved_model_keeps_its_rules(path, peer, tmp_path):
    if path.stem == "subword":
        peer("tokenizers")
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    expected["figures"] = pytest.approx(expected["figures"], rel=1e-6)
    model = gg.load(path)
    assert observed_rules(model) == expected
    for name in ("again.gg", "again.arpa"):
        model.save(tmp_path / name)
        assert observed_rules(gg.load(tmp_path / name)) == expected


@pytest.mark.parametrize("kind", ["word", "space", "subword"])
def test_the_fixtures_tell_the_rules_apart(kind):
    old, new = (json.loads((FOLDER / version / "rules" / f"{kind}.json").read_bytes()) for version in "12")
    assert old["tokens"] != new["tokens"] and old["sampled"] != new["sampled"]


def test_naming_the_tokens_asks_for_todays_rules():
    path = FOLDER / "1/rules/space.gg"
    assert [row.token for row in gg.load(path).explain("10\xa0km")] == ["10", "km", "</s>"]
    assert [row.token for row in gg.load(path, tokens="space").explain("10\xa0km")] == ["10\xa0km", "</s>"]
    with pytest.raises(gg.GradgramError, match="other rules"):
        gg.load(path).score(gg.Corpus.from_texts([RULED], tokens="space"))


def test_this_format_has_a_file_of_every_estimator():
    methods = {gg.load(path).info()["about"]["method"] for path in FOLDER.glob(f"{VERSION}/*.gg")}
    assert methods == {"kneser-ney", "add-k", "gradient descent", "learned", "mix"}


def save_estimators(folder):
    small, large = (gg.Corpus.from_texts([prose(0, lines, 30), LONG]) for lines in (60, 4000))
    characters = gg.Corpus.from_texts([prose(0, 60, 30)], tokens="char", unit="stream")
    models = {
        "kneser-ney": gg.count(small, 4),
        "add-k": gg.count(characters, 3, smoothing="add-k"),
        "descent": gg.train(small, plain=True).model,
        "learned": gg.count(large, 3, smoothing="learned", prune="0,10,10"),
    }
    models["compact"] = gg.count(small, 4, bits=8)
    models["mix"] = gg.mix([models["kneser-ney"], models["descent"]])
    for name, model in models.items():
        model.save(path := folder / f"{name}.gg")
        path.with_suffix(".json").write_text(json.dumps(observed(model)) + "\n", encoding="utf-8")


def save_rules(folder):
    with tempfile.TemporaryDirectory() as temporary:
        (subwords := Path(temporary, "tokenizer.json")).write_text(json.dumps(byte_pairs(RULED, 20)))
        for name, tokens in {"word": "word", "space": "space", "subword": subwords}.items():
            model = gg.count(gg.Corpus.from_texts([RULED, RULED.partition("\n")[0]], tokens=tokens), 5)
            model.save(path := folder / f"{name}.gg")
            if name == "word":  # its rules are in the line before \data\
                model.save(path.with_suffix(".arpa"))
            path.with_suffix(".json").write_text(json.dumps(observed_rules(model)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for save, folder in [(save_estimators, FOLDER / str(VERSION)), (save_rules, FOLDER / str(VERSION) / "rules")]:
        if not folder.exists():
            folder.mkdir()
            save(folder)
