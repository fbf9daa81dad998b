"""The `.gg` file: the safetensors layout, which is a JSON header and then plain little-endian arrays."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from gradgram.errors import GradgramError
from gradgram.options.estimating import MAX_ORDER
from gradgram.runtime.arrays import Array
from gradgram.runtime.files import PathLike, replacing
from gradgram.table.cells import SLACK
from gradgram.table.hashed import Hashed
from gradgram.table.table import Table
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import MAX_VOCABULARY, Vocabulary

VERSION = 2
SMALL = 4 << 20  # a file up to this size is checked whole, and not mapped, whenever it is opened
_MAX_HEADER = 100_000_000  # safetensors' own limit
_ARRAYS = {"vocabulary.offsets": "I64", "vocabulary.slots": "I64", "cells": "I64", "vocabulary.text": "U8"}
_TYPES: dict[str, np.dtype[Any]] = {"I64": np.dtype("<i8"), "U8": np.dtype("u1")}


def _header(table: Table, cells: int, checksum: xxhash.xxh3_64) -> bytes:
    vocabulary = table.vocabulary
    described = {"text": table.tokenizer.settings(), "ngrams": table.ngrams, "about": table.about}
    model = json.dumps(described | {"closed": table.closed, "zeros": table.zeros})
    checksum.update(model.encode())
    header: dict[str, Any] = {
        "__metadata__": {"format": "gradgram", "version": str(VERSION), "model": model, "xxh3": checksum.hexdigest()}
    }
    at, lengths = 0, (len(vocabulary.offsets), len(vocabulary.slots), cells, len(vocabulary.text))
    for (name, kind), length in zip(_ARRAYS.items(), lengths, strict=True):
        header[name] = {
            "dtype": kind,
            "shape": [length],
            "data_offsets": [at, at := at + length * _TYPES[kind].itemsize],
        }
    return json.dumps(header).encode()


def write(table: Table, path: PathLike, pieces: Iterable[Array] | None = None) -> None:
    """`pieces` are the cells of a table that is still being built. The header comes last, once it is known."""
    vocabulary, checksum = table.vocabulary, xxhash.xxh3_64()
    widest = Table(table.tokenizer, vocabulary, [1 << 62] * table.order, table.layout, table.about)
    room = len(_header(widest, 1 << 59, checksum.copy())) // 64 * 64 + 120  # so that the arrays start on a cache line
    with replacing(path) as file:
        file.write(bytes(8 + room))
        cells = [table.cells] if pieces is None else pieces
        for array in chain([vocabulary.offsets, vocabulary.slots], cells, [vocabulary.text]):
            checksum.update(array.data)
            file.write(array.data)
        others = 8 + room + vocabulary.offsets.nbytes + vocabulary.slots.nbytes + vocabulary.text.nbytes
        header = _header(table, (file.tell() - others) // 8, checksum)
        file.seek(0)
        file.write(room.to_bytes(8, "little") + header.ljust(room))


def is_gg(opening: bytes) -> bool:
    return opening[5:9] == b"\0\0\0{"


def read(path: PathLike, verify: bool = False) -> Table:
    """Open a file. Of a large one only the header is read, unless `verify` asks for its checksum."""
    size = Path(path).stat().st_size
    data = np.fromfile(path, np.uint8) if size <= SMALL else np.asarray(np.memmap(path, np.uint8, "r"))
    try:
        return _parse(data, path, verify or size <= SMALL)
    except _NewerFormatError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise GradgramError(f"{path} is damaged, cut short or not a gradgram model. Copy or build it again.") from None


class _NewerFormatError(GradgramError):
    pass


def _expect(holds: object) -> None:
    if not holds:
        raise ValueError


def _parse(data: Array, path: PathLike, verify: bool) -> Table:
    room = int.from_bytes(data[:8].tobytes(), "little")
    _expect(room <= _MAX_HEADER and room % 8 == 0)
    header, body = json.loads(data[8 : 8 + room].tobytes()), data[8 + room :]
    metadata = header["__metadata__"]
    _expect(metadata["format"] == "gradgram")
    if int(metadata["version"]) > VERSION:
        raise _NewerFormatError(
            f"{path} is in format {int(metadata['version'])}, newer than this gradgram's {VERSION}. Upgrade gradgram."
        )
    if verify:
        checksum = xxhash.xxh3_64(body.data)
        checksum.update(metadata["model"].encode())
        _expect(checksum.hexdigest() == metadata["xxh3"])
    arrays, at = [], 0
    for name, kind in _ARRAYS.items():
        start, end = header[name]["data_offsets"]
        _expect(header[name]["dtype"] == kind and at == start <= end <= len(body))
        arrays.append(body[start : (at := end)].view(_TYPES[kind]))
    offsets, slots, cells, text = arrays
    model = json.loads(metadata["model"])
    ngrams = model["ngrams"]
    _expect(at == len(body) and len(cells) > SLACK and 1 < len(offsets) <= min(MAX_VOCABULARY + 1, len(text) - 7))
    _expect(2 * len(offsets) <= len(slots) < 1 << 31 and len(text) < 1 << 31 and isinstance(model["about"], dict))
    _expect(1 <= len(ngrams) <= MAX_ORDER and all(type(count) is int and 0 <= count <= len(cells) for count in ngrams))
    tokenizer, vocabulary = Tokenizer.from_settings(model["text"]), Vocabulary(text, offsets, slots)
    layout = Hashed(cells, len(vocabulary), len(ngrams))
    return Table(tokenizer, vocabulary, list(ngrams), layout, model["about"], model["closed"], model["zeros"])
