"""A damaged or hostile model file gives a `GradgramError` or a result, and nothing else.

For a longer campaign, set GRADGRAM_FUZZ_ROUNDS, and NUMBA_BOUNDSCHECK=1 with a NUMBA_CACHE_DIR of its own.
"""

import json
import os
import random
from collections import Counter

import numpy as np
import pytest

import gradgram as gg
from judges import prose

ROUNDS = int(os.environ.get("GRADGRAM_FUZZ_ROUNDS", 60))
TEXT = prose(0, 80, 40) + "a-rather-long-token déjà 四 , (\n"
KINDS = {
    "words": {"order": 4},
    "stream": {"tokens": "char", "unit": "stream"},
    "unsmoothed": {"order": 2, "smoothing": "add-k", "k": 0},
}
ODD_VALUES = [None, True, -1, 0, 2**31, 10**400, 1e308, float("nan"), "", "x", "a.json", "\ud800", [], [[]], [1], {}]
ODD_BYTES = [b"", b" ", b"\n", b"\0", b"\xff", b"\\", b"-", b"e99", b"9" * 400, b"\\end\\\n", b"\t299", b"ngram 4=0\n"]
ODD_BYTES += [b"\\1-grams:\n", b"\\3-grams:\n", *b"inf nan -99 <s> </s> <unk> <U+D800> <U+0000>".split()]


def outcomes(path, cli):
    """Put a model file to every use, and count how they end."""
    try:
        model = gg.load(path)
    except gg.GradgramError as error:
        assert "\n" not in str(error)
        return Counter(refused=1)
    records = path.with_name("a.jsonl")
    records.write_text(json.dumps({"text": TEXT[-60:]}))
    ended = Counter(opened=1)
    for use in (
        lambda: repr(model.score(TEXT)) + repr(model) + repr(model.vocabulary),
        lambda: [row.probability for row in model.explain(TEXT[-99:])],
        lambda: list(model.score_records(records)),
        lambda: [model.predict(context, top) for context in ("", "a b", ["b", "a"]) for top in (3, 0)],
        lambda: model.sample(5, seed=0, length=20, prompt="a"),
        lambda: model.sample(2, seed=0, length=5, top_k=3, top_p=0.9, temperature=0.5),
        lambda: model.save(path.with_name("out.arpa")),
        lambda: model.logprobs([[0, 1, 0], [1, 1, 1]]),
        lambda: model.save(path.with_name("out.gg")),
        lambda: model.save(path.with_name("out.gg"), bits=6),
        lambda: model.save(path.with_name("out.gg"), bits=32),
    ):
        try:
            use()
            ended["answered"] += 1
        except gg.GradgramError:
            ended["refused"] += 1
    if cli:
        assert cli("info", path).code in (0, 1)
    return ended


@pytest.fixture(params=KINDS)
def model(request, write, monkeypatch):
    monkeypatch.setattr("gradgram.formats.gg.SMALL", 0)  # as for a large file, opening skips the checksum
    return gg.count(write(TEXT), **KINDS[request.param])


each_layout = pytest.mark.parametrize("bits", [32, 8], ids=["hashed", "compact"])


def parts(model, bits, folder):
    model.save(folder / "m.gg", bits=bits)
    data = (folder / "m.gg").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def joined(header, body):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + body


@each_layout
def test_damaged_arrays(model, bits, write, tmp_path):
    (header, body), rng, ended = parts(model, bits, tmp_path), random.Random(0), Counter()
    names = [name for name in header if name != "__metadata__"]
    names += ["cells"] * 3 if bits == 32 else ["directory", "records"] * 2
    for _ in range(3 * ROUNDS):
        data = np.frombuffer(body, np.uint8).copy()
        start, end = header[rng.choice(names)]["data_offsets"]
        words = data[start : end - (end - start) % 8].view(np.int64)
        for _ in range(rng.choice([1, 3, 30, 300])):
            at = -1 - int(rng.random() ** rng.choice([1, 4]) * len(words))  # often near the end, where a root is
            flipped, edge = (
                int(words[at]) ^ (1 << rng.randrange(63)),
                rng.choice([0, -1, 1, 2**31, 2**63 - 1, -(2**63)]),
            )
            words[at] = rng.choice([flipped, flipped, edge, rng.getrandbits(64) - 2**63, rng.choice(words)])
        ended += outcomes(write(joined(header, data.tobytes()), "damaged.gg"), None)
    assert ended["opened"] and ended["refused"] and ended["answered"]


def mutated(value, rng):
    """JSON with one value, at any depth, replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = mutated(value[key], rng)
    if rng.random() < 0.05:
        del value[key]
    return value


@each_layout
def test_damaged_headers(model, bits, write, cli, tmp_path):
    (header, body), rng, ended = parts(model, bits, tmp_path), random.Random(0), Counter()
    for _ in range(ROUNDS):
        metadata = header["__metadata__"]
        described = json.dumps(mutated(json.loads(metadata["model"]), rng))
        ended += outcomes(write(joined(header | {"__metadata__": metadata | {"model": described}}, body), "a.gg"), cli)
        ended += outcomes(write(joined(mutated(header, rng), body), "b.gg"), None)
    assert ended["opened"] and ended["refused"]


@each_layout
def test_any_cut_or_flip_of_a_small_file_is_refused(bits, write, tmp_path):
    gg.count(write("a b"), 2, bits=bits, output=tmp_path / "m.gg")
    data = (tmp_path / "m.gg").read_bytes()
    body = range(8 + int.from_bytes(data[:8], "little"), len(data))
    flips = [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in body]
    for damaged in [data[:at] for at in range(0, len(data), 7)] + flips:
        with pytest.raises(gg.GradgramError, match="damaged"):
            gg.load(write(damaged, "damaged.gg"))


def test_huge_back_off_weights(write, cli):
    sections = "\\1-grams:\n-1 a 299\n-1 b\n-99 <s>\n-1 </s>\n\\2-grams:\n-1 a a 299\n\\3-grams:\n\\end\\\n"
    path = write("\\data\\\nngram 1=4\nngram 2=1\nngram 3=0\n" + sections, "m.arpa")
    gg.load(path).save(path.with_name("small.gg"), bits=8)
    assert outcomes(path, cli)["opened"] and outcomes(path.with_name("small.gg"), cli)["opened"]
    assert cli("score", path, write("a a b"), "--explain").code == cli("predict", path, "a a", "--json").code == 0


def test_damaged_arpa(model, write, tmp_path):
    model.save(tmp_path / "m.arpa")
    lines, rng, ended = (tmp_path / "m.arpa").read_bytes().splitlines(keepends=True), random.Random(0), Counter()
    for _ in range(2 * ROUNDS):
        damaged = lines.copy()
        for _ in range(rng.choice([1, 1, 4])):
            number = int(rng.random() ** 3 * len(lines))
            line, at = damaged[number], rng.randrange(len(damaged[number]) + 1)
            choices = [line[:at] + rng.choice(ODD_BYTES) + line[at + rng.choice([0, 1, 5]) :], lines[number - 1]]
            if fields := line.split():
                choices.append(line.replace(rng.choice(fields), rng.choice(ODD_BYTES)))
            damaged[number] = rng.choice(choices)
        ended += outcomes(write(b"".join(damaged), "damaged.arpa"), None)
        settings = mutated(json.loads(lines[0][lines[0].index(b"{") :]), rng)
        if rng.random() < 0.3:
            ended += outcomes(write(b"".join([b"# gradgram %b\n" % json.dumps(settings).encode(), *lines[1:]])), None)
    assert ended["opened"] and ended["refused"]
