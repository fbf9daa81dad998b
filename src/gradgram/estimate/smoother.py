"""What a smoother is, and how one is run over the tree, from the shortest contexts to the longest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.errors import GradgramError
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Array, Float64s, Int64s, Mask
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table
from gradgram.text.corpus import Corpus
from gradgram.text.vocabulary import STOP, UNKNOWN, Vocabulary
from gradgram.tree.levels import CountedLevel, ShardCounts
from gradgram.tree.shards import HeavyContext
from gradgram.tree.tree import Tree


@dataclass
class SmoothedLevel:
    """What a smoother makes of a `CountedLevel`. A subclass can carry more on to the next level."""

    probability: Float64s  # of each n-gram
    backoff: Float64s  # of each context: the weight of its parent's distribution, for the tokens that are not listed
    listed: Mask  # whether each n-gram is kept

    def ngrams(self, level: CountedLevel) -> tuple[Int64s, Int64s, Float64s, Mask]:
        """The context, word, probability and `listed` of each n-gram. A subclass may add some that were not seen."""
        return level.context, level.word, self.probability, self.listed


class CountPruning(NamedTuple):
    """Drops the n-grams that were seen at most so often."""

    thresholds: list[int]  # for each order
    tokens: Mask  # those that stay in the vocabulary

    @classmethod
    def of(cls, corpus: Corpus, thresholds: list[int]) -> Self:
        kept = (corpus.counts > thresholds[0]) | (thresholds[0] == 0)  # a stream's first tokens count too
        kept |= corpus.tokenizer.fixed_vocabulary  # a given word or a tokenizer's id is listed, seen or not
        markers = corpus.vocabulary.ids([STOP, UNKNOWN])
        kept[markers[markers >= 0]] = True
        if not kept.any():
            raise GradgramError(f"No token is seen more than {thresholds[0]} times, so none is left. Lower `prune`.")
        return cls(thresholds, kept)

    def listed(self, level: CountedLevel) -> Mask:
        return level.count > self.thresholds[level.depth] if level.depth else self.tokens


class Smoother(ABC):
    """Turns counts into probabilities, a level at a time. It is sent to the workers, so it keeps no counts."""

    about: dict[str, Any]  # its "method" and its settings, for the model's file
    zeros = False  # whether it can give a probability of exactly 0

    def __init__(self, counts: Counts, options: Counting) -> None:
        self.about = {"method": options.smoothing}

    @abstractmethod
    def __call__(self, level: CountedLevel, listed: Mask, shorter: Any) -> SmoothedLevel:
        """`listed` marks the n-grams that pruning leaves. `shorter` is its own result for the level before."""

    def blind(self, size: int) -> SmoothedLevel:
        """What comes before the root: a blind guess among `size` tokens."""
        return SmoothedLevel(np.array([1 / size]), np.ones(1), np.ones(1, bool))

    def smooth(self, counts: Counts, thresholds: list[int]) -> Draft:
        corpus = counts.corpus
        about = self.about | {"prune": thresholds, "training_tokens": len(corpus)}
        closed = corpus.tokenizer.framing.context_only(counts.order) < 2  # a stream opens with a bare context
        table = Table.empty(corpus.tokenizer, corpus.vocabulary, counts.order, about=about, closed=closed)
        return build(counts, self, table, CountPruning.of(corpus, thresholds))

    @classmethod
    def estimate(cls, corpus: Corpus, options: Counting, tune: Corpus | None, work: Workspace) -> Draft:
        """From a text to its table. A smoother that is fitted first overrides this, and only it is given `tune`."""
        counts = Counts(corpus, options.order, work)
        return last_use(counts, cls(counts, options).smooth(counts, options.thresholds))


def interpolate(
    level: CountedLevel, listed: Mask, kept: Array, total: Float64s, shorter: SmoothedLevel
) -> SmoothedLevel:
    """p(w | h) = kept(hw) / total(h) + gamma(h) p(w | h less its oldest token), where gamma is the share not kept."""
    kept = kept if listed.all() else kept * listed  # a pruned n-gram gives up its whole count
    gamma = (total - level.sum(kept)) / total
    probability = kept / total[level.context] + gamma[level.context] * shorter.probability[level.suffix]
    return SmoothedLevel(probability, gamma, listed)


def _packable(level: CountedLevel, smoothed: SmoothedLevel, renumbered: Int64s | None) -> PackableLevel:
    context, word, probability, listed = smoothed.ngrams(level)
    with np.errstate(divide="ignore"):  # NumPy's log10 takes twice as long as its log
        log, backoff = ((np.log(array) / LN10).astype(np.float32) for array in (probability, smoothed.backoff))
    token, word = (ids if renumbered is None else renumbered[ids] for ids in (level.token, word))
    np.minimum(log, 0, out=log)
    return PackableLevel(token, level.parent, backoff, context, word, log, listed)


def _shard_levels(
    smoother: Smoother, pruning: CountPruning, renumbered: Int64s | None, job: tuple[ShardCounts, Int64s, SmoothedLevel]
) -> list[PackableLevel]:
    shard, heavy_words, smoothed = job
    return [
        _packable(level, smoothed := smoother(level, pruning.listed(level), smoothed), renumbered)
        for level in shard.levels_under(heavy_words)
    ]


def build(tree: Tree, smoother: Smoother, empty: Table, pruning: CountPruning | None = None) -> Draft:
    """Fill an empty table from a tree. The shards are smoothed and packed as the draft's pieces are taken."""
    vocabulary, renumbered = empty.vocabulary, None
    pruning = pruning or CountPruning([0] * tree.order, np.ones(len(vocabulary), bool))
    if not (kept := pruning.tokens).all():  # a pruned unigram leaves the vocabulary, and its n-grams have gone too
        vocabulary = Vocabulary.intern(vocabulary.spans(np.flatnonzero(kept)))[0]
        renumbered = np.append(kept.cumsum() - kept, len(vocabulary))
    smoothed: dict[HeavyContext | None, SmoothedLevel] = {None: smoother.blind(len(vocabulary))}
    for heavy in tree.root.subtree():
        smoothed[heavy] = smoother(tree.rows[heavy], pruning.listed(tree.rows[heavy]), smoothed[heavy.parent])

    def heavy_level(heavy: HeavyContext) -> PackableLevel:
        level = _packable(tree.rows[heavy], smoothed[heavy], renumbered)
        return level if heavy.parent else level._replace(backoff=np.zeros(1, np.float32))

    def job(heavy: HeavyContext, number: int) -> tuple[ShardCounts, Int64s, SmoothedLevel]:
        return tree.shard(heavy, number), tree.rows[heavy].word, smoothed[heavy]

    table = replace(empty, vocabulary=vocabulary, zeros=smoother.zeros)
    levels = partial(_shard_levels, smoother, pruning, renumbered)
    return Draft(
        table, pack(tree.root, heavy_level, job, levels, len(vocabulary), table.ngrams, tree.work), tree.ngrams
    )


def last_use(tree: Tree, draft: Draft) -> Draft:
    """The same draft, which frees the tree's shards once it is packed. An ARPA file, written next, needs the room."""

    def pieces() -> Iterator[Int64s]:
        yield from draft.pieces
        tree.release()

    return draft._replace(pieces=pieces())
