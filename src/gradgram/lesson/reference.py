"""The whole model, pair by pair, in plain NumPy. Read this first; tests hold the fast path to it.

`x` holds each pair's context, as the number of a row of `W`, and `y` holds the token that came next.
"""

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
