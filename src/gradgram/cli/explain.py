"""Print `score --explain`, a whole run of tokens at a time."""

import math
import sys
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
import orjson

from gradgram.cli import show
from gradgram.model.explain import Columns
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Array, Float64s
from gradgram.runtime.workspace import Workspace
from gradgram.text.columns import chosen, joined, of_bytes, of_numbers
from gradgram.text.spans import Spans

_REMEMBERED = 1 << 16  # tokens, as they are printed
_POWERS_OF_TEN = 10.0 ** np.arange(306)


@cache
def _printed(template: bytes, unit: int) -> Spans:
    return of_bytes([template % (number if unit == 1 else number / unit) for number in range(1000)])


def _digits(template: bytes, values: Array, unit: int = 1) -> Spans:
    """A column of whole numbers below 1000, in some `unit`. A table of them is ten times as fast as formatting each."""
    return chosen(_printed(template, unit), values.astype(np.int64))


def _formatted(template: bytes, values: Float64s) -> Spans:
    distinct, rows = np.unique(values, return_inverse=True)
    return chosen(of_bytes([template % value for value in distinct.tolist()]), rows)


@lru_cache(maxsize=_REMEMBERED)
def _text_ending(name: str, unknown: bool) -> bytes:
    return (name if name.isalnum() else show.token(name)).encode() + (b"  (unknown)\n" if unknown else b"\n")


def _text(columns: Columns, probability: Float64s) -> list[Spans | bytes]:
    endings = of_bytes(list(map(_text_ending, columns.names, columns.unknown)))
    last = [_digits(b"%7d  ", columns.order), chosen(endings, columns.name)]
    if not 0 <= columns.surprise.min() <= columns.surprise.max() < 700:  # past what the tables of digits hold
        return [_formatted(b"%8.3f", columns.surprise), _formatted(b"%13.2e", probability), *last]
    thousandths = np.rint(columns.surprise * 1000).astype(np.int64)
    whole = thousandths // 1000
    zeros = np.ceil((columns.surprise - math.log(1.0005)) / math.log(10))  # 9.996 rounds to 1.00, with one zero less
    hundredths = np.rint(probability * _POWERS_OF_TEN.take(zeros.astype(np.int64)) * 100).clip(100, 999)
    surprise = [_digits(b"%4d.", whole), _digits(b"%03d", thousandths - 1000 * whole)]
    return [*surprise, _digits(b"%9.2fe", hundredths, 100), _digits(b"-%02d", zeros), *last]


def _json(columns: Columns, probability: Float64s) -> list[Spans | bytes]:
    flags = chosen(of_bytes([b"false}\n", b"true}\n"]), np.array(columns.unknown, int)[columns.name])
    fields: list[Spans | bytes] = [b'{"token":', chosen(of_bytes(list(map(orjson.dumps, columns.names))), columns.name)]
    for name, values in ((b"surprise", columns.surprise), (b"probability", probability), (b"order", columns.order)):
        fields += [b',"%b":' % name, of_numbers(values)]
    return [*fields, b',"unknown":', flags]


def print_rows(runs: Iterable[Columns], json: bool, resources: Resources) -> None:
    """Other threads format each run while this one scores the next."""

    def rows(columns: Columns) -> bytes:
        return joined((_json if json else _text)(columns, np.exp(np.minimum(-columns.surprise, 709))))

    if not json:
        print(show.emphasised("surprise  probability  order  token"), flush=True)
    with Workspace(resources) as work:
        sys.stdout.buffer.writelines(work.local_map(rows, (columns for columns in runs if len(columns.name))))
