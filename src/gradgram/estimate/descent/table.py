"""Turn learned logits into a back-off table. A row's unseen cells are equal, so they are a weight on a uniform root."""

import math
from typing import Any

import numpy as np

from gradgram.estimate.descent.cells import Dense, Tied
from gradgram.estimate.descent.experiment import Experiment
from gradgram.runtime.arrays import Array
from gradgram.runtime.store import Stored
from gradgram.table.listed import from_listings
from gradgram.table.table import Table
from gradgram.tree.listing import listing

_PART = 1 << 17  # n-grams


def learned_table(layout: Tied | Dense, logs: Array, experiment: Experiment, about: dict[str, Any]) -> Table:
    """`logs` holds the natural log of each class's probability."""
    vocabulary, order, size = experiment.vocabulary, experiment.order, len(experiment.vocabulary)
    pairs, cell, unseen = layout.listed()
    logs, uniform, contexts = logs / math.log(10), -math.log10(size), pairs.contexts[:, ::-1]
    listings = [listing(np.arange(size)[:, None], logs[unseen[0]] if order == 1 and unseen is not None else uniform)]
    listings.append(listing(np.column_stack([pairs.per_pair(contexts), pairs.word]), logs[cell]))
    if unseen is not None and order > 1:
        listings.append(listing(contexts, math.nan, logs[unseen] - uniform))
    parts: list[Stored] = [part[low : low + _PART] for part in listings for low in range(0, len(part), _PART)]
    table = Table.empty(experiment.training.tokenizer, vocabulary, order, about=about, closed=order < 3)
    return from_listings(table, parts, experiment.work).finished(experiment.work)
