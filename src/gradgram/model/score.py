"""Score text: pooled, document by document, or token by token."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.kernels import Array, kernel, scramble
from gradgram.runtime.notebook import as_html
from gradgram.runtime.workspace import Workspace
from gradgram.table.lookup import log_probabilities
from gradgram.table.table import Table
from gradgram.text.corpus import Corpus
from gradgram.text.sources import Block, Documents
from gradgram.text.spans import Spans

LN10 = math.log(10)
_HASH = 0x2545F4914F6CDD1D


def _exp(loss: float | None) -> float | None:
    return None if loss is None else math.exp(loss) if loss < 709 else math.inf


class Score(NamedTuple):
    """How well a model predicts a text. A figure that has no tokens to average over is None."""

    tokens: int  # predictions made, with each </s> and each unknown token
    unknown: int
    repeated: int  # n-grams of the model's order that came earlier in the same document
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
        return self.repeated / self.tokens if self.tokens else None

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


class Token(NamedTuple):
    """One prediction."""

    token: str  # as the text has it, even if it is unknown
    surprise: float  # in nats
    order: int  # of the longest n-gram that the model lists for it
    unknown: bool

    @property
    def probability(self) -> float:
        return math.exp(min(-self.surprise, 709))  # another tool's back-off weights can be of any size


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


@kernel
def count_repeats(ids: Array, ends: Array, length: int, start: int, seen: Array, repeats: Array) -> None:
    """Count each document's n-grams that it has had before. `seen` has four slots for each id of the longest."""
    low, oldest = 0, 1
    for _ in range(length):
        oldest *= _HASH
    for document in range(len(ends)):
        slots, rolling, count = min(4 * (ends[document] - low), len(seen)), 0, 0
        for slot in range(slots):
            seen[slot] = 0
        for at in range(low, ends[document]):
            rolling = rolling * _HASH + ids[np.uint64(at)] + 1
            if at - length >= low:
                rolling -= (ids[np.uint64(at - length)] + 1) * oldest
            slot = scramble(rolling) * slots >> 32
            while (seen[np.uint64(slot)] != 0) & (seen[np.uint64(slot)] != rolling):
                slot = slot + 1 if slot + 1 < slots else 0
            count += (seen[np.uint64(slot)] == rolling) & (ids[np.uint64(at)] != start)
            seen[np.uint64(slot)] = rolling
        repeats[document], low = count, ends[document]


class Scorer:
    """It changes nothing once it is made, so threads can share it."""

    def __init__(self, table: Table) -> None:
        self.table, self.tokenizer, self.vocabulary = table, table.tokenizer, table.vocabulary
        self.unknown = self.tokenizer.unknown(self.vocabulary)
        self.context_only = table.order - 1 if self.tokenizer.options.stream else 0  # a stream's first tokens

    @cached_property
    def widths(self) -> Array:
        return self.tokenizer.widths(self.vocabulary)

    def ids(self, tokens: Spans) -> Array:
        ids = self.vocabulary.ids(tokens, self.unknown)
        if self.tokenizer.options.stream:  # a document opens with no token at all, whatever <s> means to the table
            ids[tokens.starts < 0] = self.vocabulary.nothing
        return ids

    def _sums(self, ids: Array, first: int, ends: Array) -> tuple[Array, Array]:
        logs, _ = log_probabilities(self.table, ids, first)
        counts, surprises = np.zeros((4, len(ends)), np.int64), np.empty((2, len(ends)))
        add_up(ids[first:], logs, ends, self.opener, self.unknown, self.widths, counts, surprises)
        return counts, surprises

    @property
    def opener(self) -> int:
        return self.vocabulary.nothing if self.tokenizer.options.stream else self.vocabulary.start

    def documents(self, block: Block) -> tuple[Array, Array]:
        """The whole-number fields of `Score` for each document of a block, and its two surprises."""
        tokens, ends = self.tokenizer.split(self.tokenizer.documents(block), self.tokenizer.document_markers)
        ids = self.ids(tokens)
        counts, surprises = self._sums(ids, 0, ends)
        seen = np.empty(4 * int(np.diff(ends, prepend=0).max()), np.int64)
        count_repeats(ids, ends, self.table.order, self.opener, seen, counts[2])
        return counts, surprises

    def each(self, blocks: Iterable[Block], work: Workspace) -> Iterator[Iterator[Score]]:
        for counts, surprises in work.local_map(self.documents, blocks):
            yield map(tuple.__new__, repeat(Score), zip(*counts.tolist(), *surprises.tolist(), strict=True))

    def _running(self, piece: tuple[str, Block]) -> Spans:
        return self.tokenizer.split(self.tokenizer.running_text(piece), self.tokenizer.markers)[0]

    def running_ids(self, blocks: Iterable[Block], work: Workspace) -> Iterator[Array]:
        return work.local_map(lambda piece: self.ids(self._running(piece)), self.tokenizer.pieces(blocks))

    def _in_context(self, chunks: Iterable[Array]) -> Iterator[tuple[Array, int]]:
        """Each chunk after the ids that lead up to it in a stream, and the index of its first prediction."""
        before = np.empty(0, np.int32)
        for ids in chunks:
            ids = np.concatenate([before, ids])
            before = ids[max(len(ids) - self.context_only, 0) :]
            yield ids, min(self.context_only, len(ids))

    def _total(self, job: tuple[Array, int]) -> list[Any]:
        ids, first = job
        counts, surprises = self._sums(ids, first, np.array([len(ids) - first], np.int32))
        return [*counts[:, 0].tolist(), *surprises[:, 0].tolist()]

    def pooled(self, text: Iterable[Block] | Corpus, work: Workspace) -> Score:
        chunks: Iterable[Array]
        if isinstance(text, Corpus):
            chunks = (chunk[:] for chunk in text.recoded(self.vocabulary, work, self.unknown).chunks)
        else:
            chunks = self.running_ids(text, work)
        totals = work.local_map(self._total, self._in_context(chunks), "Scoring")
        return Score(*map(sum, zip((0, 0, 0, 0, 0.0, 0.0), *totals, strict=True)))

    def one(self, text: str) -> Score:
        ids = self.ids(self._running(("", Documents([text]))))
        return Score(*self._total((ids, min(self.context_only, len(ids)))))

    def explain(self, blocks: Iterable[Block]) -> Iterator[Token]:
        before = np.empty(0, np.int32)
        for piece in self.tokenizer.pieces(blocks):
            tokens = self._running(piece)
            ids = np.concatenate([before, self.ids(tokens)])
            first = min(self.context_only, len(ids))
            logs, orders = log_probabilities(self.table, ids, first)
            if np.isnan(logs).any():
                raise DamagedModelError
            data, skipped = tokens.data.tobytes(), first - len(before)
            rows = (ids[first:], tokens.starts[skipped:], tokens.ends[skipped:], 0.0 - logs * LN10, orders)
            for token, start, end, surprise, order in zip(*(array.tolist() for array in rows), strict=True):
                if token != self.opener:
                    yield Token(
                        data[start:end].decode() if start >= 0 else "</s>", surprise, order, token == self.unknown
                    )
            before = ids[max(len(ids) - self.context_only, 0) :]
