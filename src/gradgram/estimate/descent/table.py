"""Turn learned logits into a back-off table. A row's unseen cells are equal, so they are a weight on a uniform root."""

import math
from typing import Any

import numpy as np

from gradgram.estimate.descent.cells import Dense, Tied
from gradgram.estimate.descent.experiment import Experiment
from gradgram.runtime.kernels import Array
from gradgram.runtime.store import Stored
from gradgram.table.listing import from_windows
from gradgram.table.table import Table

_PART = 1 << 18  # windows


def _windows(contexts: Array, word: Array, logs: Array) -> Array:
    numbers = (logs / math.log(10)).astype(np.float32).view(np.int32)
    return np.concatenate([contexts, word[:, None], numbers[:, None]], axis=1, dtype=np.int32)


def learned_table(layout: Tied | Dense, logs: Array, experiment: Experiment, about: dict[str, Any]) -> Table:
    """`logs` holds the natural log of each class's probability."""
    vocabulary, order, size = experiment.vocabulary, experiment.order, len(experiment.vocabulary)
    pairs, cell, unseen = layout.listed()
    root = np.full(size, logs[unseen[0]] if order == 1 and unseen is not None else -math.log(size))
    windows = [_windows(np.full((size, order - 1), vocabulary.nothing), np.arange(size), root)]
    windows.append(_windows(pairs.per_pair(pairs.contexts), pairs.word, logs[cell]))
    if unseen is not None and order > 1:
        windows.append(_windows(pairs.contexts, np.full(len(unseen), vocabulary.start), logs[unseen] + math.log(size)))
    parts: list[Stored] = [part[low : low + _PART] for part in windows for low in range(0, len(part), _PART)]
    ngrams, cells = from_windows(parts, order, size, experiment.work)
    return Table(experiment.training.tokenizer, vocabulary, ngrams, cells, about, closed=order < 3)
