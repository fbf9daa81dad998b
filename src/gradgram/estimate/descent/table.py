"""Turn learned logits into a back-off table. A row's unseen cells are equal, so they are a weight on a uniform root."""

import math
from dataclasses import asdict

import numpy as np

from gradgram.errors import GradgramError
from gradgram.estimate.descent.advice import divergence
from gradgram.estimate.descent.descend import Trajectory
from gradgram.estimate.descent.experiment import Experiment
from gradgram.estimate.descent.steps import log_softmax
from gradgram.runtime.store import Stored
from gradgram.table.listed import from_listings
from gradgram.table.table import Table
from gradgram.tree.listing import listing

_PART = 1 << 17  # n-grams


def learned_table(experiment: Experiment, path: Trajectory) -> Table:
    if not np.abs(path.end).max() < 1e6:
        raise GradgramError(divergence(path))
    settings = asdict(path.options) | {"lr": path.lr, "steps": path.steps}
    del settings["order"], settings["plain"]
    about = {"method": "gradient descent", "training_tokens": len(experiment.training)} | settings
    vocabulary, order, size = experiment.vocabulary, experiment.order, len(experiment.vocabulary)
    pairs, cell, unseen = path.layout.listed()
    logs = log_softmax(path.layout.cells, path.end) / math.log(10)
    uniform, contexts = -math.log10(size), pairs.contexts[:, ::-1]
    listings = [listing(np.arange(size)[:, None], logs[unseen[0]] if order == 1 and unseen is not None else uniform)]
    listings.append(listing(np.column_stack([pairs.per_pair(contexts), pairs.word]), logs[cell]))
    if unseen is not None and order > 1:
        listings.append(listing(contexts, math.nan, logs[unseen] - uniform))
    parts: list[Stored] = [part[low : low + _PART] for part in listings for low in range(0, len(part), _PART)]
    table = Table.empty(experiment.training.tokenizer, vocabulary, order, about=about, closed=order < 3)
    return from_listings(table, parts, experiment.work).finished(experiment.work)
