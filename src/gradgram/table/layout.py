"""What a table's numbers must answer, however they are laid out in memory."""

from typing import Protocol

from gradgram.runtime.arrays import Bytes, Float32s, Float64s, Ids, Int64s


class Layout(Protocol):
    """A context is ids in reading order. An id past that of `<s>` matches nothing, so it cuts a context short."""

    @property
    def nbytes(self) -> int: ...

    @property
    def cells(self) -> Int64s:
        """The same numbers as hashed cells, which is what sampling and listing work on."""

    def score(self, ids: Ids, first: int, stride: int, longest: int) -> tuple[Float64s, Bytes]:
        """For each of `ids[first::stride]`: its log10 probability after the ids before it, and the order that matched.

        No n-gram longer than `longest` is used. An id outside the vocabulary gets -inf and order 0.
        """

    def row(self, context: Ids) -> Float64s:
        """The probability of every token."""

    def log_rows(self, contexts: Ids) -> Float32s:
        """Every token's natural log-probability, for each row of `contexts`."""

    def remembered(self, context: Ids) -> int:
        """How many of a context's last ids can change a later probability."""

    def top(self, context: Ids, count: int) -> tuple[Int64s, Float64s]:
        """The likeliest tokens and their log10 probabilities, best first and in id order among equals."""
