"""Replace log10 probabilities and back-off weights by indices into a short codebook.

A codebook cuts the values into ranges of equal width, on a scale that stretches the likely ones, since their errors
count most in a sum. It spends nothing on the gaps between values, so few enough distinct values are all kept exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Float32s, Float64s, Int32s
from gradgram.runtime.kernels import kernel
from gradgram.table.cells import LN10

Codes = NDArray[np.uint16]

TOLERANCE = 0.002  # the error in a context's sum that is left alone
_STRETCH = 4  # a range near probability 1 is 1 + _STRETCH times as narrow as one near 0


class Codebook(NamedTuple):
    logs: Float32s  # sorted
    powers: Float32s  # 10 ** logs
    reach: float  # the most that a value is moved, in log10


def powers(logs: Float32s) -> Float32s:
    with np.errstate(over="ignore"):
        return np.exp(logs * np.float32(LN10))  # type: ignore[no-any-return]


def _width(gaps: Float64s, ranges: int) -> float:
    """The least width with which so many ranges cover some values, if a wider gap between two is jumped over."""
    widest = np.sort(np.partition(gaps, len(gaps) - ranges)[-ranges:])
    others = np.partition(gaps, len(gaps) - ranges)[:-ranges].sum()
    return float(((others + widest.cumsum()) / np.arange(1, ranges + 1)).min())


def codebook(logs: Float32s, bits: int) -> Codebook:
    """At most 2 ** bits values, each the mean of those that it stands for. It keeps 0 and -inf as they are."""
    values, counts = np.unique(logs, return_counts=True) if logs.any() else (np.zeros(1, np.float32), np.ones(1))
    if not values[-1] < np.inf:
        raise DamagedModelError
    if len(values) <= 2**bits:
        return Codebook(values + 0, powers(values), 0.0)  # adding 0 makes -0 into 0
    exact = (values == 0) | np.isinf(values)
    others, counts = values[~exact].astype(np.float64), counts[~exact]
    gaps = np.diff(others + _STRETCH * 2 / LN10 * 10 ** (np.minimum(others, 0) / 2) + _STRETCH * np.maximum(others, 0))
    ranges = 2**bits - int(exact.sum())
    width = max(_width(gaps, ranges - 1), 1e-30)
    which = np.append(0, np.minimum(np.minimum(gaps / width, 1).cumsum(), ranges - 1).astype(np.int64))
    totals = np.bincount(which, counts)
    means = np.bincount(which, counts * others)[totals > 0] / totals[totals > 0]
    chosen = np.union1d(means.astype(np.float32), values[exact]) + 0
    return Codebook(chosen, powers(chosen), width)


@kernel
def _nearest(book: Float32s, logs: Float32s, codes: Codes) -> None:
    codes[:] = 0
    left = len(book)
    while left > 1:  # a binary search of every value at once, so that no step waits for the one before
        half = left >> 1
        for at in range(len(logs)):
            code = np.uint64(codes[at] + half)
            codes[at] += half * (logs[at] - book[code - np.uint64(1)] > book[code] - logs[at])
        left -= half


def nearest(book: Codebook, logs: Float32s) -> Codes:
    codes = np.empty(len(logs), np.uint16)
    _nearest(book.logs, logs, codes)
    return codes


@kernel
def balance(book: Codebook, logs: Float32s, starts: Int32s, scales: Float64s, codes: Codes, errors: Float64s) -> None:
    """Where a context's sum is off, round some of its values the other way, until it is within `TOLERANCE`.

    Context i owns the values from `starts[i]` to `starts[i + 1]`, and each counts `scales[i]` times in its sum.
    """
    for context in range(len(errors)):
        at = starts[context]
        while abs(errors[context]) > TOLERANCE and at < starts[context + 1]:
            code = np.int64(codes[at])
            other = code + 1 if book.logs[code] < logs[at] else code - 1 if book.logs[code] > logs[at] else code
            if 0 <= other < len(book.logs) and abs(book.logs[other] - logs[at]) <= book.reach:
                error = errors[context] + scales[context] * (book.powers[other] - book.powers[code])
                if abs(error) < abs(errors[context]):
                    codes[at], errors[context] = other, error
            at += 1
