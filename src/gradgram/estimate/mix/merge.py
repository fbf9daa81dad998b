"""Merge models into one table, a shard at a time.

The table lists every n-gram that any model lists, with exactly the mixture's probability. A context's other tokens
share what is left as they do after the shorter context, and that is the approximation.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gradgram.estimate.smoother import SmoothedLevel, Smoother
from gradgram.runtime.arrays import Float64s, Ids, Mask
from gradgram.runtime.store import Store, Stored
from gradgram.runtime.workspace import Workspace
from gradgram.table import walk
from gradgram.table.cells import LN10
from gradgram.table.table import Table
from gradgram.text.vocabulary import Vocabulary
from gradgram.tree.levels import CountedLevel
from gradgram.tree.listing import group_listings, listing
from gradgram.tree.tree import Tree

_LEAST_LEFT = 1e-7  # for the tokens that a row does not list: the rounding error of a stored probability
_FULL = 1e-9  # a row is full if the tokens that it does not list have less than this after the shorter context


class Part:
    """One of the models, asked in the ids of the mixture. It gives 0 to a token that only other models know."""

    def __init__(self, table: Table, vocabulary: Vocabulary) -> None:
        own, self.table = table.vocabulary, table
        self.shared = np.append(vocabulary.ids(own.spans()), vocabulary.start)
        past_the_end = np.array([own.start, own.padding, own.out_of_vocabulary], np.int32)
        self.word = np.append(own.ids(vocabulary.spans(), own.out_of_vocabulary), past_the_end)
        self.context = np.where(self.word == own.out_of_vocabulary, table.tokenizer.unknown(own), self.word)

    def probabilities(self, ngrams: Ids) -> Float64s:
        ids = self.context[ngrams[:, -self.table.order :]]
        ids[:, -1] = self.word[ngrams[:, -1]]
        return np.asarray(np.exp(self.table.score_ngrams(ids)[0] * LN10))

    def listed(self, store: Store, slots: walk.Slots) -> Stored:
        """Some of the n-grams that it lists."""
        ids, logs = slots.ngrams(self.table)
        return store.keep(listing(self.shared[ids], logs))


@dataclass
class MergedLevel(SmoothedLevel):
    contexts: Ids  # their ids, in reading order


class Merge(Smoother):
    def __init__(self, parts: list[Part], weights: Float64s) -> None:
        self.parts, self.weights = parts, weights
        self.zeros = not weights.all() or any(part.table.zeros for part in parts)

    def blind(self, size: int) -> MergedLevel:
        return MergedLevel(**vars(super().blind(size)), contexts=np.empty((1, 0), np.int32))

    def __call__(self, level: CountedLevel, kept: Mask, below: MergedLevel) -> MergedLevel:
        contexts = below.contexts.take(level.parent, axis=0)
        if level.depth:
            contexts = np.column_stack([level.token.astype(np.int32), contexts])
        ngrams = np.column_stack([contexts.take(level.context, axis=0), level.word.astype(np.int32)])
        probability = np.zeros(len(ngrams))
        for part, weight in zip(self.parts, self.weights, strict=True):
            probability += weight * part.probabilities(ngrams)
        listed, room = level.sum(probability), 1 - level.sum(below.probability[level.suffix])
        left = np.where(room > _FULL, np.maximum(1 - listed, _LEAST_LEFT), 0)
        total = listed + left  # 1, but for rounding, or a model that did not sum to 1 itself
        total[total == 0] = 1
        backoff = np.where(room > _FULL, left / total / np.maximum(room, _FULL), 1)
        return MergedLevel(probability / total[level.context], backoff, kept, contexts)


def tree_of(parts: list[Part], size: int, work: Workspace) -> Tree:
    """The tree of all the n-grams that some models list."""
    listed = list[Stored]()
    for part in parts:
        slots = (found for order in range(1, part.table.order + 1) for found in walk.row_slots(part.table, order))
        listed += work.local_map(partial(part.listed, work.store), slots, "Listing")
    return Tree(group_listings(listed, max(part.table.order for part in parts), size, work), work)
