"""The rules that turn text into tokens, the same for training and for all later text."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.reading import Reading
from gradgram.runtime.arrays import Array
from gradgram.runtime.files import reading
from gradgram.text import sources, spans
from gradgram.text.framing import AS_STREAM, IN_SEQUENCES
from gradgram.text.sources import Block, Files, Prose
from gradgram.text.spans import CHARACTERS, SPACED, WORDS, Spans
from gradgram.text.subwords import Subwords
from gradgram.text.vocabulary import STOP, UNKNOWN, Vocabulary

_MODES = {"word": WORDS, "space": SPACED, "char": CHARACTERS}
_ODD_SPACE = re.compile(f"[{spans.ODD_SPACE}]")
_LAST_WORD = re.compile(r".*\w(?=\s)", re.DOTALL)
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)

Piece = tuple[str, Block]  # a block, after any line break that separates it from the document before


class Tokenizer:
    """`definition` is the Hugging Face tokenizer that `options.tokens` names, if it has been read already."""

    def __init__(self, options: Reading, definition: str | None = None) -> None:
        self.options = options
        self.mode = _MODES.get(options.tokens, CHARACTERS)
        self.subwords = None
        if options.subwords:
            if definition is None:
                with reading(options.tokens) as file:
                    definition = file.read().decode("utf-8-sig", "replace")
            self.subwords = Subwords(definition, options.tokens)
        self.framing = AS_STREAM if options.stream else IN_SEQUENCES

    def settings(self) -> dict[str, Any]:
        """What a model's file keeps. The encoding belongs to a file, and the tokenizer's folder to a machine."""
        settings = dataclasses.asdict(self.options) | {"tokens": Path(self.options.tokens).name}
        del settings["encoding"]
        return settings | ({"definition": self.subwords.definition} if self.subwords else {})

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        options = Reading(**{name: value for name, value in settings.items() if name not in ("definition", "encoding")})
        return cls(options, str(settings.get("definition")))  # a model never makes us open a file that it names

    def changed(self, **options: Any) -> "Tokenizer":
        keeps_definition = self.subwords is not None and "tokens" not in options
        definition = self.subwords.definition if self.subwords and keeps_definition else None
        return Tokenizer(dataclasses.replace(self.options, **options), definition)

    def splits_like(self, other: "Tokenizer") -> bool:
        ours, theirs = self.options, other.options
        both = self.subwords and other.subwords and self.subwords.same_as(other.subwords)
        same_tokens = bool(both) if self.subwords else ours.tokens == theirs.tokens
        return same_tokens and (ours.unit, ours.lowercase) == (theirs.unit, theirs.lowercase)

    def unknown(self, vocabulary: Vocabulary) -> int:
        """The id of a token that the vocabulary lacks."""
        return (
            vocabulary.out_of_vocabulary
            if self.options.closed_vocab
            else vocabulary.find(UNKNOWN, vocabulary.out_of_vocabulary)
        )

    def widths(self, vocabulary: Vocabulary) -> Array:
        """The bytes of text that each token stands for; nothing if tokenising loses some of the text."""
        if self.options.lowercase or self.mode != CHARACTERS or (self.subwords and not self.subwords.lossless):
            return np.empty(0, np.int64)
        if self.subwords:
            return np.array(self.subwords.widths(vocabulary), np.int64)
        return np.array([1 if token == STOP else len(token.encode()) for token in vocabulary], np.int64)

    def clean(self, text: str) -> str:
        """One spelling for text that is the same to a reader."""
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if self.options.lowercase:
            text = text.lower()
        if not text.isascii():
            text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
            if self.mode == CHARACTERS:
                text = _ODD_SPACE.sub(" ", text)
        if self.options.unit == "sentence":
            from gradgram.text.sentences import one_per_line  # its patterns take a while to compile

            text = "\0".join(map(one_per_line, text.split("\0")))
        return text

    def split(self, text: str, markers: int) -> tuple[Spans, Array]:
        """The tokens of clean text in which NUL separates documents, and where each document's tokens end."""
        if len(text) > sources.MAX_LINE + 2 * sources.BLOCK:
            raise GradgramError("A text of over 512 MB cannot be tokenised whole. Break it into several.")
        return self.subwords.find(text, markers) if self.subwords else spans.find(text, self.mode, markers)

    def documents(self, block: Block) -> str:
        """A block's clean text, with NUL between its documents."""
        if isinstance(block, Prose):
            return self.clean(block.text.removesuffix("\n").replace("\n", "\0"))
        texts = block.texts()
        text = "\0".join(texts)
        if text.count("\0") >= len(texts):
            text = "\0".join(text.replace("\0", " ") for text in texts)
        return self.clean(text)

    def running_text(self, piece: Piece) -> str:
        """The clean text of one of `pieces`, where documents are not told apart."""
        lead, block = piece
        if isinstance(block, Prose):
            return self.clean(lead + block.text)
        text = self.documents(block)
        return lead + text.replace("\0", "\n") if self.options.stream else text

    def running(self, piece: Piece) -> Spans:
        return self.split(self.running_text(piece), self.framing.markers)[0]

    @staticmethod
    def pieces(blocks: Iterable[Block]) -> Iterator[Piece]:
        lead = ""
        for block in blocks:
            yield (lead if not isinstance(block, Prose) or block.opens_file else ""), block
            lead = "" if isinstance(block, Prose) and block.text.endswith("\n") else "\n"

    @property
    def cut(self) -> Callable[[str], int]:
        """Says where a block of plain text may end: where a sequence does or, in a stream, where a token does."""
        if self.options.unit == "sentence":
            from gradgram.text.sentences import last_sentence_end

            return last_sentence_end
        return _last_token_end if self.options.stream else sources.last_line_end

    def blocks(self, files: Files, longest: int = sources.MAX_LINE) -> Iterator[Block]:
        return sources.from_files(files, self.options, cut=self.cut, longest=longest)


def _last_token_end(text: str) -> int:
    """Before the white space that follows a word, since a subword may start with it; else after any white space."""
    match = _LAST_WORD.match(text) or _LAST_SPACE.match(text)
    return match.end() if match else 0
