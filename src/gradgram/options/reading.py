"""The options that say how files become tokens."""

import codecs
import os
from dataclasses import dataclass
from typing import Literal

from gradgram.errors import GradgramError
from gradgram.options.declare import option, require, require_choice

Unit = Literal["line", "sentence", "stream"]


@dataclass(frozen=True)
class Reading:
    """How files become tokens. A model keeps these rules, bar the encoding, for all the text it is given later."""

    tokens: str = option("word", "word, space, char, or a Hugging Face tokenizer's .json file.", "KIND")
    unit: Unit = option("line", "What one sequence is.")
    lowercase: bool = option(False, "Lower the case of all text.")
    min_count: int = option(1, "Tokens seen fewer times become <unk>.")
    max_vocab: int | None = option(None, "Keep this many of the commonest tokens; the rest become <unk>.")
    closed_vocab: bool = option(False, "No <unk>: a token outside the training and held-out text has probability 0.")
    field: str = option("text", "The field to read from JSONL and Parquet records.", "NAME")
    encoding: str = option("utf-8", "The encoding of the text files.", "NAME")

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokens", os.fspath(self.tokens))
        known = self.tokens in ("word", "space", "char") or self.subwords
        require(known, "tokens", self.tokens, "word, space, char, or a tokenizer's .json file")
        require_choice("unit", self.unit, Unit)
        require(isinstance(self.field, str), "field", self.field, "a field's name")
        require(self.min_count >= 1, "min_count", self.min_count, "1 or more")
        require(self.max_vocab is None or self.max_vocab >= 1, "max_vocab", self.max_vocab, "1 or more")
        if self.closed_vocab and self.limits_vocabulary:
            raise GradgramError("`min_count` and `max_vocab` need the <unk> that `closed_vocab` removes. Drop one.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            require(False, "encoding", self.encoding, "a name such as utf-8, utf-16 or cp1252")

    @property
    def subwords(self) -> bool:
        return self.tokens.lower().endswith(".json")

    @property
    def stream(self) -> bool:
        return self.unit == "stream"

    @property
    def limits_vocabulary(self) -> bool:
        return self.min_count > 1 or self.max_vocab is not None
