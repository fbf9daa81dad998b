"""The `.gg` file: the safetensors layout, which is a JSON header and then plain little-endian arrays."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from gradgram.errors import GradgramError
from gradgram.options.estimating import MAX_ORDER
from gradgram.runtime.arrays import Array, Bytes, Int64s
from gradgram.runtime.files import PathLike, replacing
from gradgram.table.cells import SLACK
from gradgram.table.compact.layout import Compact
from gradgram.table.compact.records import COLUMNS, CompactArrays
from gradgram.table.hashed import Hashed
from gradgram.table.layout import Layout
from gradgram.table.table import Table
from gradgram.text.spans import of_joined
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import MAX_VOCABULARY, Vocabulary

VERSION = 2
SMALL = 4 << 20  # a file up to this size is checked whole, and not mapped, whenever it is opened
_MAX_HEADER = 100_000_000  # safetensors' own limit
_CACHE_LINE = 64
_TYPES: dict[str, np.dtype[Any]] = {
    "I64": np.dtype("<i8"),
    "U32": np.dtype("<u4"),
    "F32": np.dtype("<f4"),
    "U8": np.dtype("u1"),
}
# The arrays of each layout, in the order in which they are stored:
_HASHED = {"vocabulary.offsets": "I64", "vocabulary.slots": "I64", "cells": "I64", "vocabulary.text": "U8"}
_COMPACT = {"directory": "U32", "codebook_starts": "I64", "codebooks": "F32", "records": "U32", "vocabulary.text": "U8"}


def _header(table: Table, lengths: list[int], checksum: xxhash.xxh3_64) -> bytes:
    described = {"text": table.tokenizer.settings(), "ngrams": table.ngrams, "about": table.about}
    compact = {"bits": table.layout.bits} if isinstance(table.layout, Compact) else {}
    model = json.dumps(described | {"closed": table.closed, "zeros": table.zeros} | compact)
    checksum.update(model.encode())
    metadata = {"format": "gradgram", "version": str(VERSION), "model": model, "xxh3": checksum.hexdigest()}
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for (name, kind), length in zip((_COMPACT if compact else _HASHED).items(), lengths, strict=True):
        start, end = end, end + length * _TYPES[kind].itemsize
        header[name] = {"dtype": kind, "shape": [length], "data_offsets": [start, end]}
    return json.dumps(header).encode()


def _arrays(table: Table) -> list[Array]:
    vocabulary, layout = table.vocabulary, table.layout
    if isinstance(layout, Compact):  # the vocabulary's offsets and hash table would be 56 bytes a token
        return [*(array.ravel() for array in layout.arrays), vocabulary.text]
    return [vocabulary.offsets, vocabulary.slots, layout.cells, vocabulary.text]


def _body_start(table: Table) -> int:
    """The first cache line past the longest header that the table could need."""
    lengths = [2**59] * len(_arrays(table))
    longest = _header(replace(table, ngrams=[2**62] * table.order), lengths, xxhash.xxh3_64())
    return ((8 + len(longest)) // _CACHE_LINE + 1) * _CACHE_LINE


def file_size(table: Table) -> int:
    """The bytes that `write` would write."""
    return _body_start(table) + sum(array.nbytes for array in _arrays(table))


def write(table: Table, path: PathLike, pieces: Iterable[Int64s] | None = None) -> None:
    """`pieces` are the cells of a table that is still being built. The header comes last, once it is known."""
    arrays: list[Iterable[Array]] = [[array] for array in _arrays(table)]
    if pieces is not None:
        arrays[list(_HASHED).index("cells")] = pieces
    lengths, checksum, room = [0] * len(arrays), xxhash.xxh3_64(), _body_start(table) - 8
    with replacing(path) as file:
        file.seek(8 + room)
        for index, array in enumerate(arrays):
            for piece in array:
                checksum.update(piece.data)
                file.write(piece.data)
                lengths[index] += len(piece)
        file.seek(0)
        file.write(room.to_bytes(8, "little") + _header(table, lengths, checksum).ljust(room))


def is_gg(opening: bytes) -> bool:
    return opening[5:9] == b"\0\0\0{"  # the top of the header's length, and its first character


def read(path: PathLike, verify: bool = False) -> Table:
    """Open a file. Of a large one only the header is read, unless `verify` asks for its checksum."""
    small = Path(path).stat().st_size <= SMALL
    data = np.fromfile(path, np.uint8) if small else np.asarray(np.memmap(path, np.uint8, "r"))
    try:
        room = int.from_bytes(data[:8].tobytes(), "little")
        _expect(room <= _MAX_HEADER and room % 8 == 0)
        header, body = json.loads(data[8 : 8 + room].tobytes()), data[8 + room :]
        _expect(header["__metadata__"]["format"] == "gradgram")
        if (version := int(header["__metadata__"]["version"])) <= VERSION:
            return _table(header, body, verify or small)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise GradgramError(f"{path} is damaged, cut short or not a gradgram model. Copy or build it again.") from None
    raise GradgramError(f"{path} is in format {version}, newer than this gradgram's {VERSION}. Upgrade gradgram.")


def _expect(holds: object) -> None:
    if not holds:
        raise ValueError


def _table(header: dict[str, Any], body: Bytes, verify: bool) -> Table:
    metadata = header["__metadata__"]
    if verify:
        checksum = xxhash.xxh3_64(body.data)
        checksum.update(metadata["model"].encode())
        _expect(checksum.hexdigest() == metadata["xxh3"])
    model = json.loads(metadata["model"])
    ngrams, about = model["ngrams"], model["about"]
    _expect(isinstance(about, dict) and 1 <= len(ngrams) <= MAX_ORDER)
    _expect(all(type(count) is int and count >= 0 for count in ngrams))
    tokenizer = Tokenizer.from_settings(model["text"])
    layout: Layout
    if "bits" in model:
        directory, starts, codebooks, records, text = _stored(header, body, _COMPACT)
        vocabulary = _vocabulary(text, ngrams[0])
        arrays = CompactArrays(directory.reshape(-1, COLUMNS), starts.reshape(-1, 2), codebooks, records)
        layout = Compact(arrays, model["bits"], ngrams, Table.empty(tokenizer, vocabulary, len(ngrams)))
    else:
        offsets, slots, cells, text = _stored(header, body, _HASHED)
        _expect(len(cells) > SLACK and max(ngrams) <= len(cells) and 2 * len(offsets) <= len(slots) < 2**31)
        _expect(1 < len(offsets) <= min(MAX_VOCABULARY + 1, len(text) - 7) and len(text) < 2**31)
        vocabulary = Vocabulary(text, offsets, slots)
        layout = Hashed(cells, len(vocabulary), len(ngrams))
    return Table(tokenizer, vocabulary, list(ngrams), layout, about, model["closed"], model["zeros"])


def _stored(header: dict[str, Any], body: Bytes, kinds: dict[str, str]) -> list[Array]:
    """Some arrays, which must fill the body in this order."""
    arrays, used = [], 0
    for name, kind in kinds.items():
        start, end = header[name]["data_offsets"]
        _expect(header[name]["dtype"] == kind and used == start <= end <= len(body))
        arrays.append(body[start:end].view(_TYPES[kind]))
        used = end
    _expect(used == len(body))
    return arrays


def _vocabulary(text: Bytes, size: int) -> Vocabulary:
    """The vocabulary of so many distinct tokens, from its `text` alone."""
    _expect(0 < size <= MAX_VOCABULARY and len(text) < 2**31 and len(text) - np.count_nonzero(text) == size + 8)
    vocabulary, _ = Vocabulary.intern(of_joined(text))
    _expect(len(vocabulary) == size)
    return vocabulary
