"""Cut a long matrix product into small ones, for which BLAS starts no threads, so that it always rounds alike."""

import numpy as np

from gradgram.runtime.arrays import Array

_WIDTH = 128


def in_blocks(columns: Array) -> Array:
    """(rows, n) as (blocks, rows, width), padded with zeros."""
    padding = np.zeros((len(columns), -columns.shape[1] % _WIDTH), columns.dtype)
    return np.concatenate([columns, padding], axis=1).reshape(len(columns), -1, _WIDTH).transpose(1, 0, 2)
