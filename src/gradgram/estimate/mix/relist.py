"""Move a finished model to a given vocabulary, a shard at a time.

After every context, the words that go hand their probability to `<unk>`. Contexts that hold one go with them. A new
word is a unigram, as likely as the model's rarest.
"""

from dataclasses import dataclass, replace

import numpy as np

from gradgram.estimate.mix.merge import MergedLevel, Part, Relisting, tree_of
from gradgram.estimate.smoother import CountPruning, build, last_use
from gradgram.runtime.arrays import Float64s, Ids, Mask
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.table import Table
from gradgram.text.vocabulary import UNKNOWN, Vocabulary
from gradgram.tree.levels import CountedLevel

_MOST_FOR_NEW = 0.05  # of the unigrams' probability, so that a long word list cannot swamp a small model
_IMPOSSIBLE = 1e-90  # ARPA files write 0 as 1e-99


class _Narrowed(Part):
    """The model in a vocabulary of both its own words and the wanted ones, of which some `stay`."""

    def __init__(self, table: Table, both: Vocabulary, stay: Mask) -> None:
        super().__init__(table, both)
        self.stay, self.unknown = np.append(stay, True), both.index(UNKNOWN)  # so does <s>

    def in_mixture(self, ngrams: Ids) -> Ids:
        """An n-gram whose last word goes is listed with `<unk>` too. Itself, it is only there to be added up."""
        ngrams = super().in_mixture(ngrams)
        ngrams = ngrams[self.stay[ngrams[:, :-1]].all(axis=1)]
        unknown = ngrams[~self.stay[ngrams[:, -1]]]
        unknown[:, -1] = self.unknown
        return np.concatenate([ngrams, unknown])


@dataclass
class _PooledLevel(MergedLevel):
    given: Float64s  # each n-gram's probability in the model
    unknown: Float64s  # after each context, that of `<unk>` and of all the words that go


class _Pool(Relisting):
    def __init__(self, part: _Narrowed) -> None:
        self.part, self.zeros = part, part.table.zeros

    def __call__(self, level: CountedLevel, listed: Mask, shorter: _PooledLevel) -> _PooledLevel:
        part, (contexts, ngrams) = self.part, self.spelled(level, shorter)
        given, listed, is_unknown = part.probabilities(ngrams), part.stay[level.word], level.word == part.unknown
        pooled = is_unknown | ~listed
        unknown = level.sum(given * pooled)
        if level.depth:
            unlisted = shorter.unknown[level.parent] - level.sum(shorter.given[level.suffix] * pooled)
            unknown = unknown + np.exp(part.table.backoffs(part.context[contexts]) * LN10) * np.maximum(unlisted, 0)
        probability = np.where(is_unknown, unknown[level.context], given)
        if not level.depth:
            new = listed & (probability < _IMPOSSIBLE)
            rarest = given[given > _IMPOSSIBLE].min(initial=1)
            probability[new] += min(rarest, _MOST_FOR_NEW / max(int(new.sum()), 1))
        return _PooledLevel(*self.normalised(level, probability, listed, shorter), listed, contexts, given, unknown)


def with_vocab(table: Table, vocab: list[str] | None, work: Workspace) -> Table:
    """A table that lists every word of `vocab`, seen or not, and takes all others for `<unk>`."""
    if vocab is None:
        return table
    tokenizer = table.tokenizer.unlimited(closed_vocab=False).changed(vocab=vocab)
    wanted = [*tokenizer.given_tokens(), *tokenizer.markers]
    both, tokenizer = tokenizer.vocabulary([*table.vocabulary, *wanted]), tokenizer.unlimited()
    if len(both) == len(wanted) == len(table.vocabulary):
        return replace(table, tokenizer=tokenizer)
    stay = np.zeros(len(both), bool)
    stay[both.ids(wanted)] = True
    tree = tree_of([part := _Narrowed(table, both, stay)], len(both), work)
    empty = Table.empty(tokenizer, both, table.order, about=table.about, closed=table.closed)
    return last_use(tree, build(tree, _Pool(part), empty, CountPruning([0] * table.order, stay))).finished(work)
