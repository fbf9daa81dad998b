"""What comes next after a context: every token's probability, or only the likeliest tokens."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError, GradgramError
from gradgram.model.score import LN10, Scorer
from gradgram.options.estimating import MAX_ORDER
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import exp, kernel
from gradgram.table.cells import TOKEN_SHIFT, chain, in_row, root, tables, value
from gradgram.text.spans import NO_MARKERS
from gradgram.text.vocabulary import START

Context = str | Sequence[str] | Sequence[int] | Array
_SPARE = 257
_FEW = 64  # up to this many of the likeliest tokens are found without a whole distribution


class Prediction(NamedTuple):
    token: str
    probability: float


@kernel
def _distribution(cells: Array, ids: Array, path: Array, unigrams: Array, out: Array) -> None:
    """Scale the unigrams, if they are given, by all the back-off weights; then write each longer row over them.

    `out` ends with `_SPARE` places to work in. Empty slots write to the first of them, which spares a branch.
    """
    size = len(out) - _SPARE
    depth, spare = chain(cells, size, ids, len(ids), path), out[size + 1 :]
    for level in range(depth + 1):
        weight = 0.0
        for longer in range(level + 1, depth + 1):
            weight += value(cells[path[longer]])
        if level == 0 and len(unigrams):
            scale = exp(weight * LN10)
            for token in range(size):
                out[token] = unigrams[token] * scale
            continue
        _, _, base, slots = tables(cells, path[level])
        for low in range(base, base + slots, len(spare)):
            row = cells[low : min(low + len(spare), base + slots)]
            for slot in range(len(row)):
                spare[slot] = exp((value(row[slot]) + weight) * LN10)
            for slot in range(len(row)):
                out[min(np.uint64(row[slot] >> TOKEN_SHIFT), np.uint64(size))] = spare[slot]


@kernel
def _likeliest(cells: Array, size: int, ids: Array, path: Array, ranked: Array, tokens: Array, logs: Array) -> int:
    """Keep a sorted list of the best tokens, longest context first. The root's cells come `ranked`, best first."""
    depth, found, weight, floor = chain(cells, size, ids, len(ids), path), 0, 0.0, -np.inf
    for level in range(depth, -1, -1):
        _, _, base, slots = tables(cells, path[level])
        for slot in range(slots if level else len(ranked)):
            cell = cells[np.uint64(base + slot)] if level else ranked[slot]
            token, log = cell >> TOKEN_SHIFT, value(cell) + weight
            if not log >= floor:  # an empty slot holds NaN
                if level:
                    continue
                break
            listed_above = not 0 <= token < size
            for longer in range(level + 1, depth + 1):
                listed_above = listed_above or in_row(cells, path[longer], token, size) >= 0
            if listed_above:
                continue
            at = found
            while at and (log > logs[at - 1] or (log == logs[at - 1] and token < tokens[at - 1])):
                tokens[at], logs[at] = tokens[at - 1], logs[at - 1]
                at -= 1
            tokens[at], logs[at] = token, log
            found = min(found + 1, len(tokens) - 1)  # the last place is spare
            if found == len(tokens) - 1:
                floor = logs[found - 1]
                if at == found and not level:
                    break
        weight += value(cells[path[level]])
    return found


class Predictor:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._table, self._size = scorer, scorer.table, len(scorer.vocabulary)
        self._opening = [] if scorer.tokenizer.options.stream else [scorer.vocabulary.start]
        self._name = cache(scorer.vocabulary.__getitem__)

    def ids(self, context: Context) -> Array:
        """The ids that the next token follows. Unless the model is of a stream, a context begins a sequence."""
        vocabulary, tokenizer = self._scorer.vocabulary, self._scorer.tokenizer
        if isinstance(context, str):
            text = tokenizer.clean(context.replace("\0", " "))
            if self._opening:
                text = text.rpartition("\n")[2].lstrip()
            ids = self._scorer.ids(tokenizer.split(text, NO_MARKERS)[0]).tolist()
        else:
            ids = [self._id(token) for token in context[-MAX_ORDER:]]
        return np.array(self._opening * (vocabulary.start not in ids) + ids, np.int32)

    @cached_property
    def _by_token(self) -> dict[object, int]:
        return {token: index for index, token in enumerate([*self._scorer.vocabulary, START])}

    def _id(self, token: object) -> int:
        if isinstance(token, str):
            return self._by_token.get(token, self._scorer.unknown)
        if not (isinstance(token, int | np.integer) and 0 <= token < self._size):
            raise GradgramError(f"{token!r} is no token's id. Give tokens, or indices into model.vocabulary.")
        return int(token)

    def _path(self) -> Array:
        return np.empty(self._table.order, np.int64)

    @cached_property
    def _unigrams(self) -> Array:
        unigrams = np.zeros(self._size + _SPARE)
        _distribution(self._table.cells, np.empty(0, np.int32), self._path(), unigrams[:0], unigrams)
        if not np.isfinite(unigrams[: self._size]).all():
            raise DamagedModelError
        return unigrams

    @cached_property
    def _ranked(self) -> Array:
        """The root's row, best first, and in id order among equals."""
        _, _, base, slots = tables(self._table.cells, root(self._table.cells))
        row = self._table.cells[base : base + slots]
        row = row[(row >= 0) & (row >> TOKEN_SHIFT < self._size)]
        return row[np.argsort((row & 0x7FFFFFFF) << 25 | row >> TOKEN_SHIFT)]  # a log's bits rise as it falls

    def distribution(self, ids: Array) -> Array:
        out = np.empty(self._size + _SPARE)
        _distribution(self._table.cells, ids, self._path(), self._unigrams, out)
        return out[: self._size]

    def likeliest(self, ids: Array, top: int) -> list[Prediction]:
        if 0 < top <= _FEW:
            tokens, logs = np.empty(top + 1, np.int64), np.empty(top + 1)
            found = _likeliest(self._table.cells, self._size, ids, self._path(), self._ranked, tokens, logs)
            pairs = zip(tokens.tolist()[:found], logs.tolist(), strict=False)
            return [
                tuple.__new__(Prediction, (self._name(token), 10.0**log if log < 300 else np.inf))
                for token, log in pairs
            ]
        probabilities = self.distribution(ids)
        tokens, names = np.argsort(-probabilities, kind="stable")[: top or None], self._scorer.vocabulary.tokens
        return list(map(Prediction, map(names.__getitem__, tokens.tolist()), probabilities[tokens].tolist()))
