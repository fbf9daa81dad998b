"""Fit the networks by gradient descent on the loss of held-out examples.

Order by order, from the root down, an example's probability becomes

    p = (what its n-gram keeps + what its row gives * its class ratio * p) / (what its row keeps and gives)

The ratios are taken to sum to 1 whatever the networks do to the shorter rows, which is nearly so.
"""

from collections.abc import Callable

import numpy as np

from gradgram.estimate.learned.features import BIAS, FEATURES, GIVEN, KEPT
from gradgram.estimate.learned.held_out import FIT
from gradgram.estimate.learned.minibatches import Minibatch, MinibatchLevel
from gradgram.estimate.learned.network import HIDDEN, Network, in_blocks
from gradgram.estimate.optimizers import Adam
from gradgram.runtime.arrays import Float32s, Float64s
from gradgram.runtime.progress import track

_RATE, _DECAY = 0.03, 0.02
_RIDGE = 0.1  # keeps whitening from blowing up what barely varies

Backward = Callable[[Float64s], tuple[Network, Float64s]]


def _interpolated(level: MinibatchLevel, split: Float32s, shorter: Float64s) -> tuple[Float64s, Float32s, Float32s]:
    """For each example: its probability, what its row gives, and the row's total."""
    kept, given = np.add.reduceat(split, level.starts, axis=1)[:, level.row]
    own = np.where(level.ngram >= 0, split[KEPT, level.ngram], 0)
    return (own + given * shorter) / (kept + given), given, kept + given


def _blend(network: Network, level: MinibatchLevel, shorter: Float64s) -> tuple[Float64s, Backward]:
    """The probabilities at one order, from those at the order before; and the way back, for their gradient."""
    logs = network.forward(level.features)
    split, shorter, listed = level.split * np.exp(logs), shorter * level.ratio, level.ngram >= 0
    probability, given, total = _interpolated(level, split, shorter)

    def backward(d_probability: Float64s) -> tuple[Network, Float64s]:
        d_top = d_probability / total
        d_rows = [np.bincount(level.row, d_top * slope) for slope in (-probability, shorter - probability)]
        d_split = np.repeat(np.array(d_rows, split.dtype), np.diff(level.starts, append=split.shape[1]), axis=1)
        d_split[KEPT] += np.bincount(level.ngram[listed], d_top[listed], split.shape[1])
        return network.backward(level.features, logs, d_split * split), d_top * given * level.ratio

    return probability, backward


def predict(networks: list[Network], minibatch: Minibatch, size: int) -> tuple[Float64s, list[Backward]]:
    """Each example's probability, among `size` tokens."""
    probability, tape = np.full(len(minibatch.roles), 1 / size), []
    for network, level in zip(networks, minibatch.levels, strict=False):
        if len(level.example):  # if it has none, then nor has any longer context
            probability[level.example], backward = _blend(network, level, probability[level.example])
            tape.append(backward)
    return probability, tape


def gradient(networks: list[Network], minibatch: Minibatch, size: int) -> list[Network]:
    """Of the summed loss of the examples that are there to be fitted on."""
    probability, tape = predict(networks, minibatch, size)
    d_probability = (minibatch.roles == FIT) / -probability
    found = [Network(*map(np.zeros_like, network)) for network in networks]
    for depth in reversed(range(len(tape))):
        reached = minibatch.levels[depth].example
        found[depth], d_probability[reached] = tape[depth](d_probability[reached])
    return found


def _whitening(minibatches: list[Minibatch], depth: int) -> Float32s:
    """The matrix that centres the features of one order and makes them unrelated. Descent is far quicker after it."""
    sample = minibatches[:: len(minibatches) // 8 + 1]
    levels = [minibatch.levels[depth] for minibatch in sample if depth < len(minibatch.levels)]
    if not any(len(level.example) for level in levels):
        return np.zeros((FEATURES, FEATURES), np.float32)  # too few examples reach this order: it stays Kneser-Ney
    features = np.concatenate([level.features for level in levels], axis=1)
    # A sampled n-gram stands for many.
    share = np.concatenate([level.split[GIVEN] for level in levels], dtype=np.float64)
    share /= share.sum()
    mean = (features * share).sum(axis=1)
    centred = in_blocks((features - mean[:, None]) * np.sqrt(share))
    variances, axes = np.linalg.eigh((centred @ centred.swapaxes(1, 2)).sum(axis=0))
    varies = np.ptp(features, axis=1) > 0  # nothing can be learned about a feature that does not
    matrix = axes / np.sqrt(variances + _RIDGE) @ axes.T * varies
    matrix[:, BIAS] = -matrix @ mean
    matrix[BIAS, BIAS] = 1
    return np.asarray(matrix, np.float32)


def fit(minibatches: list[Minibatch], order: int, size: int, epochs: int) -> list[Network]:
    """One network for each order. They start as Kneser-Ney, and the rate falls evenly to zero."""
    rng, steps = np.random.default_rng(0), epochs * len(minibatches)
    whitening = np.stack([_whitening(minibatches, depth) for depth in range(order)])
    weights = np.zeros((order, HIDDEN, FEATURES + 2), np.float32)
    hidden, output = weights[..., :FEATURES], weights[..., FEATURES:].swapaxes(1, 2)
    hidden[:] = rng.normal(size=hidden.shape) / FEATURES**0.5
    adam = Adam()
    turns = np.concatenate([rng.permutation(len(minibatches)) for _ in range(epochs)])

    def networks() -> list[Network]:
        return list(map(Network, hidden @ whitening, output.copy()))

    for step in track(range(steps), "Fitting the smoothing", steps):
        d_hidden, d_output = map(np.stack, zip(*gradient(networks(), minibatches[turns[step]], size), strict=True))
        d_weights = np.concatenate([d_hidden @ whitening.swapaxes(1, 2), d_output.swapaxes(1, 2)], axis=2)
        rate = _RATE * (1 - step / steps)
        weights -= rate * (adam.direction(d_weights) + _DECAY * weights)
    return networks()


def losses(networks: list[Network], minibatches: list[Minibatch], size: int) -> Float64s:
    """Of each example, in nats."""
    return np.concatenate([-np.log(predict(networks, minibatch, size)[0]) for minibatch in minibatches])


def unfitted_losses(minibatches: list[Minibatch], size: int, shared: bool) -> Float64s:
    """The same for Kneser-Ney: alone, or backing off through the classes."""
    found = [np.full(len(minibatch.roles), 1 / size) for minibatch in minibatches]
    for probability, minibatch in zip(found, minibatches, strict=True):
        for level in minibatch.levels:
            if len(level.example):
                shorter = probability[level.example] * (level.ratio if shared else 1)
                probability[level.example] = _interpolated(level, level.split, shorter)[0]
    return np.asarray(-np.log(np.concatenate(found)))
