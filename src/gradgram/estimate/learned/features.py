"""The features of each n-gram: a few logs of counts, and how Kneser-Ney would split its count."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.learned.classes import Classes
from gradgram.estimate.learned.sharing import Candidates, Ratios, Sharing, back_off
from gradgram.estimate.smoother import SmoothedLevel
from gradgram.estimate.smoothers.kneser_ney import KneserNey
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Float32s, Float64s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import kernel
from gradgram.text.corpus import Corpus
from gradgram.tree.levels import CountedLevel

FEATURES = 26
BIAS = 0  # always 1
_OPENS = 1  # whether the context starts with <s>
_OWN = slice(2, 10)  # the n-gram and its row
_SUFFIX = slice(10, 18)  # the same for the n-gram without its oldest token
_WORD = slice(18, 21)  # the token that is predicted
_LAST = slice(21, 24)  # the token before it
_RATIO, _REST = 24, 25  # the class ratio of the n-gram, or of its longest suffix that has one; and of that row's rest
_TOTAL, _LENGTH, _COVERED, _MEAN_LOG = range(4)  # of a row
KEPT, GIVEN = range(2)
_BLOCK = 2000  # tokens; a word that keeps to few such blocks belongs to a topic, and seldom comes up in other text


@dataclass
class Features:
    matrix: Float32s  # (FEATURES, n-grams)
    split: Float32s  # (2, n-grams): the part of its adjusted count that each has KEPT, and has GIVEN to the back-off
    plain: SmoothedLevel  # what Kneser-Ney and the classes, unpruned, make of the level
    ratios: Ratios | None = None  # if the level backs off through classes
    candidates: Candidates | None = None  # if the next one does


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
    sharing: Sharing | None
    tokens: Float32s  # (3, vocabulary + 1): the logs of each token's count, adjusted count and blocks; zeros for <s>

    @classmethod
    def of(cls, counts: Counts, classes: Classes | None) -> Self:
        sharing = None if classes is None else Sharing.of(classes, counts)
        root = counts.rows[counts.root]
        tokens = np.log1p(np.stack([root.count, root.adjusted, _blocks(counts.corpus)]), dtype=np.float32)
        return cls(KneserNey(counts, Counting(counts.order)), sharing, np.pad(tokens, ((0, 0), (0, 1))))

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
        ratios = None
        if self.sharing and shorter.candidates:
            ratios = self.sharing.ratios(level, shorter.plain, shorter.candidates)
            matrix[_RATIO], matrix[_REST] = np.log(ratios.seen), np.log(ratios.rest)[level.context]
        given = self.kneser_ney.discount(level)
        split = np.stack([level.adjusted - given, given], dtype=np.float32)
        if level.depth + 1 == len(self.kneser_ney.discounts):  # no longer context needs more
            return Features(matrix, split, shorter.plain, ratios)
        return Features(matrix, split, *self._for_longer(level, shorter, ratios))

    def _for_longer(
        self, level: CountedLevel, shorter: Features, ratios: Ratios | None
    ) -> tuple[SmoothedLevel, Ratios | None, Candidates | None]:
        kept, total = level.adjusted - self.kneser_ney.discount(level), np.maximum(level.sum(level.adjusted), 1)
        plain = back_off(level, np.ones(len(kept), bool), kept, total, shorter.plain, ratios)
        if self.sharing and level.depth + 1 in self.sharing.each:
            return plain, ratios, self.sharing.candidates(level, plain, shorter.plain, shorter.candidates, ratios)
        return plain, ratios, None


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
