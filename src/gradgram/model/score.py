"""Score text: pooled, or document by document."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import allocating_kernel, kernel
from gradgram.runtime.notebook import as_html
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.hashed import Hashed
from gradgram.table.lookup import BLOCK, PATH, score_ids
from gradgram.table.table import Table
from gradgram.text.corpus import Corpus
from gradgram.text.runs import Hashes
from gradgram.text.sources import Block
from gradgram.text.spans import TAIL, Spans, character_kinds, split
from gradgram.text.vocabulary import look_up


def _exp(loss: float | None) -> float | None:
    return None if loss is None else math.exp(loss) if loss < 709 else math.inf


class Score(NamedTuple):
    """How well a model predicts a text. A figure that has no tokens to average over is None."""

    tokens: int  # predictions made, with each </s> and each unknown token
    unknown: int
    repeated: int | None  # n-grams of the model's order that the document has had before; only from `score_each`
    bytes: int  # of the text; 0 where tokenising loses some of it
    surprise: float  # in nats, over all tokens
    known_surprise: float  # the same without the unknown tokens

    @property
    def loss(self) -> float | None:
        """Nats per token."""
        return self.surprise / self.tokens if self.tokens else None

    @property
    def perplexity(self) -> float | None:
        return _exp(self.loss)

    @property
    def known_loss(self) -> float | None:
        return self.known_surprise / (self.tokens - self.unknown) if self.tokens > self.unknown else None

    @property
    def known_perplexity(self) -> float | None:
        return _exp(self.known_loss)

    @property
    def unknown_rate(self) -> float | None:
        return self.unknown / self.tokens if self.tokens else None

    @property
    def repeated_rate(self) -> float | None:
        return self.repeated / self.tokens if self.tokens and self.repeated is not None else None

    @property
    def bits_per_byte(self) -> float | None:
        """None where tokenising, or an unknown token, loses some of the text."""
        return self.surprise / math.log(2) / self.bytes if self.bytes > 0 and not self.unknown else None

    def as_dict(self) -> dict[str, Any]:
        names = "tokens unknown unknown_rate loss perplexity known_loss known_perplexity bits_per_byte"
        return {name: getattr(self, name) for name in names.split()}

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        figures = f", loss={self.loss:.4f}, perplexity={self.perplexity:.6g}" if self.tokens else ""
        return f"Score(tokens={self.tokens}, unknown={self.unknown}{figures})"


@kernel
def add_up(
    ids: Array, logs: Array, ends: Array, start: int, unknown: int, widths: Array, counts: Array, surprises: Array
) -> None:
    """Fill in each document's fields of `Score`, bar `repeated`."""
    low = 0
    for document in range(len(ends)):
        tokens = missed = size = 0
        known = other = 0.0
        for at in range(np.uint64(low), np.uint64(ends[document])):
            token, log = ids[at], logs[at]
            tokens += token != start
            missed += token == unknown
            known -= log if (token != start) & (token != unknown) else 0.0
            other -= log if token == unknown else 0.0
            if token < len(widths):
                size += widths[token]
        if known + other != known + other:
            raise DamagedModelError
        counts[0, document], counts[1, document], counts[3, document] = tokens, missed, size
        surprises[0, document], surprises[1, document] = (known + other) * LN10, known * LN10
        low = ends[document]


@allocating_kernel
def _score_text(
    text: bytes, kinds: Array, table: tuple[Array, Array, Array], cells: Array, widths: Array, settings: Array
) -> tuple[int, int, None, int, float, float]:
    """Every step from one short text to its score in one call, since each call from Python costs a microsecond."""
    data, (mode, markers, unknown, size, stop, order, context_only) = np.frombuffer(text, np.uint8), settings
    spans = np.empty((4, len(data) * 3 // 2), np.int32)
    count, _ = split(data, kinds, mode, markers, spans[0], spans[1], spans[2])
    ids, ends, first = spans[3, :count], spans[2, :1], min(context_only, count)
    paths = np.empty(PATH + order * BLOCK, np.int64)
    look_up((data, spans[0, :count], spans[1, :count]), table, (unknown, size, stop), paths, ids)
    logs, counts, surprises = np.empty(count - first), np.empty((4, 1), np.int64), np.empty((2, 1))
    score_ids(cells, size, ids, first, 1, paths, logs, np.empty(len(logs), np.uint8))
    ends[0] = len(logs)
    add_up(ids[first:], logs, ends, size, unknown, widths, counts, surprises)
    return counts[0, 0], counts[1, 0], None, counts[3, 0], surprises[0, 0], surprises[1, 0]


def _pooled(counts: Array, surprises: Array) -> Score:
    tokens, unknown, _, size = counts.ravel().tolist()
    return Score(tokens, unknown, None, size, *surprises.ravel().tolist())


class Scorer:
    """It changes nothing once it is made, so threads can share it."""

    def __init__(self, table: Table) -> None:
        self.table, self.tokenizer, self.vocabulary = table, table.tokenizer, table.vocabulary
        self.unknown = self.tokenizer.unknown(self.vocabulary)
        stream = self.tokenizer.options.stream
        self.context_only = table.order - 1 if stream else 0  # a stream's first tokens
        self._fused = isinstance(table.layout, Hashed) and not self.tokenizer.subwords  # one kernel can do it all
        self.opener = self.vocabulary.padding if stream else self.vocabulary.start

    @cached_property
    def widths(self) -> Array:
        return self.tokenizer.widths(self.vocabulary)

    def ids(self, tokens: Spans) -> Array:
        ids = self.vocabulary.ids(tokens, self.unknown)
        if self.tokenizer.options.stream:  # a document opens with no token at all, whatever <s> means to the table
            ids[tokens.starts < 0] = self.opener
        return ids

    def _sums(self, ids: Array, first: int, ends: Array) -> tuple[Array, Array]:
        logs, _ = self.table.score(ids, first)
        counts, surprises = np.zeros((4, len(ends)), np.int64), np.empty((2, len(ends)))
        add_up(ids[first:], logs, ends, self.opener, self.unknown, self.widths, counts, surprises)
        return counts, surprises

    def documents(self, block: Block) -> tuple[Array, Array]:
        """The whole-number fields of `Score` for each document of a block, and its two surprises."""
        tokens, ends = self.tokenizer.split(self.tokenizer.documents(block), self.tokenizer.document_markers)
        ids = self.ids(tokens)
        counts, surprises = self._sums(ids, 0, ends)
        counts[2] = Hashes(ids).repeats(ends, self.table.order, self.opener)
        return counts, surprises

    def each(self, blocks: Iterable[Block], work: Workspace) -> Iterator[Iterator[Score]]:
        for counts, surprises in work.local_map(self.documents, blocks):
            yield map(tuple.__new__, repeat(Score), zip(*counts.tolist(), *surprises.tolist(), strict=True))

    def running_tokens(self, piece: tuple[str, Block]) -> Spans:
        return self.tokenizer.split(self.tokenizer.running_text(piece), self.tokenizer.markers)[0]

    def running_ids(self, blocks: Iterable[Block], work: Workspace) -> Iterator[Array]:
        return work.local_map(lambda piece: self.ids(self.running_tokens(piece)), self.tokenizer.pieces(blocks))

    def after(self, before: Array, ids: Array) -> tuple[Array, int]:
        """Ids with those that lead up to them in a stream, and the index of the first prediction."""
        if self.context_only:
            ids = np.concatenate([before[-self.context_only :], ids])
        return ids, min(self.context_only, len(ids))

    def _in_context(self, chunks: Iterable[Array]) -> Iterator[tuple[Array, int]]:
        job = np.empty(0, np.int32), 0
        for ids in chunks:
            yield (job := self.after(job[0], ids))

    def _total(self, job: tuple[Array, int]) -> tuple[Array, Array]:
        ids, first = job
        return self._sums(ids, first, np.array([len(ids) - first], np.int32))

    def pooled(self, text: Iterable[Block] | Corpus, work: Workspace) -> Score:
        chunks: Iterable[Array]
        if isinstance(text, Corpus):
            chunks = (chunk[:] for chunk in text.recoded(self.vocabulary, work, self.unknown).chunks)
        else:
            chunks = self.running_ids(text, work)
        counts, surprises = np.zeros((4, 1), np.int64), np.zeros((2, 1))
        for more in work.local_map(self._total, self._in_context(chunks), "Scoring"):
            counts, surprises = counts + more[0], surprises + more[1]
        return _pooled(counts, surprises)

    @cached_property
    def _arguments(self) -> tuple[tuple[Array, Array, Array], Array, Array, Array]:
        vocabulary, tokenizer = self.vocabulary, self.tokenizer
        settings = tokenizer.mode, tokenizer.markers, self.unknown, len(vocabulary), vocabulary.stop, self.table.order
        return vocabulary.arrays, self.table.cells, self.widths, np.array([*settings, self.context_only])

    def short(self, text: str) -> Score:
        """The pooled score of a text that is not worth a thread."""
        text = self.tokenizer.clean(text.replace("\0", " "))
        if not self._fused:
            ids = self.ids(self.tokenizer.split(text, self.tokenizer.markers)[0])
            return _pooled(*self._total((ids, min(self.context_only, len(ids)))))
        data, kinds = (text + TAIL).encode("utf-8", "replace"), character_kinds(self.tokenizer.mode, text.isascii())
        return tuple.__new__(Score, _score_text(data, kinds, *self._arguments))
