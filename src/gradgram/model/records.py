"""Score documents as JSON lines that keep each record's fields, for ranking and filtering in a pipe."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from gradgram.formats import gg
from gradgram.model.score import Scorer
from gradgram.runtime.kernels import Array
from gradgram.runtime.workspace import Workspace
from gradgram.text.sources import Block, Documents, JsonLines

_FIELDS = ("tokens", "unknown", "unknown_rate", "repeated_rate", "loss", "perplexity", "bits_per_byte")


def json_numbers(numbers: Array) -> list[bytes]:
    """Each number as JSON text. NaN and infinity become null."""
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")


def filled(template: bytes, columns: list[list[bytes]]) -> bytes:
    """A template once for each row of some columns, in one step rather than a loop."""
    fields = columns[0] * len(columns)
    for index, column in enumerate(columns):
        fields[index :: len(columns)] = column
    return template * len(columns[0]) % tuple(fields)


def _figures(scorer: Scorer, block: Block) -> list[Array]:
    """The fields of each document. Bits per byte come only from a model that can have them."""
    (tokens, unknown, repeated, size), (surprise, _) = scorer.documents(block)
    with np.errstate(all="ignore"):
        figures = [tokens, unknown, unknown / tokens, repeated / tokens, surprise / tokens, np.exp(surprise / tokens)]
        return figures + [np.where(unknown, np.nan, surprise / np.log(2) / size)] * bool(len(scorer.widths))


def _opened(record: dict[str, Any], line: str | None = None) -> bytes:
    """A record without its closing brace. Its own line is kept to the letter, unless a score would hide a field."""
    if not record.keys().isdisjoint(_FIELDS):
        record, line = (json.loads(line) if line else record), None
        for name in _FIELDS:
            if name in record:
                free = name
                while free in record:
                    free = "input_" + free
                record[free] = record.pop(name)
    return (line or json.dumps(record, ensure_ascii=False, default=str))[:-1].encode("utf-8", "backslashreplace")


def _lines(scorer: Scorer, block: Block) -> bytes:
    opening = b"%b"
    if isinstance(block, JsonLines):
        records = list(block.records())
        heads = [_opened(record, line) for line, record, _ in records]
        block = Documents([text for _, _, text in records])
    elif isinstance(block, Documents) and block.rows is not None:
        heads = list(map(_opened, block.rows.to_pylist()))
    else:
        opening = b'{"text":%b'
        try:
            heads = list(map(orjson.dumps, block.texts()))
        except TypeError:  # half a surrogate pair, which only a string from Python can hold
            heads = [json.dumps(text).encode() for text in block.texts()]
    if not heads:
        return b""
    figures = _figures(scorer, block)
    template = opening + b"".join(b',"%b":%%b' % name.encode() for name in _FIELDS[: len(figures)]) + b"}\n"
    return filled(template, [heads, *map(json_numbers, figures)])


@lru_cache(maxsize=1)
def _shared_scorer(path: Path) -> Scorer:
    return Scorer(gg.read(path))


def _remote_lines(path: Path, block: Block) -> bytes:
    return _lines(_shared_scorer(path), block)


def scored_records(scorer: Scorer, blocks: Iterable[Block], work: Workspace) -> Iterator[bytes]:
    """Runs of JSON lines, in the order of the documents."""
    if not work.remote:
        return work.map(partial(_lines, scorer), blocks, "Scoring")
    gg.write(scorer.table, path := work.store.write(b""))
    return work.map(partial(_remote_lines, path), blocks, "Scoring")
