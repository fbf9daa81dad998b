"""The whole model, pair by pair, in plain NumPy. Read this first; tests hold the fast path to it.

`x` holds each pair's context, as the number of a row of `W`, and `y` holds the token that came next.
"""

from bisect import bisect
from collections import Counter

import numpy as np

from gradgram.runtime.arrays import Float64s, Int64s


def softmax(logits: Float64s) -> Float64s:
    exps = np.exp(logits - logits.max(axis=1, keepdims=True))  # the shift changes nothing, and stops overflow
    probabilities: Float64s = exps / exps.sum(axis=1, keepdims=True)
    return probabilities


def loss_and_gradient(W: Float64s, x: Int64s, y: Int64s) -> tuple[float, Float64s]:
    n = len(x)
    p = softmax(W[x])  # (n, V): looking up row x is the same as a one-hot vector times W
    loss = -np.log(p[np.arange(n), y]).mean()  # the mean surprise at what really came next

    p[np.arange(n), y] -= 1  # each pair's gradient: its probabilities, less its one-hot target
    dW = np.zeros_like(W)
    np.add.at(dW, x, p / n)  # pairs with the same context share a row, so their gradients add
    return float(loss), dW


def descend(
    W: Float64s, x: Int64s, y: Int64s, steps: int, lr: float, weight_decay: float = 0, adam: bool = False
) -> list[float]:
    """Train `W` in place. Returns the loss after 0, 1, ... `steps` updates."""
    loss, dW = loss_and_gradient(W, x, y)
    losses, mean, square = [loss], np.zeros_like(W), np.zeros_like(W)
    for step in range(1, steps + 1):
        push = dW + weight_decay * W
        if adam:  # smooth the gradient, and divide by its usual size, so that rare rows move as fast as common ones
            mean = 0.9 * mean + 0.1 * push
            square = 0.999 * square + 0.001 * push**2
            push = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-6 / len(x))
        W -= lr * push
        loss, dW = loss_and_gradient(W, x, y)
        losses.append(loss)
    return losses


def sample(W: Float64s, token: int, length: int, seed: int) -> list[int]:
    """The tokens that follow `token`: each is drawn from the row of the one before."""
    cumulative, drawn = softmax(W).cumsum(axis=1).tolist(), []
    for point in np.random.default_rng(seed).random(length).tolist():
        token = bisect(cumulative[token], point)  # the first whose cumulative probability passes the point
        drawn.append(token)
    return drawn


def counted_surprises(training: list[str], text: list[str], order: int, V: int, k: float = 0.01) -> Float64s:
    """The count table's surprise at each word of `text` that has a whole context before it."""

    def ngrams(words: list[str]) -> list[tuple[str, ...]]:
        return [tuple(words[end - order : end]) for end in range(order, len(words) + 1)]

    counts, totals = Counter(ngrams(training)), Counter(ngram[:-1] for ngram in ngrams(training))
    return -np.log([(counts[ngram] + k) / (totals[ngram[:-1]] + k * V) for ngram in ngrams(text)])
