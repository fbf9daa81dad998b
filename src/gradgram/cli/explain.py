"""Print `score --explain`, a whole run of tokens at a time."""

import math
import sys
from collections.abc import Iterable
from functools import cache

import numpy as np
import orjson

from gradgram.cli import show
from gradgram.model.explain import Columns, explain
from gradgram.model.model import Model
from gradgram.model.score import Scorer
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Array, Float64s
from gradgram.runtime.workspace import Workspace
from gradgram.text.columns import Chosen, Column, joined, of_bytes, of_numbers
from gradgram.text.inputs import Files
from gradgram.text.parts import Map
from gradgram.text.spans import Spans, of_tokens

_POWERS_OF_TEN = 10.0 ** np.arange(306)


@cache
def _printed(template: bytes, unit: int) -> Spans:
    return of_bytes([template % (number if unit == 1 else number / unit) for number in range(1000)])


def _digits(template: bytes, values: Array, unit: int = 1) -> Chosen:
    """A column of whole numbers below 1000, in some `unit`. A table of them is ten times as fast as formatting each."""
    return Chosen(_printed(template, unit), values)


def _formatted(template: bytes, values: Float64s) -> Chosen:
    distinct, rows = np.unique(values, return_inverse=True)
    return Chosen(of_bytes([template % value for value in distinct.tolist()]), rows)


def _text(columns: Columns, probability: Float64s) -> list[Column]:
    names = columns.names
    if show.token(together := "".join(names)) != together:
        names = [name if name.isalnum() else show.token(name) for name in names]
    ending = Chosen(of_bytes([b"\n", b"  (unknown)\n"]), np.array(columns.unknown).take(columns.name))
    last = [_digits(b"%7d  ", columns.order), Chosen(of_tokens(names), columns.name), ending]
    if not 0 <= columns.surprise.min() <= columns.surprise.max() < 700:  # past what the tables of digits hold
        return [_formatted(b"%8.3f", columns.surprise), _formatted(b"%13.2e", probability), *last]
    thousandths = np.rint(columns.surprise * 1000).astype(np.int32)
    whole = thousandths // 1000
    zeros = np.ceil((columns.surprise - math.log(1.0005)) / math.log(10))  # 9.996 rounds to 1.00, with one zero less
    hundredths = np.rint(probability * _POWERS_OF_TEN.take(zeros.astype(np.int64)) * 100).clip(100, 999)
    surprise = [_digits(b"%4d.", whole), _digits(b"%03d", thousandths - 1000 * whole)]
    return [*surprise, _digits(b"%9.2fe", hundredths, 100), _digits(b"-%02d", zeros), *last]


def _json(columns: Columns, probability: Float64s) -> list[Column]:
    flags = Chosen(of_bytes([b"false}\n", b"true}\n"]), np.array(columns.unknown).take(columns.name))
    fields: list[Column] = [b'{"token":', Chosen(of_bytes(list(map(orjson.dumps, columns.names))), columns.name)]
    for name, values in ((b"surprise", columns.surprise), (b"probability", probability), (b"order", columns.order)):
        fields += [b',"%b":' % name, of_numbers(values)]
    return [*fields, b',"unknown":', flags]


def print_rows(runs: Iterable[Columns], json: bool, each: Map) -> None:
    """`each` is the `map` to format them with."""

    def rows(columns: Columns) -> bytes:
        return joined((_json if json else _text)(columns, np.exp(np.minimum(-columns.surprise, 709))))

    if not json:
        print(show.emphasised("surprise  probability  order  token"), flush=True)
    sys.stdout.buffer.writelines(each(rows, (columns for columns in runs if len(columns.name))))


def print_explained(model: Model, files: Files, json: bool, resources: Resources) -> None:
    with Workspace(resources) as work:
        runs = explain(Scorer(model.table), model.table.tokenizer.blocks(files), work.local_map)
        print_rows(runs, json, work.local_map)
