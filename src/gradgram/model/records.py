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
from gradgram.runtime.arrays import Array
from gradgram.runtime.workspace import Workspace
from gradgram.text import columns
from gradgram.text.sources import Block, Documents, JsonLines, Prose
from gradgram.text.spans import Spans

_FIELDS = ("tokens", "unknown", "unknown_rate", "repeated_rate", "loss", "perplexity", "bits_per_byte")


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


def _quoted(block: Block) -> list[bytes]:
    """Each document as a JSON string, or some of them together with NULs between."""
    if isinstance(block, Prose) and "\x7f" not in block.text:  # JSON leaves that character alone, so it can mark lines
        return [orjson.dumps(block.text.removesuffix("\n").replace("\n", "\x7f")).replace(b"\x7f", b'"\0"')]
    try:
        return list(map(orjson.dumps, block.texts()))
    except TypeError:  # half a surrogate pair, which only a string from Python can hold
        return [json.dumps(text).encode() for text in block.texts()]


def _lines(scorer: Scorer, block: Block) -> bytes:
    opening = b""
    if isinstance(block, JsonLines):
        records = list(block.records())
        heads = [_opened(record, line) for line, record, _ in records]
        block = Documents([text for _, _, text in records])
    elif isinstance(block, Documents) and block.rows is not None:
        heads = list(map(_opened, block.rows.to_pylist()))
    else:
        opening, heads = b'{"text":', _quoted(block)
    if not heads:
        return b""
    fields: list[Spans | bytes] = [opening, columns.of_bytes(heads)]
    for name, figure in zip(_FIELDS, _figures(scorer, block), strict=False):
        fields += [b',"%b":' % name.encode(), columns.of_numbers(figure)]
    return columns.joined([*fields, b"}\n"])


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
