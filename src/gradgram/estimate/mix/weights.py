"""The weight of each model in a mix: given, or fitted on a text."""

from collections.abc import Iterable

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.declare import require
from gradgram.runtime.arrays import Float64s

_LEAST_WEIGHT = 1e-6  # of a fitted model, so that its own tokens stay possible


def fitted_weights(probabilities: Float64s) -> Float64s:
    """The weights that make a text likeliest, by expectation-maximisation. A row holds one model's probabilities."""
    probabilities = probabilities[:, probabilities.any(axis=0)]
    if not probabilities.size:
        raise GradgramError("No model can predict any token of the `tune` text. Give other text, or `weights`.")
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(1000):
        growth = probabilities @ (1 / (weights @ probabilities)) / probabilities.shape[1]
        weights = np.maximum(weights * growth, _LEAST_WEIGHT)
        if growth.max() < 1 + 1e-5:  # then no weights lower the loss by more than that
            break
    return np.asarray(weights / weights.sum())


def given_weights(weights: str | Iterable[float] | None, count: int) -> Float64s:
    if weights is None:
        return np.full(count, 1 / count)
    items = weights.replace(",", " ").split() if isinstance(weights, str) else list(weights)
    try:
        values = np.array(items, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    sound = values.shape == (count,) and bool(np.all((values >= 0) & (values < 1e100)) and values.any())
    example = "2" + ",1" * (count - 1)
    require(sound, "weights", weights, f"{count} numbers from 0 up, one for each model, such as {example}")
    return np.asarray(values / values.sum())
