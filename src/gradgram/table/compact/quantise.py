"""Replace log10 probabilities and back-off weights by indices into a short codebook.

A codebook cuts the values into ranges of equal width, on a scale that stretches the likely ones, since their errors
count most in a sum. It spends nothing on the gaps between values, so few enough distinct values are all kept exactly.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Float32s, Float64s, Int32s
from gradgram.runtime.kernels import choose, kernel
from gradgram.table.cells import LN10

Codes = NDArray[np.uint16]

TOLERANCE = 0.002  # the error in a context's sum that is left alone
_GUARD_BITS = 4  # a codebook is chosen from values that have this many more binary digits than its codes
_STRETCH = 4  # a range near probability 1 is 1 + _STRETCH times as narrow as one near 0
_TAIL = 8  # below 10 ** -_TAIL the ranges widen, so that a long tail cannot take all the codes


class Codebook(NamedTuple):
    logs: Float32s  # sorted
    powers: Float32s  # 10 ** logs
    borders: Float32s  # a value past `borders[i]` is nearer to `logs[i]` than to the one before
    reach: float  # the most that `balance` may move a value, in log10

    @classmethod
    def of(cls, logs: Float32s, reach: float) -> Self:
        before = np.append(logs[:1], logs[:-1])
        halfway = before / 2 + logs / 2
        return cls(logs + 0, powers(logs), np.where(halfway < logs, halfway, before), reach)  # adding 0 makes -0 into 0


def powers(logs: Float32s) -> Float32s:
    with np.errstate(over="ignore"):
        return np.exp(logs * np.float32(LN10))  # type: ignore[no-any-return]


def _rounded(values: Float32s, kept: int) -> Float32s:
    """To so many binary digits after the first."""
    unit = 1 << (np.finfo(np.float32).nmant - kept)
    rounded = values.view(np.int32) + np.int32(unit // 2)
    rounded &= -unit
    return rounded.view(np.float32)


def _stretched(logs: Float64s) -> Float64s:
    """The scale of the ranges. Its slope is 1 + _STRETCH * sqrt(probability), and falls away in the far tails."""
    likely = np.where(logs < 0, 2 / LN10 * np.expm1(np.minimum(logs, 0) * LN10 / 2), np.arcsinh(logs))
    return _TAIL * np.arcsinh(logs / _TAIL) + _STRETCH * likely  # type: ignore[no-any-return]


def _width(gaps: Float64s, ranges: int) -> float:
    """The least width with which so many ranges cover some values, if a wider gap between two is jumped over."""
    widest = np.sort(np.partition(gaps, len(gaps) - ranges)[-ranges:])
    others = np.partition(gaps, len(gaps) - ranges)[:-ranges].sum()
    return float(((others + widest.cumsum()) / np.arange(1, ranges + 1)).min())


def codebook(logs: Float32s, bits: int) -> Codebook:
    """At most 2 ** bits values, each the mean of those that it stands for. It keeps 0 and -inf as they are."""
    if not logs.max(initial=0) < np.inf:
        raise DamagedModelError
    if not logs.any():
        return Codebook.of(np.zeros(1, np.float32), 0.0)
    values, counts = np.unique(_rounded(logs, bits + _GUARD_BITS), return_counts=True)  # far fewer, so quicker
    if len(values) <= 2**bits:
        values, counts = np.unique(logs, return_counts=True)
    if len(values) <= 2**bits:
        return Codebook.of(values, 0.0)
    exact = (values == 0) | np.isinf(values)
    others, counts = values[~exact].astype(np.float64), counts[~exact]
    gaps = np.diff(_stretched(others))
    ranges = 2**bits - int(exact.sum())
    width = max(_width(gaps, ranges - 1), 1e-30)
    which = np.append(0, np.minimum(np.minimum(gaps / width, 1).cumsum(), ranges - 1).astype(np.int64))
    totals = np.bincount(which, counts)
    means = np.bincount(which, counts * others)[totals > 0] / totals[totals > 0]
    return Codebook.of(np.union1d(means.astype(np.float32), values[exact]), width)


@kernel
def _nearest(borders: Float32s, logs: Float32s, codes: Codes) -> None:
    codes[:] = 0
    left = len(borders)
    while left > 1:  # a binary search of every value at once, so that no step waits for the one before
        half = left >> 1
        for at in range(len(logs)):
            code = np.uint64(codes[at] + half)
            codes[at] = choose(logs[at] > borders[code], code, codes[at])
        left -= half


def nearest(book: Codebook, logs: Float32s) -> Codes:
    codes = np.empty(len(logs), np.uint16)
    _nearest(book.borders, logs, codes)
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
