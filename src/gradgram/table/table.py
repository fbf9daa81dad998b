"""Everything that a model is made of, and that its file holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import frozen
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Table:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ngrams: list[int]  # how many are listed at each order
    cells: Array
    about: dict[str, Any] = field(default_factory=dict)  # how it was made, as JSON
    closed: bool = False  # known to list every prefix and suffix of its n-grams, as an ARPA file must
    zeros: bool = False  # some probability or weight may be exactly 0

    def __post_init__(self) -> None:
        frozen(self.cells)

    @classmethod
    def empty(cls, tokenizer: Tokenizer, vocabulary: Vocabulary, order: int, **facts: Any) -> Self:
        """The table of a `Draft`. `facts` are its `about`, `closed` and `zeros`."""
        return cls(tokenizer, vocabulary, [0] * order, np.empty(0, np.int64), **facts)

    @property
    def order(self) -> int:
        return len(self.ngrams)


class Draft(NamedTuple):
    """A table whose cells are still to come, so that they can go straight to a file. They fill in its `ngrams`."""

    table: Table
    pieces: Iterable[Array]
    entries: int  # about how many n-grams they hold
