"""The network of one order: from an n-gram's inputs to two factors, for the count it keeps and the count it gives.

    factors = exp(3 tanh(output @ relu(hidden @ inputs) / 3))

An `output` of zeros gives factors of 1, which is Kneser-Ney. The tanh keeps any one n-gram from swamping its row.
"""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.kernels import Array

HIDDEN = 32
_REACH = 3.0  # the largest log of a factor
_LANES = 256  # columns in one matrix product: so few that BLAS starts no threads beside our own
_CACHED = 16 * _LANES
_ZEROS = np.zeros((HIDDEN, _LANES), np.float32)  # `maximum` is five times quicker with an array than with a scalar


def in_blocks(columns: Array) -> Array:
    """(rows, n) as (blocks, rows, lanes), padded with zeros."""
    rows, size = columns.shape
    if size % _LANES:
        columns = np.concatenate([columns, np.zeros((rows, -size % _LANES), columns.dtype)], axis=1)
    return columns.reshape(rows, columns.shape[1] // _LANES, _LANES).transpose(1, 0, 2)


def _summed_outer(left: Array, right: Array) -> Array:
    return np.asarray((left @ right.mT).sum(axis=0))


class Pass(NamedTuple):
    """What the way forward leaves for the way back."""

    inputs: Array  # in blocks
    active: Array  # in blocks
    logs: Array  # (2, n-grams), of the factors


class Network(NamedTuple):
    hidden: Array  # (HIDDEN, INPUTS)
    output: Array  # (2, HIDDEN)

    def forward(self, inputs: Array) -> Pass:
        blocks = in_blocks(inputs)
        active = self.hidden @ blocks
        np.maximum(active, _ZEROS, out=active)
        raw = (self.output @ active).transpose(1, 0, 2).reshape(2, -1)[:, : inputs.shape[1]]
        return Pass(blocks, active, _REACH * np.tanh(raw / _REACH))

    def backward(self, done: Pass, d_logs: Array) -> "Network":
        """The gradient of the weights, from that of the logs."""
        d_raw = in_blocks(d_logs * (1 - (done.logs / _REACH) ** 2))
        d_active = self.output.T @ d_raw
        d_active *= done.active > 0
        return Network(_summed_outer(d_active, done.inputs), _summed_outer(d_raw, done.active))

    def factors(self, inputs: Array) -> Array:
        """(2, n-grams), worked out in pieces that stay in the cache."""
        logs = np.empty((2, inputs.shape[1]), np.float32)
        for low in range(0, inputs.shape[1], _CACHED):
            logs[:, low : low + _CACHED] = self.forward(inputs[:, low : low + _CACHED]).logs
        return np.asarray(np.exp(logs, out=logs))
