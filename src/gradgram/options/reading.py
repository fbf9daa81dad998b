"""The options that say how files become tokens."""

import codecs
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from gradgram.errors import GradgramError
from gradgram.options.declare import option, require, require_choice

Unit = Literal["line", "sentence", "stream"]
MAX_VOCABULARY = 30_000_000


@dataclass(frozen=True)
class Reading:
    """How files become tokens. A model keeps these rules, except the encoding, for all the text it is given later."""

    tokens: str = option("word", "word, space, char, ids, or a tokenizer's .json or .model file.", "KIND")
    unit: Unit = option("line", "What one sequence is.")
    lowercase: bool = option(False, "Lower the case of all text.")
    min_count: int = option(1, "Tokens seen fewer times become <unk>.")
    max_vocab: int | None = option(None, "Keep this many of the commonest tokens; the rest become <unk>.")
    vocab: str | os.PathLike[str] | Iterable[str] | None = option(
        None, "The words to list, seen or not: one a line, or a lexicon. All others become <unk>.", "FILE"
    )
    vocab_size: int | None = option(None, "How many ids there are, when the tokens are ids.", "N")
    closed_vocab: bool = option(False, "No <unk>: a token outside the training and held-out text has probability 0.")
    field: str = option("text", "The field to read from JSON, CSV and Parquet records.", "NAME")
    encoding: str = option("utf-8", "The encoding of the text files.", "NAME")

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokens", os.fspath(self.tokens))
        known = self.tokens in ("word", "space", "char", "ids") or self.subwords
        require(known, "tokens", self.tokens, "word, space, char, ids, or a tokenizer's .json or .model file")
        require_choice("unit", self.unit, Unit)
        require(isinstance(self.field, str), "field", self.field, "a field's name")
        require(self.min_count >= 1, "min_count", self.min_count, "1 or more")
        require(self.max_vocab is None or self.max_vocab >= 1, "max_vocab", self.max_vocab, "1 or more")
        if not isinstance(self.vocab, str | os.PathLike | None):
            object.__setattr__(self, "vocab", tuple(self.vocab))
        if self.vocab is not None and (self.min_count > 1 or self.max_vocab):
            raise GradgramError("`vocab` gives the vocabulary that `min_count` and `max_vocab` would choose. Drop one.")
        if self.closed_vocab and self.limits_vocabulary:
            raise GradgramError(
                "`min_count`, `max_vocab` and `vocab` need the <unk> that `closed_vocab` removes. Drop one."
            )
        if self.tokens == "ids":
            self._check_ids()
        elif self.vocab_size is not None:
            raise GradgramError("`vocab_size` is for `tokens='ids'`. To limit other tokens, use `max_vocab`.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            require(False, "encoding", self.encoding, "a name such as utf-8, utf-16 or cp1252")

    def _check_ids(self) -> None:
        if self.vocab_size is None:
            raise GradgramError("`tokens='ids'` needs to know how many ids there are. Add `vocab_size`.")
        require(1 <= self.vocab_size < MAX_VOCABULARY, "vocab_size", self.vocab_size, f"1 to {MAX_VOCABULARY - 1:,}")
        if self.limits_vocabulary or self.lowercase or self.unit == "sentence":
            raise GradgramError(
                "Ids are used as they are. Drop `min_count`, `max_vocab`, `vocab`, `lowercase` and `unit='sentence'`."
            )

    @property
    def subwords(self) -> bool:
        """Whether `tokens` names a tokenizer's file."""
        return self.tokens.lower().endswith((".json", ".model"))

    @property
    def stream(self) -> bool:
        return self.unit == "stream"

    @property
    def limits_vocabulary(self) -> bool:
        return self.min_count > 1 or self.max_vocab is not None or self.vocab is not None
