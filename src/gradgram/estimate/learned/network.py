"""The network of one order: from an n-gram's features to two factors, for the count it keeps and the count it gives.

    factors = exp(3 tanh(output @ relu(hidden @ features) / 3))

An `output` of zeros gives factors of 1, which is Kneser-Ney. The tanh keeps any one n-gram from swamping its row.
"""

from typing import NamedTuple

import numpy as np

from gradgram.estimate.learned.features import FEATURES, GIVEN, KEPT
from gradgram.runtime.arrays import Array, Float32s
from gradgram.runtime.kernels import summing_kernel

HIDDEN = 32
_REACH = 3.0  # the largest log of a factor
_LANES = 128  # n-grams that are worked on side by side


@summing_kernel
def _layers(hidden: Float32s, output: Float32s, features: Float32s, block: Float32s, raw: Float32s) -> None:
    """raw = output @ relu(hidden @ features). Unlike BLAS, it rounds an n-gram the same wherever it stands.

    `block` holds some n-grams' features and then their two sums. Its fixed layout lets the compiler use vectors.
    """
    for low in range(0, features.shape[1], _LANES):
        lanes = min(_LANES, features.shape[1] - low)
        for row in range(len(features)):  # with a constant, it is unrolled, which takes a second to compile
            for lane in range(lanes):
                block[np.uint64(row * _LANES + lane)] = features[row, np.uint64(low + lane)]
        for at in range(FEATURES * _LANES, (FEATURES + 2) * _LANES):
            block[at] = 0
        for unit in range(HIDDEN):
            to_kept, to_given = output[KEPT, unit], output[GIVEN, unit]
            for lane in range(_LANES):
                active = np.float32(0)
                for row in range(FEATURES):
                    active += hidden[unit, row] * block[row * _LANES + lane]
                active = max(active, np.float32(0))
                block[(FEATURES + KEPT) * _LANES + lane] += to_kept * active
                block[(FEATURES + GIVEN) * _LANES + lane] += to_given * active
        for row in range(2):
            for lane in range(lanes):
                raw[row, np.uint64(low + lane)] = block[np.uint64((FEATURES + row) * _LANES + lane)]


def in_blocks(columns: Array) -> Array:
    """(rows, n) as (blocks, rows, lanes), padded with zeros. BLAS starts no threads for such small products."""
    padding = np.zeros((len(columns), -columns.shape[1] % _LANES), columns.dtype)
    return np.concatenate([columns, padding], axis=1).reshape(len(columns), -1, _LANES).transpose(1, 0, 2)


class Network(NamedTuple):
    hidden: Float32s  # (HIDDEN, FEATURES)
    output: Float32s  # (2, HIDDEN)

    @classmethod
    def silent(cls) -> "Network":
        """One that changes nothing."""
        return cls(np.zeros((HIDDEN, FEATURES), np.float32), np.zeros((2, HIDDEN), np.float32))

    def forward(self, features: Float32s) -> Float32s:
        """The logs of the factors: (2, n-grams)."""
        raw = np.empty((2, features.shape[1]), self.hidden.dtype)
        _layers(self.hidden, self.output, features, np.zeros((FEATURES + 2) * _LANES, raw.dtype), raw)
        return np.asarray(_REACH * np.tanh(raw / _REACH))

    def backward(self, features: Float32s, logs: Float32s, d_logs: Float32s) -> "Network":
        """The gradient of the weights, from that of the logs."""
        blocks, d_raw = in_blocks(features), in_blocks(d_logs * (1 - (logs / _REACH) ** 2))
        active = self.hidden @ blocks
        is_active = active > 0
        active *= is_active
        d_active = self.output.T @ d_raw * is_active
        return Network((d_active @ blocks.swapaxes(1, 2)).sum(axis=0), (d_raw @ active.swapaxes(1, 2)).sum(axis=0))
