"""Run a smoother over counts, from the shortest contexts to the longest, and pack what it gives into a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gradgram.counts.counts import Counts, levels_under
from gradgram.counts.levels import CountedLevel
from gradgram.counts.shards import HeavyContext, Shard
from gradgram.formats.files import finish
from gradgram.model.model import Model
from gradgram.runtime.arrays import Array
from gradgram.runtime.files import PathLike
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table
from gradgram.text.vocabulary import STOP, UNKNOWN, Vocabulary


@dataclass
class SmoothedLevel:
    """What a smoother makes of one level. A subclass can carry more on to the next level."""

    probability: Array  # of each n-gram
    backoff: Array  # of each context: the weight of its parent's distribution, for the tokens that are not listed
    listed: Array  # whether each n-gram is kept


Smoothed = TypeVar("Smoothed", bound=SmoothedLevel)
Smoother = Callable[[CountedLevel, Smoothed], Smoothed]  # given a level, and its own result for the level before


def kept_tokens(counts: Counts, threshold: int) -> Array:
    """Which tokens pruning leaves in the vocabulary. It never takes a marker."""
    kept: Array = (counts.corpus.counts > threshold) | (threshold == 0)  # a stream's first tokens count too
    markers = counts.corpus.vocabulary.ids([STOP, UNKNOWN])
    kept[markers[markers >= 0]] = True
    return kept


def uniform(size: int) -> SmoothedLevel:
    """What comes before the root: a blind guess."""
    return SmoothedLevel(np.array([1 / size]), np.ones(1), np.ones(1, bool))


def _layer(level: CountedLevel, rows: SmoothedLevel, renumbered: Array | None) -> PackableLevel:
    with np.errstate(divide="ignore"):
        log, backoff = (np.log10(array).astype(np.float32) for array in (rows.probability, rows.backoff))
    token, word = (ids if renumbered is None else renumbered[ids] for ids in (level.token, level.word))
    return PackableLevel(token, level.parent, backoff, level.context, word, np.minimum(log, 0, out=log), rows.listed)


def _shard_layers(
    smooth: Smoother[Smoothed], renumbered: Array | None, job: tuple[Shard, Array, Smoothed]
) -> list[PackableLevel]:
    shard, heavy_words, rows = job
    return [_layer(level, rows := smooth(level, rows), renumbered) for level in levels_under(shard, heavy_words)]


def build(
    counts: Counts,
    smooth: Smoother[Smoothed],
    blind: Smoothed,
    about: dict[str, Any],
    output: PathLike | None = None,
    zeros: bool = False,
    closed: bool = True,
) -> Model:
    """`blind` is what `smooth` is given with the root. With an `output`, the counts cannot be used again."""
    corpus, work = counts.corpus, counts.work
    smoothed: dict[HeavyContext, Smoothed] = {}
    for heavy in counts.root.subtree():
        smoothed[heavy] = smooth(counts.rows[heavy], smoothed[heavy.parent] if heavy.parent else blind)
    vocabulary, renumbered, kept = corpus.vocabulary, None, smoothed[counts.root].listed
    if not kept.all():  # a pruned unigram leaves the vocabulary, and every n-gram that holds it has gone too
        vocabulary = Vocabulary.intern(vocabulary.spans(np.flatnonzero(kept)))[0]
        renumbered = np.append(kept.cumsum() - kept, len(vocabulary))

    def heavy_level(heavy: HeavyContext) -> PackableLevel:
        layer = _layer(counts.rows[heavy], smoothed[heavy], renumbered)
        return layer if heavy.parent else layer._replace(backoff=np.zeros(1, np.float32))

    def job(heavy: HeavyContext, number: int) -> tuple[Shard, Array, Smoothed]:
        return counts.shards.shard(heavy, number), counts.rows[heavy].word, smoothed[heavy]

    # A stream's first tokens are a context without being an n-gram.
    closed &= not corpus.tokenizer.options.stream or counts.order < 3
    about = about | ({"training_tokens": len(corpus)} if len(corpus) else {})
    table = Table.empty(corpus.tokenizer, vocabulary, counts.order, about=about, closed=closed, zeros=zeros)
    layers = partial(_shard_layers, smooth, renumbered)
    pieces = pack(counts.root, heavy_level, job, layers, len(vocabulary), table.ngrams, work)

    def last_use() -> Iterator[Array]:
        yield from pieces
        counts.shards.release()  # an ARPA file, which is written next, needs the room

    return Model(finish(Draft(table, pieces if output is None else last_use(), counts.ngrams), work, output))
