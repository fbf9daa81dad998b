"""The controls of sampling, against plain sampling and markovify."""

from pathlib import Path

from jobs import each, per_token

import gradgram as gg
from races.core import Race

CONTROLS = {"plain": {}, "top-k 40": {"top_k": 40}, "top-p 0.9": {"top_p": 0.9}, "temperature 0": {"temperature": 0}}
FLAGS = {"top-k 40": "--top-k 40", "top-p 0.9": "--top-p 0.9", "temperature 0": "--temperature 0"}

RECIPES = {"plays.gg": "gradgram count @tinyshakespeare.txt --tokens space --unit sentence -o OUT"}


def token(model, n, control):
    """Another model object compiles, so that no row has been met before."""
    gg.load(model).sample(length=3, **CONTROLS[control])
    model = gg.load(model)
    return per_token(lambda: model.sample(int(n), seed=1, length=100, **CONTROLS[control]))


def seen_only(model):
    model = gg.load(model)
    model.sample(seen_only=True)
    return per_token(lambda: model.sample(200_000, seen_only=True, seed=1))


def markovify_token(text):
    import markovify

    chain = markovify.Text(Path(text).read_text("utf-8"), retain_original=False, well_formed=False).compile()
    each(lambda _: chain.make_sentence(test_output=False), range(100))
    return per_token(lambda: [chain.make_sentence(test_output=False) for _ in range(50_000)])


def races():
    peer = {"markovify": "job generating.markovify_token @tinyshakespeare.txt"}
    yield Race("sample: a seen-only token, Shakespeare", "job generating.seen_only @plays.gg", peer, ("markovify",))
    for name, flags in FLAGS.items():
        command = "gradgram sample @large3.gg -n 100 --seed 1"
        yield Race(f"controls: 100 samples, {name}", f"{command} {flags}", {"our plain sampling": command})
        job = "job generating.token @large3.gg 100000"
        yield Race(f"controls: a token in bulk, {name}", f"{job} '{name}'", {"our plain sampling": f"{job} plain"})


RACES = list(races())
