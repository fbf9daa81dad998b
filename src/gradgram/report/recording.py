"""The figures that a page's script replays, packed to fit the page."""

import base64
import gzip
from typing import Any

import orjson

from gradgram.report import rows
from gradgram.report.findings import Findings
from gradgram.report.passages import Word, name, spelling
from gradgram.text.visible import number


def _steps(found: Findings) -> list[dict[str, Any]]:
    """What the sentences of the page say at each step."""
    steps: list[dict[str, Any]] = [{"at": step, "step": f"{step:,}"} for step in found.steps]
    if found.run and found.grid.counted is not None:
        gaps = abs(found.grid.learned - found.grid.counted).max(axis=(1, 2))
        for step, gap in zip(steps, gaps.tolist(), strict=True):
            _, train, valid = found.run.history[step["at"]]
            step |= {"train": number(train), "valid": number(valid), "gap": number(gap, 4)}
    return steps


def _passages(found: Findings) -> dict[str, list[dict[str, Any]]]:
    """The words of each passage. Those that a run's table reads have a surprise for every step."""
    index = {context: at for at, context in enumerate(found.needed)}

    def record(word: Word) -> dict[str, Any]:
        names = {"token": spelling(word.token), "after": name(word.context), "row": index[found.row_of(word)]}
        return names | {"surprise": [round(word.surprise, 2)], "unknown": word.unknown, "new": word.new}

    texts = {f"scored{at}": scored.excerpt for at, scored in enumerate(found.scored)}
    texts["surprising"] = [word for _, word in found.surprising]
    texts["samples"] = [word for sample in found.samples for word in sample]
    records = {key: list(map(record, words)) for key, words in texts.items()}
    if found.run and found.scored:
        by_step = rows.surprises_by_step(found.run, found.scored[0].excerpt, found.steps)
        for word, surprises in zip(records["scored0"], by_step, strict=True):
            word["surprise"] = surprises
    return records


def packed(found: Findings, charts: dict[str, Any], room: int) -> str:
    """Gzipped JSON in base 64, in which an infinite figure is null. The rarest contexts go until it fits `room`."""
    contexts, text = list(dict.fromkeys([*found.needed, *found.searchable])), found.text
    close_ups = [close_up._asdict() for close_up in found.close_ups(contexts)]
    data = {
        "charts": charts,
        "steps": _steps(found),
        "passages": _passages(found),
        "darkest": found.darkest,
        "gridRows": len(found.grid.contexts),
        "pairs": found.run and found.run.pairs,
        "text": {"tokens": "subword" if text.subwords else text.tokens, "lowercase": text.lowercase},
        "memory": found.order - 1,
    }
    while True:
        encoded = base64.b64encode(gzip.compress(orjson.dumps(data | {"rows": close_ups}), 6, mtime=0))
        if len(encoded) <= room or len(close_ups) == len(found.needed):
            return encoded.decode()
        del close_ups[max(int(0.95 * len(close_ups) * room / len(encoded)), len(found.needed)) :]
