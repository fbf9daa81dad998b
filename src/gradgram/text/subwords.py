"""Tokenizers that have ids of their own: Hugging Face's, SentencePiece's, and bare ids."""

import base64
import json
import re
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from gradgram.errors import GradgramError, extra
from gradgram.runtime.arrays import Array, Int64s
from gradgram.runtime.kernels import frozen
from gradgram.text import spans
from gradgram.text.lists import checked_ids
from gradgram.text.spans import Spans
from gradgram.text.vocabulary import MAX_VOCABULARY
from gradgram.text.word_pieces import FEWEST_LINES, WordEncoder

_PROBE = "Two  CASES, déjà vu: 3 ≠ 四"


def _flattened(lists: list[list[int]]) -> tuple[Int64s, Int64s]:
    """Some lists of ids end to end, and the length of each."""
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    return np.fromiter(chain.from_iterable(lists), np.int64, lengths.sum()), lengths


class Subwords(ABC):
    """`definition` is what a model stores of the tokenizer. It is parsed only when it is needed."""

    def __init__(self, definition: str, name: str) -> None:
        self.definition, self.name = definition, name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition, self.name)

    @staticmethod
    def define(data: bytes) -> str:
        """The definition of a tokenizer's file."""
        return data.decode("utf-8-sig", "replace")

    @abstractmethod
    def _spellings(self) -> list[str]:
        """The token of each id; empty if it has none."""

    @abstractmethod
    def encode(self, texts: list[str]) -> tuple[Spans, Int64s]:
        """The tokens of some texts, end to end, and how many each text has."""

    @abstractmethod
    def join(self, tokens: list[str], special: bool = True) -> str:
        """The text of some tokens, with or without the `special` ones."""

    @property
    def unknown(self) -> str | None:
        """Its own token for what it cannot spell."""
        return None

    def size(self, tokens: list[str]) -> int:
        """The bytes of text that a few tokens stand for."""
        return len(self.join(tokens).encode())

    def same_as(self, other: "Subwords") -> bool:
        return self.definition == other.definition

    @cached_property
    def tokens(self) -> list[str]:
        """By id. An id whose token a vocabulary cannot hold gets a stand-in."""
        return [token if token and "\0" not in token else f"<id:{at}>" for at, token in enumerate(self._spellings())]

    @cached_property
    def listed(self) -> Spans:
        return spans.of_tokens(self.tokens)

    def spans_of(self, ids: Array) -> Spans:
        return Spans(self.listed.data, self.listed.starts[ids], self.listed.ends[ids])

    @cached_property
    def lossless(self) -> bool:
        """Whether text with odd spacing, case and scripts comes back from its tokens unchanged."""
        return self.join(spans.spelled(self.encode([_PROBE])[0])) == _PROBE


class HuggingFace(Subwords):
    """Its definition is the text of a `tokenizer.json`."""

    def _refusal(self, error: Exception) -> GradgramError:
        return GradgramError(f"{self.name} is not a Hugging Face tokenizer ({error}). Give a tokenizer.json file.")

    @cached_property
    def _parsed(self) -> dict[str, Any]:
        try:
            whole: dict[str, Any] = json.loads(self.definition) | {"truncation": None, "padding": None}
            vocabulary = whole["model"]["vocab"]
            if isinstance(vocabulary, dict) and max(vocabulary.values(), default=0) >= MAX_VOCABULARY:
                raise ValueError(f"its ids pass {MAX_VOCABULARY:,}")
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise self._refusal(error) from None
        return whole

    @cached_property
    def _tokenizer(self) -> Any:
        library, definition = extra("tokenizers", "tokenizers"), json.dumps(self._parsed)
        try:
            tokenizer = library.Tokenizer.from_str(definition)
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a step since version 1
        except Exception as error:  # the library raises nothing narrower
            raise self._refusal(error) from None

    def _spellings(self) -> list[str]:
        by_id = {index: token for token, index in self._tokenizer.get_vocab().items()}
        return [by_id.get(index, "") for index in range(max(by_id, default=0) + 1)]

    def encode(self, texts: list[str]) -> tuple[Spans, Int64s]:
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)  # gone since version 1
        try:
            ids, lengths = _flattened([encoding.ids for encoding in encode(texts, add_special_tokens=False)])
        except Exception as error:
            raise GradgramError(f"{self.name} cannot split this text ({error}). Give another tokenizer.") from None
        return self.spans_of(ids), lengths

    def join(self, tokens: list[str], special: bool = True) -> str:
        ids = [index for index in map(self._tokenizer.token_to_id, tokens) if index is not None]
        return str(self._tokenizer.decode(ids, skip_special_tokens=not special))

    @property
    def unknown(self) -> str | None:
        model = self._parsed["model"]
        token = model.get("unk_token") if model.get("unk_id") is None else self._tokenizer.id_to_token(model["unk_id"])
        bytewise = model.get("byte_fallback") or self._byte_level  # then it is never needed, and may name another token
        return token if isinstance(token, str) and not bytewise else None

    @cached_property
    def _byte_level(self) -> bool:
        return "ByteLevel" in json.dumps(self._parsed.get("decoder"))

    def size(self, tokens: list[str]) -> int:
        if self._byte_level:  # a token can be part of a character
            return sum(map(len, tokens))
        return super().size([re.sub("^<0x..>$", "a", token) for token in tokens])

    def same_as(self, other: Subwords) -> bool:
        return isinstance(other, HuggingFace) and self._parsed == other._parsed


class SentencePiece(Subwords):
    """Its definition is a `.model` file in Base64."""

    @staticmethod
    def define(data: bytes) -> str:
        return base64.b64encode(data).decode()

    @cached_property
    def _processor(self) -> Any:
        processor = extra("sentencepiece", "sentencepiece").SentencePieceProcessor()
        try:
            processor.load_from_serialized_proto(base64.b64decode(self.definition))
        except (RuntimeError, ValueError, OSError):
            raise GradgramError(
                f"{self.name} is not a SentencePiece model. Give the .model file that it wrote."
            ) from None
        return processor

    def _spellings(self) -> list[str]:
        return list(self._processor.id_to_piece(list(range(self._processor.get_piece_size()))))

    def _ids(self, texts: list[str]) -> tuple[Int64s, Int64s]:
        # The library lets go of the interpreter while it works, so our own threads share out the blocks.
        return _flattened(self._processor.encode(texts, out_type=int, num_threads=1) if texts else [])

    @cached_property
    def _by_word(self) -> WordEncoder:
        return WordEncoder(self._ids, self.tokens, np.array(self._processor.get_score(list(range(len(self.tokens))))))

    def encode(self, texts: list[str]) -> tuple[Spans, Int64s]:
        ids, lengths = self._by_word(texts) if len(texts) >= FEWEST_LINES else self._ids(texts)
        tokens, unknown = self.spans_of(ids), np.flatnonzero(ids == self._processor.unk_id())
        if not len(unknown):
            return tokens, lengths
        # The piece of what it cannot spell is that text itself. Pieces cost twice as much as ids, so few are asked for.
        owners = lengths.cumsum().searchsorted(unknown, "right")
        again, ranks = np.unique(owners, return_inverse=True)
        pieces = self._processor.encode([texts[at] for at in again.tolist()], out_type=str, num_threads=1)
        places = unknown - (lengths.cumsum() - lengths)[owners]
        more = spans.of_tokens([pieces[rank][at] for rank, at in zip(ranks.tolist(), places.tolist(), strict=True)])
        tokens.starts[unknown], tokens.ends[unknown] = more.starts + len(tokens.data), more.ends + len(tokens.data)
        return tokens._replace(data=frozen(np.concatenate([tokens.data, more.data]))), lengths

    def join(self, tokens: list[str], special: bool = True) -> str:
        return str(self._processor.decode_pieces(tokens)) if tokens else ""

    @property
    def unknown(self) -> str | None:
        return str(self._processor.id_to_piece(self._processor.unk_id()))


class Numerals(Subwords):
    """Ids with no tokenizer: the token of each is its own number. Its definition is how many there are."""

    def _spellings(self) -> list[str]:
        return list(map(str, range(int(self.definition))))

    def encode(self, texts: list[str]) -> tuple[Spans, Int64s]:
        ids, lengths = checked_ids(texts, int(self.definition), lambda _: "The text")
        return self.spans_of(ids), lengths

    def join(self, tokens: list[str], special: bool = True) -> str:
        return " ".join(tokens)
