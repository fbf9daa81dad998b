"""The features of each n-gram: a few logs of counts, and how Kneser-Ney would split its count."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.smoother import SmoothedLevel
from gradgram.estimate.smoothers.kneser_ney import KneserNey
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Float32s, Float64s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import kernel
from gradgram.text.corpus import Corpus
from gradgram.tree.levels import CountedLevel

FEATURES = 24
BIAS = 0  # always 1
_OPENS = 1  # whether the context starts with <s>
_OWN = slice(2, 10)  # the n-gram and its row
_SUFFIX = slice(10, 18)  # the same for the n-gram without its oldest token
_WORD = slice(18, 21)  # the token that is predicted
_LAST = slice(21, 24)  # the token before it
_TOTAL, _LENGTH, _COVERED, _MEAN_LOG = range(4)  # of a row
KEPT, GIVEN = range(2)
_BLOCK = 2000  # tokens; a word that keeps to few such blocks belongs to a topic, and seldom comes up in other text


@dataclass
class Features:
    matrix: Float32s  # (FEATURES, n-grams)
    split: Float32s  # (2, n-grams): the part of its adjusted count that each has KEPT, and has GIVEN to the back-off
    plain: SmoothedLevel  # what Kneser-Ney, unpruned, makes of the level


@kernel
def _add_blocks(ids: Ids, offset: int, latest: Int32s, blocks: Int32s) -> None:
    for at in range(len(ids)):
        block = (offset + at) // _BLOCK + 1
        blocks[ids[at]] += latest[ids[at]] != block
        latest[ids[at]] = block


def _blocks(corpus: Corpus) -> Int32s:
    """In how many blocks of the text each token occurs."""
    offset, (latest, blocks) = 0, np.zeros((2, len(corpus.vocabulary) + 1), np.int32)
    for chunk in corpus.chunks:
        _add_blocks(chunk[:], offset, latest, blocks)
        offset += len(chunk)
    return np.asarray(blocks[:-1])


@dataclass(frozen=True)
class FeatureExtractor:
    """Gives the `Features` of each level in turn, from the root down."""

    kneser_ney: KneserNey
    tokens: Float32s  # (3, vocabulary + 1): the logs of each token's count, adjusted count and blocks; zeros for <s>

    @classmethod
    def of(cls, counts: Counts) -> Self:
        root = counts.rows[counts.root]
        tokens = np.log1p(np.stack([root.count, root.adjusted, _blocks(counts.corpus)]), dtype=np.float32)
        return cls(KneserNey(counts, Counting(counts.order)), np.pad(tokens, ((0, 0), (0, 1))))

    @property
    def start(self) -> int:
        return int(self.tokens.shape[1]) - 1

    @property
    def blind(self) -> Features:
        """What comes before the root."""
        return Features(
            np.empty((FEATURES, 0), np.float32), np.empty((2, 0), np.float32), self.kneser_ney.blind(self.start)
        )

    def __call__(self, level: CountedLevel, shorter: Features) -> Features:
        matrix = np.empty((FEATURES, len(level.word)), np.float32)
        matrix[BIAS] = 1
        if level.depth < 2:
            matrix[BIAS + 1 :] = 0
            matrix[_WORD] = self.tokens.take(level.word, axis=1)
        else:
            shorter.matrix[_OWN].take(level.suffix, axis=1, out=matrix[_SUFFIX], mode="clip")
            shorter.matrix[_WORD.start :].take(level.suffix, axis=1, out=matrix[_WORD.start :], mode="clip")
        if level.depth == 1:
            matrix[_LAST] = self.tokens.take(level.token[level.context], axis=1)
        matrix[_OWN.start] = level.adjusted == 1
        if level.depth:  # the root is a single row, so nothing general can be learned from its totals
            matrix[_OPENS] = (level.token == self.start)[level.context]
            _describe(level, shorter.plain.probability[level.suffix], matrix[_OWN][1:])
        given = self.kneser_ney.discount(level)
        split = np.stack([level.adjusted - given, given], dtype=np.float32)
        is_last = level.depth + 1 == len(self.kneser_ney.discounts)  # then no longer context needs it
        plain = shorter.plain if is_last else self.kneser_ney(level, np.ones(len(level.word), bool), shorter.plain)
        return Features(matrix, split, plain)


@kernel
def _add_rows(context: Int64s, adjusted: Int64s, shorter: Float64s, log_shorter: Float32s, sums: Float32s) -> None:
    for at in range(len(context)):
        row = np.uint64(context[at])
        sums[_TOTAL, row] += adjusted[at]
        sums[_LENGTH, row] += 1  # how many tokens the row lists
        sums[_COVERED, row] += shorter[at]  # how much of the shorter context's distribution they cover
        sums[_MEAN_LOG, row] += adjusted[at] * log_shorter[at]  # how well that distribution predicts them


def _describe(level: CountedLevel, shorter: Float64s, out: Float32s) -> None:
    """Three logs for each n-gram and four for its row. `shorter` is its probability after the shorter context."""
    adjusted, count, log_shorter = ngrams = out[:3]
    adjusted[:], count[:], log_shorter[:] = level.adjusted, level.count, shorter
    np.log(ngrams, out=ngrams)
    rows = np.zeros((4, len(level.token)), np.float32)
    context = np.require(level.context, None, ["C", "W"])  # a heavy context's is a broadcast, which would compile apart
    _add_rows(context, level.adjusted, shorter, log_shorter, rows)
    rows[_MEAN_LOG] /= rows[_TOTAL]
    np.log(rows[:_MEAN_LOG], out=rows[:_MEAN_LOG])
    rows.take(context, axis=1, out=out[len(ngrams) :], mode="clip")
