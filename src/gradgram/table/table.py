"""Everything that a model is made of, and that its file holds."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gradgram.runtime.arrays import Array, Bytes, Float32s, Float64s, Ids, Int64s
from gradgram.runtime.workspace import Workspace
from gradgram.table import lookup
from gradgram.table.hashed import Hashed
from gradgram.table.layout import Layout
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Table:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ngrams: list[int]  # how many are listed at each order
    layout: Layout
    about: dict[str, Any] = field(default_factory=dict)  # how it was made, as JSON
    closed: bool = False  # known to list every prefix and suffix of its n-grams, as an ARPA file must
    zeros: bool = False  # some probability or weight may be exactly 0

    @classmethod
    def empty(cls, tokenizer: Tokenizer, vocabulary: Vocabulary, order: int, **facts: Any) -> Self:
        """The table of a `Draft`. `facts` are its `about`, `closed` and `zeros`."""
        return cls(tokenizer, vocabulary, [0] * order, Hashed(np.empty(0, np.int64), len(vocabulary), order), **facts)

    @property
    def order(self) -> int:
        return len(self.ngrams)

    @property
    def cells(self) -> Int64s:
        return self.layout.cells

    @cached_property
    def hashed(self) -> Hashed:
        """The layout that answers every question. Another is unpacked into it when this is first asked for."""
        return self.layout if isinstance(self.layout, Hashed) else Hashed(self.cells, len(self.vocabulary), self.order)

    def score(self, ids: Ids, first: int = 0) -> tuple[Float64s, Bytes]:
        """For each id from `first` on: its log10 probability after those before it, and the order that matched."""
        return self.layout.score(ids, first, 1, self.order)

    def score_ngrams(self, ngrams: Array) -> tuple[Float64s, Bytes]:
        """The same for the last id of each row of `ngrams`, after the others in that row."""
        length = ngrams.shape[1]
        return self.layout.score(np.array(ngrams, np.int32).ravel(), length - 1, length, min(length, self.order))

    def backoffs(self, contexts: Array) -> Float32s:
        """The log10 back-off weight of each row of `contexts`; 0 for one that is not listed."""
        return lookup.backoffs(self.cells, len(self.vocabulary), contexts)


class Draft(NamedTuple):
    """A table whose cells are still to come, so that they can go straight to a file. They fill in its `ngrams`."""

    table: Table
    pieces: Iterable[Int64s]
    entries: int  # about how many n-grams they hold

    def finished(self, work: Workspace) -> Table:
        cells = _collect(self.pieces, self.entries, work)
        return replace(self.table, layout=Hashed(cells, len(self.table.vocabulary), self.table.order))


def _collect(pieces: Iterable[Int64s], entries: int, work: Workspace) -> Int64s:
    """The cells of about `entries` n-grams as one array: in memory if they fit, else in a file that has no name."""
    cells, used, pieces = np.empty(int(min(4 * entries + 4096, work.store.room // 8)), np.int64), 0, iter(pieces)
    if 2 * entries > len(cells):
        cells = cells[:0].copy()
    for piece in pieces:
        if used + len(piece) > len(cells):
            with work.store.writing(), tempfile.TemporaryFile(dir=work.store.folder.parent) as file:
                file.writelines([cells[:used].data, piece.data])
                del cells
                file.writelines(piece.data for piece in pieces)
                file.flush()
                return np.asarray(np.memmap(file, np.int64, "r"))
        cells[used : used + len(piece)] = piece
        used += len(piece)
    work.store.hold(cells := cells[:used])
    return cells  # pages that were never written take no memory
