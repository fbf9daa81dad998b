"""The `.gg` file is a safetensors file, and opens as the model that was saved."""

import numpy as np
import pytest

import gradgram as gg
from judges import arrays, prose


@pytest.fixture
def saved(write, tmp_path):
    return gg.count(write(prose(0)), lowercase=True, output=tmp_path / "m.gg"), tmp_path / "m.gg"


def test_safetensors_reads_it(saved, peer):
    model, path = saved
    with peer("safetensors").safe_open(path, "np") as file:
        assert file.metadata()["format"] == "gradgram"
        np.testing.assert_array_equal(file.get_tensor("cells"), model.table.cells)
        assert file.get_tensor("vocabulary.text").tobytes().decode().strip("\0").split("\0") == list(model.vocabulary)


def test_safetensors_reads_a_compact_file(saved, peer):
    model, path = saved
    model.save(path, bits=8)
    with peer("safetensors").safe_open(path, "np") as file:
        np.testing.assert_array_equal(file.get_tensor("records"), gg.load(path).table.layout.arrays.records)
        assert file.get_tensor("vocabulary.text").tobytes().decode().strip("\0").split("\0") == list(model.vocabulary)


def test_the_size_is_known_before_writing(saved):
    model, path = saved
    assert model.info()["file_bytes"] == path.stat().st_size


@pytest.mark.parametrize("small", [0, 1 << 20], ids=["mapped", "read"])
def test_it_can_be_saved_over_itself_and_renamed(small, saved, monkeypatch):
    monkeypatch.setattr("gradgram.formats.gg.SMALL", small)
    model, path = saved
    gg.load(path).save(path)
    loaded = gg.load(path.rename(path.with_name("model")))
    assert arrays(loaded) == arrays(model) and loaded.info() == model.info()
    assert loaded.score("A B") == model.score("a b")


def test_a_newer_version_says_so(saved, write, cli):
    from gradgram.formats.gg import VERSION

    newer = saved[1].read_bytes().replace(b'"version": "%d"' % VERSION, b'"version": "%d"' % (VERSION + 1))
    assert "Upgrade gradgram" in cli("info", write(newer, "newer.gg")).error


def test_verify_checks_a_large_file(saved, write, cli, monkeypatch):
    monkeypatch.setattr("gradgram.formats.gg.SMALL", 0)
    data = bytearray(saved[1].read_bytes())
    data[-500] ^= 1
    path = write(bytes(data), "flipped.gg")
    assert cli("info", path).code == 0
    assert "damaged" in cli("info", path, "--verify").error
