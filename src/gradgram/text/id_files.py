"""Read files of token ids: `.npy` arrays, and bare ids as nanoGPT writes them."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from gradgram.errors import GradgramError
from gradgram.text.blocks import Block, Documents, IdRun, Origin
from gradgram.text.kinds import OPENING

_ENOUGH_TO_TELL = 32  # ids


def _header(path: str, data: bytes) -> tuple[tuple[int, ...], np.dtype[Any], bytes]:
    """An array's shape and type, and the data that follows them."""
    try:
        version = np.lib.format.read_magic(file := io.BytesIO(data))
        read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, by_columns, dtype = read(file)
        if dtype.kind in "iu" and len(shape) in (1, 2) and not by_columns and all(shape[1:]):
            return shape, dtype, data[file.tell() :]
    except ValueError:
        pass
    raise GradgramError(f"{path} is not an array of ids. Save whole numbers, in one or two dimensions, in C order.")


def _bare_type(path: str, data: bytes, vocab_size: int) -> np.dtype[Any]:
    if vocab_size > 1 << 16:
        return np.dtype("<u4")
    ids = np.frombuffer(data, "<u2", len(data) // 2)
    if len(ids) >= _ENOUGH_TO_TELL and ids.any() and not ids[1::2].any():
        raise GradgramError(
            f"Every second id in {path} is 0, so its ids are wider than the uint16 that `vocab_size` implies. "
            "Save them as uint16, or as .npy."
        )
    return ids.dtype


def read(chunks: Iterator[bytes], path: str, vocab_size: int) -> Iterator[Block]:
    """Each row of a two-dimensional array is a document."""
    data, shape, done = b"", tuple[int, ...](), 0
    while len(data) < OPENING and (more := next(chunks, b"")):
        data += more
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        shape, dtype, data = _header(path, data)
    else:
        dtype = _bare_type(path, data, vocab_size)
    width = shape[1] if len(shape) == 2 else 1
    for more in chain([b""], chunks):
        data += more
        ids = np.frombuffer(data, dtype, len(data) // (dtype.itemsize * width) * width)
        if len(ids) and len(shape) == 2:
            yield Documents(list(ids.reshape(-1, width)), len(ids), Origin(path, done // width + 1, "row"))
        elif len(ids):
            yield IdRun(ids, path, done)
        data, done = data[ids.nbytes :], done + len(ids)
    if data or (shape and done != shape[0] * width):
        raise GradgramError(f"{path} is cut short, or its ids are not {dtype.name}. Check it, and `vocab_size`.")
