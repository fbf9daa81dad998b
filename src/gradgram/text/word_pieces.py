"""Give many lines their SentencePiece ids by encoding each distinct word once, which is several times as fast.

No piece spans a space, so a word's best split is the same in any line, with one exception. The library adds up a line's
scores in float32, and where a word has two splits that score almost alike, rounding decides. Such lines, and any with a
piece that has no score, are encoded whole. So the ids are always the library's own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradgram.runtime.arrays import Bytes, Float64s, Int32s, Int64s
from gradgram.runtime.kernels import frozen, kernel
from gradgram.text import spans
from gradgram.text.spans import Spans
from gradgram.text.vocabulary import Vocabulary

Encoded = tuple[Int64s, Int64s]  # the ids of some texts, end to end, and how many each has

_SPACE = "▁"
_PROBE = "  Two  words, 1 2 "
FEWEST_LINES = 100  # fewer share too few words
_LONGEST_MEAN = 2000  # characters a line; in longer ones, too many calls are close
_ROUNDING = 2.0**-22  # of a sum in float32, for each addition, on two paths, with a factor of two to spare
_MOST_DISTINCT = 0.3  # of the text; past this, as in scripts without spaces, too little is saved


def _ranges(starts: Int64s, lengths: Int64s) -> Int64s:
    """The indices of some runs, end to end."""
    return np.repeat(starts - _starts(lengths), lengths) + np.arange(lengths.sum())


def _starts(lengths: Int64s) -> Int64s:
    starts: Int64s = lengths.cumsum() - lengths
    return starts


def _sums(values: Any, lengths: Int64s) -> Any:
    """Of each of some runs that lie end to end."""
    return np.diff(np.append(0, values.cumsum())[lengths.cumsum()], prepend=0)


@kernel
def _two_best(scores: Float64s, reach: Int64s, best: Float64s, second: Float64s) -> None:
    """Viterbi, for the two best splits of the text before each byte.

    `scores` has those of the runs of 1 to `reach[at]` bytes that start at each byte in turn.
    """
    run = 0
    for at in range(len(reach)):
        for end in range(at + 1, at + reach[at] + 1):
            top, other = best[at] + scores[run], second[at] + scores[run]
            second[end] = max(min(best[end], top), max(second[end], other))
            best[end] = max(best[end], top)
            run += 1


class WordEncoder:
    """`encode` is the library's, for whole texts; `pieces` and `scores` are by id."""

    def __init__(self, encode: Callable[[list[str]], Encoded], pieces: list[str], scores: Float64s) -> None:
        self._encode, self._pieces = encode, spans.of_tokens(pieces)
        self._vocabulary = Vocabulary.intern(self._pieces)[0]
        self._scores = np.append(np.where(scores < 0, scores, -np.inf), -np.inf)  # markers and bytes have 0; -1 is none
        data, starts, ends = self._pieces
        self._widest = np.zeros(256, np.int64)  # the longest piece that starts with each byte
        np.maximum.at(self._widest, data[starts], ends - starts)
        self._merges = bool(np.all(scores == np.round(scores)))  # BPE goes by ranks, and adds nothing up
        self._applies = (
            len(self._vocabulary) == len(pieces)
            and not any(_SPACE in piece[1:] for piece in pieces)
            and np.array_equal(encode([_PROBE])[0], encode(_PROBE.split())[0])
        )

    def _margins(self, ids: Int64s, lengths: Int64s, totals: Float64s) -> Float64s:
        """By how much each word's split beats the next best, for each of its bytes; 0 where that is not known."""
        data, starts, ends = self._pieces
        widths = (ends - starts)[ids].astype(np.int64)
        sizes = _sums(widths, lengths)
        text: Bytes = np.zeros(sizes.sum() + len(sizes) + 8, np.uint8)  # the words as the library normalised them
        firsts = _starts(sizes + 1)
        text[places := _ranges(firsts, sizes)] = data[_ranges(starts[ids].astype(np.int64), widths)]
        reach = np.zeros(len(text), np.int64)
        reach[places] = np.minimum(np.repeat(firsts + sizes, sizes) - places, self._widest[text[places]])
        run_starts: Int32s = np.repeat(np.arange(len(text), dtype=np.int32), reach)
        run_ends = _ranges(np.arange(len(text)) + 1, reach).astype(np.int32)
        scores = self._scores[self._vocabulary.ids(Spans(frozen(text), run_starts, run_ends))]
        best, second = np.full((2, len(text)), -np.inf)
        best[firsts] = 0
        _two_best(scores, reach, best, second)
        with np.errstate(invalid="ignore"):
            is_best = np.abs(best[firsts + sizes] - totals) < 1e-6
            return np.where(is_best, (totals - second[firsts + sizes]) / (sizes + 1), 0)

    def __call__(self, lines: list[str]) -> Encoded:
        joined = "\0".join([*lines, "\0" * 8])
        if not self._applies or len(joined) > _LONGEST_MEAN * len(lines) or _SPACE in joined:
            return self._encode(lines)
        data = np.frombuffer(joined.encode(), np.uint8)
        ends = np.flatnonzero((data[:-8] == 0) | (data[:-8] == ord(" "))).astype(np.int32)
        counts = np.diff(np.flatnonzero(data[ends] == 0), prepend=-1)  # of the words in each line; some may be empty
        distinct, words = Vocabulary.intern(Spans(data, np.append(np.int32(0), ends[:-1] + 1), ends), 1 << 15)
        if len(distinct.text) > _MOST_DISTINCT * len(data):
            return self._encode(lines)
        ids, lengths = self._encode(distinct.tokens)
        starts, taken = _starts(lengths)[words], lengths[words]
        if not self._merges:
            scores = self._scores[ids]
            totals = _sums(np.where(np.isfinite(scores), scores, 1), lengths)
            margins = np.minimum.reduceat(self._margins(ids, lengths, totals)[words], firsts := _starts(counts))
            close = np.flatnonzero(margins <= _ROUNDING * np.abs(np.add.reduceat(totals[words], firsts)))
            whole, sizes = self._encode([lines[index] for index in close.tolist()])
            taken[_ranges(firsts[close], counts[close])] = 0  # the first word stands for its whole line
            starts[firsts[close]], taken[firsts[close]] = len(ids) + _starts(sizes), sizes
            ids = np.append(ids, whole)
        return ids[_ranges(starts, taken)], np.add.reduceat(taken, _starts(counts))
