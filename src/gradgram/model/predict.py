"""The likeliest next tokens, by name."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Ids
from gradgram.table.table import Table

_FEW = 64  # up to this many of the likeliest tokens are found without a whole distribution


class Prediction(NamedTuple):
    token: str
    probability: float


class Predictor:
    def __init__(self, table: Table) -> None:
        self._table, self._name = table, cache(table.vocabulary.__getitem__)

    def likeliest(self, context: Ids, top: int) -> list[Prediction]:
        if 0 < top <= _FEW:
            tokens, logs = self._table.layout.top(context, top)
            return [  # a named tuple's own constructor would take a quarter of the call
                tuple.__new__(Prediction, (self._name(token), 10.0**log if log < 300 else np.inf))
                for token, log in zip(tokens.tolist(), logs.tolist(), strict=True)
            ]
        probabilities = self._table.layout.row(context)
        tokens, names = np.argsort(-probabilities, kind="stable")[: top or None], self._table.vocabulary.tokens
        return list(map(Prediction, map(names.__getitem__, tokens.tolist()), probabilities[tokens].tolist()))
