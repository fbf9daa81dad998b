"""Score text: pooled, or document by document."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial, reduce
from itertools import repeat
from typing import Any, NamedTuple, cast

import numpy as np

from gradgram.errors import DamagedModelError, GradgramError
from gradgram.runtime.arrays import Bytes, Float64s, Ids, Int32s, Int64s
from gradgram.runtime.kernels import allocating_kernel, inline, kernel, specialised
from gradgram.runtime.notebook import as_html
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.hashed import Hashed
from gradgram.table.lookup import BLOCK, PATH, score_ids
from gradgram.table.table import Table
from gradgram.text.blocks import Block
from gradgram.text.corpus import Corpus
from gradgram.text.runs import Hashes
from gradgram.text.spans import TAIL, Spans, rules, split
from gradgram.text.tokenizer import Split
from gradgram.text.vocabulary import look_up

Figure = float | None


def _ratio(top: Any, bottom: Any) -> Figure:
    """None where `bottom` is 0, or NaN in an array."""
    if isinstance(bottom, np.ndarray):
        return cast(Figure, top / np.where(bottom > 0, bottom, np.nan))
    return top / bottom if bottom > 0 else None


def _exp(loss: Any) -> Figure:
    if isinstance(loss, np.ndarray):
        return cast(Figure, np.exp(np.where(loss > 709, np.inf, loss)))
    return None if loss is None else math.inf if loss > 709 else math.exp(loss)


class Score(NamedTuple):
    """How well a model predicts a text. Adding two scores pools them.

    A figure that has no tokens to average over is None. The fields can also be arrays with an item for each document;
    then so are the figures, with NaN for None.
    """

    tokens: int  # predictions made, with each </s> and each unknown token
    unknown: int  # out-of-vocabulary tokens
    repeated: int | None  # n-grams of the model's order that the document has had before; only from `score_each`
    bytes: int  # of the text; 0 where the tokens do not account for them
    surprise: float  # the negative log-likelihood, in nats, over all tokens
    known_surprise: float  # the same without the unknown tokens

    @property
    def loss(self) -> Figure:
        """Nats per token."""
        return _ratio(self.surprise, self.tokens)

    @property
    def perplexity(self) -> Figure:
        return _exp(self.loss)

    @property
    def known_loss(self) -> Figure:
        return _ratio(self.known_surprise, self.tokens - self.unknown)

    @property
    def known_perplexity(self) -> Figure:
        return _exp(self.known_loss)

    @property
    def unknown_rate(self) -> Figure:
        return _ratio(self.unknown, self.tokens)

    @property
    def repeated_rate(self) -> Figure:
        return None if self.repeated is None else _ratio(self.repeated, self.tokens)

    @property
    def bits_per_byte(self) -> Figure:
        """None where the kind of token, or an unknown token, leaves some of the text unpaid for."""
        return _ratio(self.surprise / math.log(2), self.bytes * (self.unknown == 0))

    def __add__(self, other: "Score") -> "Score":  # type: ignore[override]
        if not isinstance(other, Score):
            return NotImplemented
        total = _summed(self, other)
        return total if all(part.bytes or not part.tokens for part in (self, other)) else total._replace(bytes=0)

    def __radd__(self, other: int) -> "Score":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def as_dict(self) -> dict[str, Any]:
        names = "tokens unknown unknown_rate loss perplexity known_loss known_perplexity bits_per_byte"
        return {name: getattr(self, name) for name in names.split()}

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        figures = f", loss={self.loss:.4f}, perplexity={self.perplexity:.6g}" if self.tokens else ""
        return f"Score(tokens={self.tokens}, unknown={self.unknown}{figures})"


def _summed(one: Score, other: Score) -> Score:
    pairs: Iterable[tuple[Any, Any]] = zip(one, other, strict=True)
    return Score._make(None if a is None or b is None else a + b for a, b in pairs)


class _Passage(NamedTuple):
    """A run of a text's ids."""

    ids: Ids
    first: int = 0  # those before this index are only context
    size: int = 0  # the bytes to charge to it, beyond the widths of its tokens


@inline
def _sums(ids: Ids, logs: Float64s, opener: int, unknown: int, widths: Int64s) -> tuple[int, int, int, float, float]:
    """The fields of `Score`, except `repeated`, from the log10 probability of each id."""
    tokens = missed = size = 0
    known = other = 0.0
    for at in range(len(ids)):
        token, log = ids[at], logs[at]
        tokens += token != opener
        missed += token == unknown
        known -= log if (token != opener) & (token != unknown) else 0.0
        other -= log if token == unknown else 0.0
        if token < len(widths):
            size += widths[token]
    if math.isnan(known + other):
        raise DamagedModelError
    return tokens, missed, size, (known + other) * LN10, known * LN10


@kernel
def _sum_documents(ids: Ids, logs: Float64s, ends: Int32s, opener: int, unknown: int, widths: Int64s, out: Any) -> None:
    """Fill in `out`, the fields of a `Score` of arrays, for the documents that stop at `ends`."""
    (tokens, missed, _, size, surprise, known), low = out, 0
    for at in range(len(ends)):
        sums = _sums(ids[low : ends[at]], logs[low : ends[at]], opener, unknown, widths)
        (tokens[at], missed[at], size[at], surprise[at], known[at]), low = sums, ends[at]


@allocating_kernel
def _score_text(
    vocabulary: tuple[Bytes, Int64s, Int64s],
    cells: Int64s,
    widths: Int64s,
    mode: int,
    markers: int,
    unknown: int,
    stop: int,
    order: int,
    context_only: int,
    classes: Bytes,
    steps: Bytes,
    text: bytes,
) -> tuple[int, int, None, int, float, float]:
    """Every step from one short text to its score in one call, since each call from Python costs a microsecond."""
    data, (_, offsets, _) = np.frombuffer(text, np.uint8), vocabulary
    room, start = np.empty((3, len(data) * 3 // 2), np.int32), len(offsets) - 1
    starts, ends, ids = room[0], room[1], room[2]
    count, _ = split(data, classes, steps, mode, markers, starts, ends, ids)  # where documents end is of no use here
    ids, first, scratch = ids[:count], min(context_only, count), np.empty(PATH + order * BLOCK, np.int64)
    look_up((data, starts[:count], ends[:count]), vocabulary, (unknown, start, stop), scratch, ids)
    logs = np.empty(count - first)
    score_ids(cells, start, ids, first, 1, scratch, logs, np.empty(len(logs), np.uint8))
    tokens, missed, size, surprise, known = _sums(ids[first:], logs, start, unknown, widths)
    return tokens, missed, None, size, surprise, known


def _singly(scores: Any) -> Iterator[Score]:
    """Each document's own score, from a `Score` of arrays. A named tuple's constructor would take twice as long."""
    return map(tuple.__new__, repeat(Score), zip(*(field.tolist() for field in scores), strict=True))


class Scorer:
    """It changes nothing once it is made, so threads can share it."""

    def __init__(self, table: Table) -> None:
        self.table, self.tokenizer, self.vocabulary = table, table.tokenizer, table.vocabulary
        self.unknown = self.tokenizer.unknown(self.vocabulary)
        self.context_only = self.tokenizer.framing.context_only(table.order)
        self._fused = isinstance(table.layout, Hashed) and not self.tokenizer.subwords  # one kernel can do it all
        self._as_typed = self._fused and not self.tokenizer.changes_ascii
        # In a stream, a document opens with no token at all, whatever <s> means to the table.
        self.opener = self.vocabulary.start if self.tokenizer.framing.opening else self.vocabulary.padding

    @cached_property
    def widths(self) -> Int64s:
        return self.tokenizer.widths(self.vocabulary)

    def ids(self, tokens: Spans) -> Ids:
        return self.vocabulary.ids(tokens, self.unknown, self.opener)

    def _scores(self, ids: Ids, first: int, ends: Int32s) -> Score:
        logs, _ = self.table.score(ids, first)
        fields = *np.zeros((4, len(ends)), np.int64), *np.empty((2, len(ends)))
        _sum_documents(ids[first:], logs, ends, self.opener, self.unknown, self.widths, fields)
        return Score(*fields)

    def documents(self, block: Block, run: int | None = None) -> Score:
        """The scores of a block's documents, as arrays. `repeated` counts runs of `run` tokens, or else n-grams."""
        tokens, ends, sizes = self.tokenizer.documents(block)
        ids = self.ids(tokens)
        repeated: Any = Hashes(ids).repeats(ends, run or self.table.order, self.opener)
        scores = self._scores(ids, 0, ends)
        return scores._replace(repeated=repeated, bytes=cast(int, scores.bytes + sizes))

    def each(self, blocks: Iterable[Block], work: Workspace) -> Iterator[Iterator[Score]]:
        return map(_singly, work.local_map(self.documents, blocks))

    def _passage(self, split: Split) -> _Passage:
        return _Passage(self.ids(split.tokens), size=split.size)

    def _passages(self, text: Iterable[Block] | Corpus, work: Workspace) -> Iterator[_Passage]:
        if not isinstance(text, Corpus):
            return work.local_map(
                lambda piece: self._passage(self.tokenizer.running(piece)), self.tokenizer.pieces(text)
            )
        chunks = self.checked(text).recoded(self.vocabulary, work, self.unknown).chunks
        return (_Passage(chunk[:], size=0 if index else text.size) for index, chunk in enumerate(chunks))

    def checked(self, corpus: Corpus) -> Corpus:
        if not self.tokenizer.splits_like(corpus.tokenizer):
            raise GradgramError("This corpus was read by other rules than the model's. Give its Path instead.")
        return corpus

    def running_ids(self, text: Iterable[Block] | Corpus, work: Workspace) -> Iterator[Ids]:
        return (passage.ids for passage in self._passages(text, work))

    def after(self, before: Ids, ids: Ids) -> tuple[Ids, int]:
        """Ids with those that lead up to them in a stream, and the index of the first prediction."""
        if self.context_only:
            ids = np.concatenate([before[-self.context_only :], ids])
        return ids, min(self.context_only, len(ids))

    def _in_context(self, passages: Iterable[_Passage]) -> Iterator[_Passage]:
        ids = np.empty(0, np.int32)
        for passage in passages:
            had = min(len(ids), self.context_only)
            ids, first = self.after(ids, passage.ids)
            yield _Passage(ids, first, passage.size - self._size(ids[had:first]))

    def _size(self, ids: Ids) -> int:
        """The bytes of a stream's first subwords, which are not predicted."""
        if not (len(ids) and self.tokenizer.subwords and self.tokenizer.counts_bytes):
            return 0
        return self.tokenizer.subwords.size([self.vocabulary[at] for at in ids[ids < len(self.vocabulary)].tolist()])

    def _total(self, passage: _Passage) -> Score:
        ids, first, size = passage
        score = next(_singly(self._scores(ids, first, np.array([len(ids) - first], np.int32))))
        return score._replace(repeated=None, bytes=score.bytes + size)

    def pooled(self, text: Iterable[Block] | Corpus, work: Workspace) -> Score:
        scores = work.local_map(self._total, self._in_context(self._passages(text, work)), "Scoring")
        return reduce(_summed, scores, Score(0, 0, None, 0, 0.0, 0.0))

    @cached_property
    def _arguments(self) -> Any:
        """Those of `_score_text` that are the same for every text."""
        arrays = self.vocabulary.arrays, self.table.cells, self.widths
        reading = self.tokenizer.mode, self.tokenizer.framing.markers, self.unknown, self.vocabulary.stop
        return *arrays, *reading, self.table.order, self.context_only

    @cached_property
    def _score_ascii(self) -> Callable[[bytes], Any]:
        arguments: Any = *self._arguments, *rules(self.tokenizer.mode, True)
        return partial(cast(Any, specialised(_score_text, *arguments, b"")), *arguments)

    def short(self, text: str) -> Score:
        """The pooled score of a text that is not worth a thread."""
        if self._as_typed and text.isascii() and "\r" not in text and "\0" not in text:  # the usual case, made quick
            return tuple.__new__(Score, self._score_ascii((text + TAIL).encode()))
        text = self.tokenizer.clean_one(text)
        if not self._fused:
            passage = self._passage(self.tokenizer.split(text, self.tokenizer.framing.markers))
            return self._total(next(self._in_context([passage])))
        data, (classes, steps) = (text + TAIL).encode("utf-8", "replace"), rules(self.tokenizer.mode, text.isascii())
        arguments: Any = *self._arguments, classes, steps, data
        return tuple.__new__(Score, _score_text(*arguments))
