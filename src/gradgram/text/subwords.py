"""Tokens from a Hugging Face tokenizer."""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gradgram.errors import GradgramError, extra
from gradgram.runtime.arrays import Array
from gradgram.text import spans
from gradgram.text.spans import CLOSE, NO_MARKERS, OPEN, SEQUENCES, Spans
from gradgram.text.vocabulary import MAX_VOCABULARY, START, STOP

_PROBE = "Two  CASES, déjà vu: 3 ≠ 四"


class Subwords:
    """`definition` is the text of a `tokenizer.json`. It is parsed only when text has to be split or joined."""

    def __init__(self, definition: str, name: str) -> None:
        self.definition, self._name = definition, name

    def __reduce__(self) -> tuple[Any, ...]:
        return Subwords, (self.definition, self._name)

    @cached_property
    def _tokenizer(self) -> Any:
        library = extra("tokenizers", "tokenizers")
        try:
            whole = json.loads(self.definition) | {"truncation": None, "padding": None}
            vocabulary = whole["model"]["vocab"]
            if isinstance(vocabulary, dict) and max(vocabulary.values(), default=0) >= MAX_VOCABULARY:
                raise ValueError(f"its ids pass {MAX_VOCABULARY:,}")
            tokenizer = library.Tokenizer.from_str(json.dumps(whole))
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a step since version 1
        except Exception as error:  # the library raises nothing narrower
            raise GradgramError(
                f"{self._name} is not a Hugging Face tokenizer ({error}). Give a tokenizer.json file."
            ) from None

    def _encode(self, texts: list[str]) -> list[list[int]]:
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)  # gone since version 1
        try:
            return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]
        except Exception as error:
            raise GradgramError(f"{self._name} cannot split this text ({error}). Give another tokenizer.") from None

    @cached_property
    def _by_id(self) -> list[str]:
        """Each id's token; empty for an id that is skipped, as literal markers are."""
        ids = self._tokenizer.get_vocab()
        tokens = [""] * (max(ids.values(), default=0) + 1)
        for token, index in ids.items():
            tokens[index] = "" if token in (START, STOP) or "\0" in token else token
        return tokens

    @cached_property
    def _spans(self) -> Spans:
        return spans.of_tokens(self._by_id)

    @property
    def tokens(self) -> list[str]:
        return list(filter(None, self._by_id))

    def find(self, text: str, markers: int) -> tuple[Spans, Array]:
        """As `spans.find`, but the spans point into the tokenizer's own list of tokens."""
        text = text.encode("utf-8", "replace").decode()
        documents = [
            list(filter(None, map(str.strip, document.split("\n")))) if markers == SEQUENCES else [document]
            for document in text.split("\0")
        ]
        sequences = [sequence for document in documents for sequence in document]
        encoded = iter(self._encode(sequences))
        before, after = [OPEN] * (markers != NO_MARKERS), [CLOSE] * (markers == SEQUENCES)
        flat: list[int] = []
        bounds = []
        for document in documents:
            for _ in document:
                flat += before + next(encoded) + after
            bounds.append(len(flat))
        ids = np.array(flat, np.int32)
        starts, ends = (np.append(edge, np.array([CLOSE, OPEN], np.int32))[ids] for edge in self._spans[1:])
        kept = (starts < 0) | (ends > starts)
        return Spans(self._spans.data, starts[kept], ends[kept]), np.append(0, kept.cumsum())[bounds].astype(np.int32)

    def join(self, tokens: list[str]) -> str:
        ids = map(self._tokenizer.token_to_id, tokens)
        return str(self._tokenizer.decode([index for index in ids if index is not None]))

    @cached_property
    def lossless(self) -> bool:
        """Whether text with odd spacing, case and scripts comes back from its tokens unchanged."""
        return bool(self._tokenizer.decode(self._encode([_PROBE])[0]) == _PROBE)

    def widths(self, tokens: Iterable[str]) -> list[int]:
        """The bytes of text that each token stands for. `</s>` stands for a line break, less any space put in front."""
        byte_level = "ByteLevel" in json.dumps(json.loads(self.definition).get("decoder"))

        def width(token: str) -> int:
            if byte_level:
                return len(token)
            return 1 if re.fullmatch("<0x..>", token) else len(token.replace("▁", " ").encode())

        added = sum(width(self._by_id[index]) for index in self._encode([_PROBE])[0]) - len(_PROBE.encode())
        return [1 - added if token == STOP else width(token) for token in tokens]

    def same_as(self, other: "Subwords") -> bool:
        return bool(json.loads(self.definition) == json.loads(other.definition))
