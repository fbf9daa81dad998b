"""Adam (Kingma and Ba, 2015), as one formula that serves a kernel's numbers and NumPy's arrays."""

from typing import Any

import numpy as np

from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import inline


@inline
def adam(gradient: Any, mean: Any, square: Any, step: int, epsilon: float) -> tuple[Any, Any, Any]:
    """The direction of update number `step`, and the new running means of the gradient and of its square."""
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient * gradient
    first, second = 1 / (1 - 0.9 ** float(step)), 1 / (1 - 0.999 ** float(step))  # both means start at 0
    return first * mean / (np.sqrt(second * square) + epsilon), mean, square


class Adam:
    def __init__(self, epsilon: float = 1e-8) -> None:
        self._epsilon, self._mean, self._square, self._step = epsilon, 0.0, 0.0, 0

    def direction(self, gradient: Array) -> Array:
        """Subtract this, times the learning rate, from the parameters."""
        self._step += 1
        direction, self._mean, self._square = adam(gradient, self._mean, self._square, self._step, self._epsilon)
        return np.asarray(direction)
