"""Check documents that come as lists of tokens or of ids, and put them end to end."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array, Ids, Int64s

Place = Callable[[int], str]  # says where the document with some index is


def is_list(document: object) -> bool:
    return isinstance(document, list | tuple) or getattr(document, "ndim", None) == 1


def as_array(given: Any) -> Array | None:
    """An array or tensor of whole numbers, or a flat list of them, as an array. None for anything else."""
    if isinstance(given, list | tuple | range):
        return np.asarray(given) if given and isinstance(given[0], int | np.integer) else None
    return np.asarray(given) if "int" in str(getattr(given, "dtype", "")) else None


def _items(documents: list[Any], place: Place) -> tuple[list[Any], Int64s]:
    """The items of all the lists, and the length of each. None is an empty document."""
    lists = [() if document is None else document for document in documents]
    for index, document in enumerate(lists):
        if not is_list(document):
            raise GradgramError(f"{place(index)}: {document!r:.40} is not a list. Give every document as a list.")
    if len(lists) == 1 and isinstance(lists[0], np.ndarray):
        return lists[0], np.array([len(lists[0])])  # type: ignore[return-value]
    plain = (document if isinstance(document, list | tuple) else document.tolist() for document in lists)
    return list(chain.from_iterable(plain)), np.fromiter(map(len, lists), np.int64, len(lists))


def _where(at: int, lengths: Int64s, place: Place, first: int = 0) -> str:
    index = int(lengths.cumsum().searchsorted(at, "right"))
    return f"{place(index)}, index {first + at - lengths[:index].sum():,}"


def checked_tokens(documents: list[Any], place: Place) -> tuple[list[str], Int64s]:
    """The tokens of some lists, and the length of each."""
    tokens, lengths = _items(documents, place)
    if not (set(map(type, tokens)) <= {str} and all(tokens) and "\0" not in "".join(tokens)):
        for at, token in enumerate(tokens):
            if not (isinstance(token, str) and token and "\0" not in token):
                cure = "strings that are not empty and hold no NUL; ids need `tokens='ids'`"
                raise GradgramError(f"{_where(at, lengths, place)}: {token!r:.40} is not a token. Give {cure}.")
    return list(tokens), lengths


def _numbers(text: str) -> Sequence[object]:
    return [int(word) if word.isdecimal() and len(word) < 20 else word for word in text.split()]


def checked_ids(documents: list[Any], size: int, place: Place, first: int = 0) -> tuple[Ids, Int64s]:
    """The ids of some lists, or of numbers written with spaces between, and the length of each.

    `first` is the index of the first id, where a document is part of a longer array.
    """
    items, lengths = _items([_numbers(item) if isinstance(item, str) else item for item in documents], place)
    ids = np.asarray(items if isinstance(items, np.ndarray) or set(map(type, items)) <= {int} else [None])
    if ids.dtype.kind in "iu" and len(ids) and ids.min() >= 0 and ids.max() < size:
        return ids.astype(np.int32), lengths
    for at, item in enumerate(items):
        if isinstance(item, bool) or not (isinstance(item, int | np.integer) and 0 <= item < size):
            raise GradgramError(
                f"{_where(at, lengths, place, first)}: {item!s:.40} is not an id from 0 to {size - 1:,}. "
                "Check `vocab_size`, and that the input holds whole numbers."
            )
    return np.array(items, np.int32), lengths
