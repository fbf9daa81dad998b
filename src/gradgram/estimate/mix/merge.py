"""Merge models into one table, a shard at a time.

The table lists every n-gram that any model lists, with exactly the mixture's probability. A context's other tokens
share what is left as they do after the shorter context, and that is the approximation.

Some models, such as add-k, have only uniform rows below their longest. They would flatten the shorter rows that all
the models now share, so there they count only as much as they back off: an unsmoothed model, for nothing.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gradgram.estimate.smoother import SmoothedLevel, Smoother
from gradgram.formats.arpa import ZERO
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
FULL = 1e-9  # a row is full if the tokens that it does not list have less than this after the shorter context
_EVEN = 0.01  # a row is uniform if its log10 probabilities are this close, as they are even when quantised


def _uniform_depths(table: Table) -> int:
    """For how many lengths of context, from 0 up, a model has only uniform rows. Those after `<s>` do not count."""
    start, even = table.vocabulary.start, max(logs.max() for _, logs in walk.ngrams(table, 1) if len(logs))
    for depth in range(table.order - 1):
        for ids, logs in walk.ngrams(table, depth + 1):
            if ((np.abs(logs - even) > _EVEN) & (logs > ZERO) & (ids[:, 0] != start)).any():
                return depth
    return table.order - 1


def _mean_backoff(table: Table, depth: int) -> float:
    """Of the contexts of one length. A common context lists more n-grams, so each n-gram has a say."""
    total = sum(
        np.exp(np.minimum(table.backoffs(ids[:, :-1]), 0) * LN10).sum() for ids, _ in walk.ngrams(table, depth + 1)
    )
    return float(total) / table.ngrams[depth] if table.ngrams[depth] else 1.0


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

    def in_mixture(self, ngrams: Ids) -> Ids:
        return np.asarray(self.shared[ngrams])

    def listed(self, store: Store, slots: walk.Slots) -> Stored:
        """Some of the n-grams that it lists."""
        return store.keep(listing(self.in_mixture(slots.ngrams(self.table)[0]), 0))


@dataclass
class MergedLevel(SmoothedLevel):
    contexts: Ids  # their ids, in reading order


class Relisting(Smoother):
    """Gives the n-grams of a tree probabilities that come from other models, and not from counts."""

    def blind(self, size: int) -> MergedLevel:
        return MergedLevel(**vars(super().blind(size)), contexts=np.empty((1, 0), np.int32))

    @staticmethod
    def spelled(level: CountedLevel, shorter: MergedLevel) -> tuple[Ids, Ids]:
        """A level's contexts and its n-grams, as ids in reading order."""
        contexts = shorter.contexts.take(level.parent, axis=0)
        if level.depth:
            contexts = np.column_stack([level.token.astype(np.int32), contexts])
        return contexts, np.column_stack([contexts.take(level.context, axis=0), level.word.astype(np.int32)])

    @staticmethod
    def normalised(
        level: CountedLevel, probability: Float64s, listed: Mask, shorter: MergedLevel
    ) -> tuple[Float64s, Float64s]:
        """The probabilities and back-off weights with which each row sums to 1."""
        probability = probability * listed
        mass, room = level.sum(probability), 1 - level.sum(shorter.probability[level.suffix] * listed)
        left = np.where(room > FULL, np.maximum(1 - mass, _LEAST_LEFT), 0)
        total = mass + left  # 1, but for rounding, or a model that did not sum to 1 itself
        total[total == 0] = 1
        return probability / total[level.context], np.where(room > FULL, left / total / np.maximum(room, FULL), 1)


class Merge(Relisting):
    def __init__(self, parts: list[Part], weights: Float64s, start: int) -> None:
        self.parts, self.weights, self.start = parts, weights, start
        self.zeros = not weights.all() or any(part.table.zeros for part in parts)
        self.weights_at = np.tile(weights, (max(part.table.order for part in parts), 1))  # each length of context
        for column, part in enumerate(parts):
            if depths := _uniform_depths(part.table):
                self.weights_at[:depths, column] *= _mean_backoff(part.table, depths)
        for row in self.weights_at:
            row[:] = row / row.sum() if row.any() else weights

    def __call__(self, level: CountedLevel, listed: Mask, shorter: MergedLevel) -> MergedLevel:
        contexts, ngrams = self.spelled(level, shorter)
        probability, whole = np.zeros(len(ngrams)), ngrams[:, 0] == self.start  # nothing backs off to those
        for part, weight, reduced in zip(self.parts, self.weights, self.weights_at[level.depth], strict=True):
            probability += np.where(whole, weight, reduced) * part.probabilities(ngrams)
        return MergedLevel(*self.normalised(level, probability, listed, shorter), listed, contexts)


def tree_of(parts: list[Part], size: int, work: Workspace) -> Tree:
    """The tree of all the n-grams that some models list."""
    listed = list[Stored]()
    for part in parts:
        slots = (found for order in range(1, part.table.order + 1) for found in walk.row_slots(part.table, order))
        listed += work.local_map(partial(part.listed, work.store), slots, "Listing")
    return Tree(group_listings(listed, max(part.table.order for part in parts), size, work), work)
