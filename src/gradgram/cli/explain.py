"""Print `score --explain`, a whole run of tokens at a time."""

import sys
from collections.abc import Iterable

import numpy as np
import orjson

from gradgram.cli import show
from gradgram.model.explain import Columns
from gradgram.model.records import filled, json_numbers
from gradgram.runtime.kernels import Array

_WHOLE = np.array([b"%4d." % number for number in range(10_000)])
_THOUSANDTHS = np.array([b"%03d" % number for number in range(1000)])
_MANTISSAS = np.array([b"%9.2f" % (number / 100) for number in range(1000)])
_EXPONENTS = np.array([b"e%+03d" % number for number in range(-99, 100)])
_ORDERS = np.array([b"%7d  " % number for number in range(256)])


def _figures(columns: Columns) -> list[bytes]:
    """Each row's surprise, probability and order, put together from tables of their digits."""
    usual = (columns.surprise >= 0) & (columns.surprise < 225)
    surprise = np.where(usual, columns.surprise, 0)
    whole, thousandths = np.divmod(np.rint(surprise * 1000).astype(int), 1000)
    exponent = np.floor(np.log10(np.exp(-surprise) * 1.0005))  # 9.996 rounds to 1.00, with one more in the exponent
    mantissa = np.rint(np.exp(-surprise) / 10**exponent * 100).astype(int).clip(100, 999)
    parts: list[Array] = [_WHOLE[whole], _THOUSANDTHS[thousandths], _MANTISSAS[mantissa]]
    parts += [_EXPONENTS[exponent.astype(int) + 99], _ORDERS[columns.order]]
    joined = np.concatenate([part[:, None].view(np.uint8) for part in parts], axis=1)
    figures: list[bytes] = joined.view(f"S{joined.shape[1]}").ravel().tolist()
    for row in np.flatnonzero(~usual).tolist():
        figures[row] = b"%8.3f%13.2e%7d  " % (
            columns.surprise[row],
            _probability(columns.surprise[row]),
            columns.order[row],
        )
    return figures


def _probability(surprise: Array) -> Array:
    probability: Array = np.exp(np.minimum(-surprise, 709))
    return probability


def print_rows(runs: Iterable[Columns], json: bool) -> None:
    if not json:
        print(show.emphasised("surprise  probability  order  token"), flush=True)
    for columns in (columns for columns in runs if len(columns.name)):
        distinct = zip(columns.names, columns.unknown, strict=True)
        if json:
            names = [orjson.dumps({"token": name, "unknown": unknown})[:-1] for name, unknown in distinct]
            figures = map(json_numbers, (columns.surprise, _probability(columns.surprise), columns.order))
            template = b'%b,"surprise":%b,"probability":%b,"order":%b}\n'
            text = filled(template, [np.array(names, object)[columns.name].tolist(), *figures])
        else:
            names = [(show.token(name) + "  (unknown)" * unknown).encode() for name, unknown in distinct]
            text = filled(b"%b%b\n", [_figures(columns), np.array(names, object)[columns.name].tolist()])
        sys.stdout.buffer.write(text)
