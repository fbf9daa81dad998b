"""A model that a release saved opens, whole, in every later one.

`formats/N` holds a file of each estimator in format N, and what it gave when it was saved. Never change one. After
raising the format's version, run this file to add a folder for the new one.
"""

import json
from pathlib import Path

import pytest

import gradgram as gg
from gradgram.formats.gg import VERSION
from judges import prose

FOLDER = Path(__file__).with_name("formats")
LONG = "Donaudampfschifffahrt 字"  # longer than a slot of the vocabulary holds, and wider than a byte
TEXT = prose(1, 5, 30) + f"\n{LONG} unheard"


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


def test_this_format_has_a_file_of_every_estimator():
    methods = {gg.load(path).info()["about"]["method"] for path in FOLDER.glob(f"{VERSION}/*.gg")}
    assert methods == {"kneser-ney", "add-k", "gradient descent", "learned", "mix"}


if __name__ == "__main__":
    small, large = (gg.Corpus.from_texts([prose(0, lines, 30), LONG]) for lines in (60, 4000))
    characters = gg.Corpus.from_texts([prose(0, 60, 30)], tokens="char", unit="stream")
    models = {
        "kneser-ney": gg.count(small, 4),
        "add-k": gg.count(characters, 3, smoothing="add-k"),
        "descent": gg.train(small).model,
        "learned": gg.count(large, 3, smoothing="learned", prune="0,10,10"),
    }
    models["mix"] = gg.mix([models["kneser-ney"], models["descent"]])
    (FOLDER / str(VERSION)).mkdir(parents=True)
    for name, model in models.items():
        model.save(path := FOLDER / str(VERSION) / f"{name}.gg")
        path.with_suffix(".json").write_text(json.dumps(observed(model)) + "\n", encoding="utf-8")
