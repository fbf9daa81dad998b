"""Find the prefixes and suffixes of its n-grams that a table leaves to back-off. ARPA files and tries list them."""

from collections.abc import Iterator

import numpy as np

from gradgram.runtime.arrays import Float32s, Ids
from gradgram.runtime.sorting import stable_order
from gradgram.table import walk
from gradgram.table.table import Table


def _distinct(ids: Ids) -> Ids:
    for column in reversed(range(ids.shape[1])):
        ids = ids.take(stable_order(ids[:, column]), axis=0)
    return ids[np.diff(ids, axis=0, prepend=-1).any(axis=1)]


def unlisted(table: Table) -> list[tuple[Ids, Float32s]]:
    """For each order, those n-grams, sorted in reading order, and the log10 probabilities that back-off gives them."""
    found = [(np.empty((0, order + 1), np.int32), np.empty(0, np.float32)) for order in range(table.order)]
    if table.closed:
        return found

    def wanted(order: int) -> Iterator[Ids]:
        yield from (ids for ids, _ in walk.contexts(table, order))
        yield from (ids[:, 1:] for ids, _ in walk.ngrams(table, order + 1))
        yield from (found[order][0][:, 1:], found[order][0][:, :-1])

    for order in range(table.order - 1, 1, -1):
        missing = _distinct(np.concatenate([ids[table.score_ngrams(ids)[1] < order] for ids in wanted(order)]))
        found[order - 1] = missing, table.score_ngrams(missing)[0].astype(np.float32)
    return found
