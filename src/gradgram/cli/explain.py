"""Print `score --explain`, a whole run of tokens at a time."""

import sys
from collections.abc import Iterable
from functools import cache

import numpy as np
import orjson

from gradgram.cli import show
from gradgram.model.explain import Columns
from gradgram.runtime.arrays import Array, Float64s
from gradgram.text.columns import chosen, joined, of_bytes, of_numbers
from gradgram.text.spans import Spans


@cache
def _printed(template: bytes, size: int) -> Spans:
    return of_bytes([template % number for number in range(size)])


def _formatted(template: bytes, values: Array) -> Spans:
    """A column of values, each of which is formatted only once."""
    if values.dtype.kind != "f":
        return chosen(_printed(template, 1000), values)
    distinct, rows = np.unique(values, return_inverse=True)
    return chosen(of_bytes([template % value for value in distinct.tolist()]), rows)


def _text(columns: Columns, probability: Float64s) -> list[Spans | bytes]:
    names = [(name if name.isalnum() else show.token(name)).encode() for name in columns.names]
    flags = chosen(of_bytes([b"\n", b"  (unknown)\n"]), np.array(columns.unknown, int)[columns.name])
    last = [_formatted(b"%7d  ", columns.order), chosen(of_bytes(names), columns.name), flags]
    if not np.all((columns.surprise >= 0) & (columns.surprise < 700)):  # past what the tables of digits hold
        return [_formatted(b"%8.3f", columns.surprise), _formatted(b"%13.2e", probability), *last]
    whole, thousandths = np.divmod(np.rint(columns.surprise * 1000).astype(int), 1000)
    zeros = -np.floor(np.log10(probability * 1.0005))  # 9.996 rounds to 1.00, with one zero less
    units, hundredths = np.divmod(np.rint(probability * 10 ** (zeros + 2)).astype(int).clip(100, 999), 100)
    parts = {b"%4d.": whole, b"%03d": thousandths, b"%6d.": units, b"%02de": hundredths, b"-%02d": zeros.astype(int)}
    return [*(_formatted(template, values) for template, values in parts.items()), *last]


def _json(columns: Columns, probability: Float64s) -> list[Spans | bytes]:
    flags = chosen(of_bytes([b"false}\n", b"true}\n"]), np.array(columns.unknown, int)[columns.name])
    fields: list[Spans | bytes] = [b'{"token":', chosen(of_bytes(list(map(orjson.dumps, columns.names))), columns.name)]
    for name, values in ((b"surprise", columns.surprise), (b"probability", probability), (b"order", columns.order)):
        fields += [b',"%b":' % name, of_numbers(values)]
    return [*fields, b',"unknown":', flags]


def print_rows(runs: Iterable[Columns], json: bool) -> None:
    if not json:
        print(show.emphasised("surprise  probability  order  token"), flush=True)
    for columns in runs:
        if len(columns.name):
            probability = np.exp(np.minimum(-columns.surprise, 709))
            sys.stdout.buffer.write(joined((_json if json else _text)(columns, probability)))
