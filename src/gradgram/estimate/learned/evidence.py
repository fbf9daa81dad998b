"""What the network is told about each n-gram: a few logs of counts, and how Kneser-Ney would split its count."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gradgram.counts.counts import Counts
from gradgram.estimate.smoother import SmoothedLevel
from gradgram.estimate.smoothers.kneser_ney import KneserNey
from gradgram.options.estimating import Counting
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import kernel
from gradgram.text.corpus import Corpus
from gradgram.tree.levels import CountedLevel

INPUTS = 24
BIAS = 0  # always 1
_OPENS = 1  # whether the context starts with <s>
_OWN = slice(2, 10)  # the n-gram and its row
_SUFFIX = slice(10, 18)  # the same for the n-gram without its oldest token
_WORD = slice(18, 21)  # the token that is predicted
_LAST = slice(21, 24)  # the token before it
_BLOCK = 2000  # tokens; a word that keeps to few such blocks belongs to a topic, and seldom comes up in other text


@dataclass
class Evidence:
    inputs: Array  # (INPUTS, n-grams)
    split: Array  # (2, n-grams): the part of its adjusted count that each keeps, and the part it gives to the back-off
    plain: SmoothedLevel  # what Kneser-Ney, unpruned, makes of the level


@kernel
def _add_blocks(ids: Array, offset: int, latest: Array, blocks: Array) -> None:
    for at in range(len(ids)):
        block = (offset + at) // _BLOCK + 1
        blocks[ids[at]] += latest[ids[at]] != block
        latest[ids[at]] = block


def _blocks(corpus: Corpus) -> Array:
    """In how many blocks of the text each token occurs."""
    offset, (latest, blocks) = 0, np.zeros((2, len(corpus.vocabulary) + 1), np.int32)
    for chunk in corpus.chunks:
        _add_blocks(chunk[:], offset, latest, blocks)
        offset += len(chunk)
    return np.asarray(blocks[:-1])


@dataclass(frozen=True)
class Witness:
    """Gives the `Evidence` of each level in turn, from the root down."""

    kneser_ney: KneserNey
    tokens: Array  # (3, vocabulary + 1): the logs of each token's count, adjusted count and blocks; zeros for <s>

    @classmethod
    def of(cls, counts: Counts) -> Self:
        root = counts.rows[counts.root]
        tokens = np.log1p(np.stack([root.count, root.adjusted, _blocks(counts.corpus)]), dtype=np.float32)
        return cls(KneserNey(counts, Counting(counts.order)), np.pad(tokens, ((0, 0), (0, 1))))

    @property
    def start(self) -> int:
        return int(self.tokens.shape[1]) - 1

    @property
    def blind(self) -> Evidence:
        """What comes before the root."""
        return Evidence(
            np.empty((INPUTS, 0), np.float32), np.empty((2, 0), np.float32), self.kneser_ney.blind(self.start)
        )

    def __call__(self, level: CountedLevel, below: Evidence) -> Evidence:
        inputs = np.empty((INPUTS, len(level.word)), np.float32)
        inputs[BIAS] = 1
        if level.depth < 2:
            inputs[BIAS + 1 :] = 0
            inputs[_WORD] = self.tokens.take(level.word, axis=1)
        else:
            below.inputs[_OWN].take(level.suffix, axis=1, out=inputs[_SUFFIX], mode="clip")
            below.inputs[_WORD.start :].take(level.suffix, axis=1, out=inputs[_WORD.start :], mode="clip")
        if level.depth == 1:
            inputs[_LAST] = self.tokens.take(level.token[level.context], axis=1)
        inputs[_OWN.start] = level.adjusted == 1
        if level.depth:  # the root is a single row, so nothing general can be learned from its totals
            inputs[_OPENS] = (level.token == self.start)[level.context]
            _describe(level, below.plain.probability[level.suffix], inputs[_OWN][1:])
        given = self.kneser_ney.discount(level)
        split = np.stack([level.adjusted - given, given], dtype=np.float32)
        is_last = level.depth + 1 == len(self.kneser_ney.discounts)  # then no longer context will ask
        return Evidence(
            inputs,
            split,
            below.plain if is_last else self.kneser_ney(level, np.ones(len(level.word), bool), below.plain),
        )


@kernel
def _add_rows(context: Array, adjusted: Array, shorter: Array, log_shorter: Array, sums: Array) -> None:
    for at in range(len(context)):
        row = np.uint64(context[at])
        sums[0, row] += adjusted[at]
        sums[1, row] += 1  # how many tokens the row lists
        sums[2, row] += shorter[at]  # how much of the shorter context's distribution they cover
        sums[3, row] += adjusted[at] * log_shorter[at]  # how well that distribution predicts them


def _describe(level: CountedLevel, shorter: Array, out: Array) -> None:
    """Three logs for each n-gram and four for its row. `shorter` is its probability after the shorter context."""
    out[0], out[1], out[2] = level.adjusted, level.count, shorter
    np.log(out[:3], out=out[:3])
    rows = np.zeros((4, len(level.token)), np.float32)
    context = np.require(level.context, None, ["C", "W"])  # a heavy context's is a broadcast, which would compile apart
    _add_rows(context, level.adjusted, shorter, out[2], rows)
    rows[3] /= rows[0]
    np.log(rows[:3], out=rows[:3])
    rows.take(context, axis=1, out=out[3:], mode="clip")
