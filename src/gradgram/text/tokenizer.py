"""The rules that turn text into tokens, the same for training and for all later text."""

import dataclasses
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.reading import Reading
from gradgram.runtime.arrays import Ids, Int32s, Int64s
from gradgram.runtime.files import reading
from gradgram.text import lexicon, lists, sources, spans
from gradgram.text.blocks import Block, Documents, IdRun, Prose, with_line_feeds
from gradgram.text.characters import ASCII_SPACE, ODD_SPACE
from gradgram.text.framing import AS_STREAM, IN_SEQUENCES, framed
from gradgram.text.inputs import Files
from gradgram.text.spans import CHARACTERS, OLD_SPACED, OLD_WORDS, SEQUENCES, SPACED, WORDS, Spans
from gradgram.text.subwords import HuggingFace, Numerals, SentencePiece, Subwords
from gradgram.text.vocabulary import CAPITAL_UNKNOWN, START, STOP, UNKNOWN, Vocabulary
from gradgram.text.words import straightened

# A model keeps the version of the rules that it was made with. Version 1 normalised the text for every kind of token,
# cut words at most symbols, and sorted a tokenizer's tokens.
RULES = 2
_MODES = {"word": {1: OLD_WORDS, 2: WORDS}, "space": {1: OLD_SPACED, 2: SPACED}}
_NOT_STORED = ("encoding", "vocab")  # the first belongs to a file, and the second has become the vocabulary
_RUN = 1 << 18  # ids in a block
_ODD_SPACE = re.compile(f"[{ODD_SPACE}]")
_LAST_WORD = re.compile(rf".*\w(?=[{ASCII_SPACE}])", re.DOTALL)
_LAST_SPACE = re.compile(rf".*[{ASCII_SPACE}]", re.DOTALL)

Piece = tuple[str, Block]  # a block, after any line break that separates it from the document before


class Split(NamedTuple):
    """Some documents as tokens."""

    tokens: Spans
    ends: Int32s  # where each document's tokens end
    sizes: Int64s | int = 0  # each document's bytes, for subwords, whose spellings do not give them

    @property
    def size(self) -> int:
        return int(np.sum(self.sizes))


class Tokenizer:
    """`definition` is that of the tokenizer that `options.tokens` names, if it has been read already."""

    def __init__(self, options: Reading, definition: str | None = None, rules: int = RULES) -> None:
        self.options, self.rules = options, rules
        self.framing = AS_STREAM if options.stream else IN_SEQUENCES
        self.mode = _MODES[options.tokens][rules] if options.tokens in _MODES else CHARACTERS
        self.subwords: Subwords | None = None
        if options.tokens == "ids":
            self.subwords = Numerals(str(options.vocab_size), "ids")
        elif options.subwords:
            kind = SentencePiece if options.tokens.lower().endswith(".model") else HuggingFace
            if definition is None:
                with reading(options.tokens) as file:
                    definition = kind.define(file.read())
            self.subwords = kind(definition, options.tokens)
        self.verbatim = rules > 1 and options.tokens not in ("word", "char")  # the text is not normalised
        self.own_ids = self.verbatim and self.subwords is not None  # id i is the id i of `subwords`
        self.capital_unknown = rules > 1 and not (self.subwords or options.closed_vocab)  # <UNK> is <unk>
        self.fixed_vocabulary = options.vocab is not None or (self.own_ids and not options.limits_vocabulary)

    def settings(self) -> dict[str, Any]:
        """What a model's file keeps. A tokenizer's folder belongs to a machine."""
        settings = {name: value for name, value in vars(self.options).items() if name not in _NOT_STORED}
        settings |= {"tokens": Path(self.options.tokens).name, "rules": self.rules}
        return settings | ({"definition": self.subwords.definition} if self.subwords and self.options.subwords else {})

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """A model never makes us open a file that it names."""
        options = {name: value for name, value in settings.items() if name not in ("definition", "rules", *_NOT_STORED)}
        if (rules := settings.get("rules", 1)) not in range(1, RULES + 1):
            raise ValueError(f"text rules of version {rules}")
        return cls(Reading(**options), str(settings.get("definition")), rules)

    def changed(self, **options: Any) -> "Tokenizer":
        """The same rules with other options. To name the `tokens` is to ask for today's rules."""
        if "tokens" in options:
            options.setdefault("vocab_size", self.options.vocab_size if options["tokens"] == "ids" else None)
            return Tokenizer(dataclasses.replace(self.options, **options))
        definition = self.subwords.definition if self.subwords else None
        return Tokenizer(dataclasses.replace(self.options, **options), definition, self.rules)

    def unlimited(self, **options: Any) -> "Tokenizer":
        """The same rules, for a text that is to keep all its tokens."""
        return self.changed(min_count=1, max_vocab=None, vocab=None, **options)

    def splits_like(self, other: "Tokenizer") -> bool:
        ours, theirs = self.options, other.options
        same_rules = self.rules == other.rules or ours.tokens == "char"  # characters have never changed
        same = (
            self.subwords.same_as(other.subwords) if self.subwords and other.subwords else ours.tokens == theirs.tokens
        )
        return same and same_rules and (ours.unit, ours.lowercase) == (theirs.unit, theirs.lowercase)

    @property
    def markers(self) -> list[str]:
        """Those that a vocabulary needs. One that lists all of a tokenizer's tokens needs no `<unk>`."""
        complete = self.own_ids and not self.options.limits_vocabulary
        return [*self.framing.closing, *([] if self.options.closed_vocab or complete else [UNKNOWN])]

    def given_tokens(self) -> list[str]:
        """The tokens that are known before any text is read: the words of `vocab`, or else a tokenizer's."""
        if self.options.vocab is not None:
            words = lexicon.words_of(self.options.vocab, self.options.encoding, self.verbatim)
            if self.options.tokens == "char" and isinstance(self.options.vocab, str | os.PathLike):
                words += " " if self.framing.opening else " \n"  # a file of one token a line cannot list these
            words = self.normalised("\0".join(words)).split("\0")
            return [word for word in dict.fromkeys(words) if word not in ("", START, STOP, UNKNOWN, CAPITAL_UNKNOWN)]
        tokens = self.subwords.tokens if self.subwords else []
        return tokens if self.own_ids else [token for token in tokens if token not in (START, STOP)]

    def vocabulary(self, tokens: Spans | Iterable[str]) -> Vocabulary:
        """Some tokens as a model's vocabulary: sorted, except that all of a tokenizer's come first, at its own ids."""
        tokens = tokens if isinstance(tokens, Spans) else spans.of_tokens(list(dict.fromkeys(tokens)))
        vocabulary = Vocabulary.sorted(tokens)
        if self.own_ids and self.subwords and (own := vocabulary.ids(self.subwords.listed)).min() >= 0:
            order = np.append(own, np.setdiff1d(np.arange(len(vocabulary)), own))
            return Vocabulary.intern(vocabulary.spans(order))[0]
        return vocabulary

    def check_ids(self, vocabulary: Vocabulary) -> None:
        """Refuse ids from a user where they could be taken for a tokenizer's, and are not."""
        if self.own_ids and self.subwords:
            own = self.subwords.listed.data[:-8]
            if not np.array_equal(own, vocabulary.text[: len(own)]):
                raise GradgramError(
                    "This model's ids are not its tokenizer's: its vocabulary was limited, or came from another tool. "
                    "Give tokens, or build it with the whole vocabulary."
                )

    def unknown(self, vocabulary: Vocabulary) -> int:
        """The id of a token that the vocabulary lacks: that of `<unk>`, or of the tokenizer's own unknown token."""
        if self.options.closed_vocab:
            return vocabulary.out_of_vocabulary
        own = self.own_ids and UNKNOWN not in vocabulary and self.subwords and self.subwords.unknown
        return vocabulary.find(own or UNKNOWN, vocabulary.out_of_vocabulary)

    def stop(self, vocabulary: Vocabulary) -> int:
        """The id that ends a sequence, or `padding` if none does."""
        ordinary = not self._skips_literal_markers and self.subwords and STOP in self.subwords.tokens
        return vocabulary.padding if ordinary else vocabulary.stop

    @property
    def _skips_literal_markers(self) -> bool:
        """In a stream, a tokenizer's own `<s>` and `</s>` are tokens like any other."""
        return not (self.own_ids and self.options.stream)

    @cached_property
    def counts_bytes(self) -> bool:
        """Whether a score has bits per byte. Words lose their spacing, and ids have no text."""
        if self.options.lowercase or self.mode != CHARACTERS or self.options.tokens == "ids":
            return False
        return self.subwords is None or self.own_ids or self.subwords.lossless

    def widths(self, vocabulary: Vocabulary) -> Int64s:
        """The bytes of text that each token stands for, if its spelling gives them. `</s>` stands for a line break."""
        if self.subwords or not self.counts_bytes:
            return np.empty(0, np.int64)
        return np.array([1 if token == STOP else len(token.encode()) for token in vocabulary], np.int64)

    def normalised(self, text: str) -> str:
        """One spelling for text that is the same to a reader, unless it must arrive as it is."""
        if self.options.lowercase:
            text = text.lower()
        if self.verbatim or text.isascii():
            return text
        text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
        if self.mode == CHARACTERS:
            return _ODD_SPACE.sub(" ", text)
        return straightened(text) if self.mode == WORDS else text

    def clean(self, text: str) -> str:
        """Normalised text with a line for each sequence. NUL separates documents."""
        if self.options.lowercase or "\r" in text or not text.isascii():  # two calls would show in a short text's score
            text = self.normalised(with_line_feeds(text))
        if self.options.unit == "sentence":
            from gradgram.text.sentences import one_per_line  # its patterns take a while to compile

            text = "\0".join(one_per_line(document, self.mode == SPACED) for document in text.split("\0"))
        return text

    @property
    def changes_ascii(self) -> bool:
        """Whether `clean` can change a text of ASCII whose line breaks are line feeds."""
        return self.options.lowercase or self.options.unit == "sentence"

    def clean_one(self, text: str) -> str:
        return self.clean(text.removeprefix("\ufeff").replace("\0", " "))

    def split(self, text: str, markers: int) -> Split:
        """The tokens of clean text."""
        if len(text) > sources.MAX_LINE + 2 * sources.BLOCK:
            raise GradgramError("A text of over 512 MB cannot be tokenised whole. Break it into several.")
        if not self.subwords:
            return Split(*spans.find(text, self.mode, markers))
        documents = [self._sequences(part, markers) for part in text.encode("utf-8", "replace").decode().split("\0")]
        sequences = [sequence for document in documents for sequence in document]
        tokens, bounds = framed(*self.subwords.encode(sequences), markers, self._skips_literal_markers)
        lasts = np.cumsum(list(map(len, documents)))
        sizes = np.cumsum([0, *(len(sequence.encode()) + (markers == SEQUENCES) for sequence in sequences)])
        return Split(tokens, bounds[lasts].astype(np.int32), np.diff(sizes[lasts], prepend=0) * self.counts_bytes)

    def _sequences(self, document: str, markers: int) -> list[str]:
        if markers != SEQUENCES:
            return [document]
        lines = document.split("\n")
        return (
            [line for line in lines if line.strip(ASCII_SPACE)]
            if self.verbatim
            else [*filter(None, map(str.strip, lines))]
        )

    def listed_ids(self, block: Block, values: list[Any] | None = None) -> tuple[Ids, Int64s]:
        """The ids of a block whose documents are lists of them, and the length of each."""
        if isinstance(block, IdRun) and not self.options.stream:
            raise GradgramError(f"{block.path} is one stream of ids, with no sequences. Use `unit='stream'`.")
        size = self.options.vocab_size or len(self.subwords.tokens if self.subwords else ())
        return lists.checked_ids(values or block.values(), size, block.place, getattr(block, "first", 0))

    def _of_lists(self, block: Block, values: list[Any], markers: int) -> Split:
        """Documents that are given as tokens or as ids. Each is one sequence, and arrives as it is."""
        first = next((value[0] for value in values if lists.is_list(value) and len(value)), None)
        if self.subwords and (self.options.tokens == "ids" or not isinstance(first, str)):
            ids, lengths = self.listed_ids(block, values)
            tokens = self.subwords.spans_of(ids)
        else:
            words, lengths = lists.checked_tokens(values, block.place)
            tokens = spans.of_tokens(list(map(str.lower, words)) if self.options.lowercase else words)
        tokens, bounds = framed(tokens, lengths[lengths > 0], markers, self._skips_literal_markers)
        return Split(tokens, bounds[np.cumsum(lengths > 0)].astype(np.int32))

    def _split_block(self, block: Block, markers: int, lead: str | None = None) -> Split:
        """With a `lead`, the block is running text, in which documents are not told apart."""
        if isinstance(block, Prose) and self.options.tokens != "ids":
            text = block.text.removesuffix("\n").replace("\n", "\0") if lead is None else lead + block.text
            return self.split(self.clean(text), markers)
        values = block.values()
        kinds = set(map(type, values))
        # A list in a record could as well be of paragraphs, so there it takes `tokens` to say that it is of tokens.
        takes_lists = self.verbatim or isinstance(block, Documents)
        if self.options.tokens == "ids" or (takes_lists and kinds - {str} and any(map(lists.is_list, values))):
            return self._of_lists(block, values, markers)
        texts = values if kinds <= {str} else block.texts()
        text = "\0".join(texts)
        if text.count("\0") >= len(texts):
            text = "\0".join(text.replace("\0", " ") for text in texts)
        text = self.clean(text.removeprefix("\ufeff").replace("\0\ufeff", "\0"))
        return self.split(
            lead + text.replace("\0", "\n") if lead is not None and self.options.stream else text, markers
        )

    def documents(self, block: Block) -> Split:
        if isinstance(block, IdRun):
            raise GradgramError(f"{block.path} is one stream of ids, with no documents. Give a list for each document.")
        return self._split_block(block, self.framing.document_markers)

    def running(self, piece: Piece) -> Split:
        lead, block = piece
        return self._split_block(block, self.framing.markers, lead)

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
        if self.options.stream:
            return _last_word_end if self.subwords else _last_line_or_word_end
        return sources.last_line_end

    def blocks(self, files: Files, longest: int = sources.MAX_LINE) -> Iterator[Block]:
        return sources.from_files(files, self.options, cut=self.cut, longest=longest)

    def blocks_of(self, texts: Any) -> Iterator[Block]:
        """The blocks of what Python gives: documents, or one run of ids."""
        ids = lists.as_array(texts)
        if ids is None or ids.ndim != 1:
            return sources.from_texts(texts if ids is None else ids)
        if not (self.subwords and self.options.stream):
            return sources.from_texts([ids])
        return (IdRun(ids[low : low + _RUN], "The array", low) for low in range(0, len(ids), _RUN))


def _last_word_end(text: str) -> int:
    """Before the white space that follows a word, since a subword may start with it; else after any white space."""
    match = _LAST_WORD.match(text) or _LAST_SPACE.match(text)
    return match.end() if match else 0


def _last_line_or_word_end(text: str) -> int:
    return text.rfind("\n") + 1 or _last_word_end(text)  # the rules for words look back along a line
