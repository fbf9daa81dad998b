"""The next token's log-probabilities for a batch of contexts, as a neural model gives them."""

from typing import Any

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array, Float32s
from gradgram.table.table import Table


def _as_ids(given: Any, size: int) -> Array:
    try:
        ids = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        cause = str(error).partition(".")[0]
        raise GradgramError(
            f"`ids` cannot be read as an array ({cause}). Give rows of one length, on the CPU."
        ) from None
    if ids.ndim not in (1, 2) or (ids.size and ids.dtype.kind not in "iu"):
        raise GradgramError(f"`ids` cannot be {ids.dtype} of shape {ids.shape}. Give whole numbers, as (batch, time).")
    if ids.size and not 0 <= ids.min() <= ids.max() < size:
        place = np.argwhere((ids < 0) | (ids >= size))[0].tolist()
        raise GradgramError(f"`ids` has {ids[tuple(place)]} at {place}. Give ids from 0 to {size - 1:,}.")
    return ids


def logprobs(table: Table, given: Any) -> Float32s:
    vocabulary = table.vocabulary
    table.tokenizer.check_ids(vocabulary)
    ids = _as_ids(given, len(vocabulary))
    recent = np.atleast_2d(ids)[:, max(ids.shape[-1] - (table.order - 1), 0) :]
    opening = vocabulary.start if table.tokenizer.framing.opening else vocabulary.padding
    contexts = np.full((len(recent), recent.shape[1] + 1), opening, np.int32)
    contexts[:, 1:] = recent
    return table.layout.log_rows(contexts).reshape(*ids.shape[:-1], len(vocabulary))
