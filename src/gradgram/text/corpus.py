"""A text as token ids, with the vocabulary that numbers them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.declare import take
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Array
from gradgram.runtime.progress import note
from gradgram.runtime.store import Store, Stored, discard
from gradgram.runtime.workspace import Workspace
from gradgram.text import sources, spans
from gradgram.text.sources import Block, Documents, Files
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import STOP, UNKNOWN, Vocabulary, sorted_order

_WORD_COST, _CHARACTER_COST = 10, 28  # bytes of memory for each character of a line that is being tokenised
_TOKEN_COST = 240  # bytes of memory for each distinct token, at the peak


@dataclass(frozen=True, eq=False)
class Corpus:
    """Make one with `read` or `Corpus.from_texts`."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    chunks: list[Stored]  # ids; each sequence lies whole in one chunk, from its <s> to its </s>
    counts: Array  # how often each token is predicted

    @classmethod
    def from_texts(cls, texts: Iterable[str], **options: Any) -> "Corpus":
        """Each text is a document, split by `unit`. The options are those of `read`."""
        return _in_memory(options, texts=texts)

    def __len__(self) -> int:
        """The number of tokens, with each `</s>`."""
        return int(self.counts.sum())

    def __repr__(self) -> str:
        options = self.tokenizer.options
        return f"<Corpus of {len(self):,} {options.tokens} tokens by {options.unit}, {len(self.vocabulary):,} distinct>"

    @property
    def sequences(self) -> int:
        return 1 if self.tokenizer.options.stream else int(self.counts[self.vocabulary.stop])

    def parts(self, held: Array | int, work: Workspace) -> tuple[Self, Self]:
        """The text without, and with, the sequences that `held` marks; or a stream before and from a position."""
        kept: list[Stored] = []
        taken: list[Stored] = []
        counts, done = np.zeros_like(self.counts), 0
        for chunk in self.chunks:
            ids = chunk[:]
            if isinstance(held, int):
                mask, done = np.arange(done, done + len(ids)) >= held, done + len(ids)
            else:
                lengths = np.diff(np.flatnonzero(ids == self.vocabulary.start), append=len(ids))
                mask, done = np.repeat(held[done : done + len(lengths)], lengths), done + len(lengths)
            kept.append(work.store.keep(ids[~mask]))
            taken.append(work.store.keep(ids := ids[mask]))
            counts += np.bincount(ids, minlength=len(counts))[: len(counts)]
        return replace(self, chunks=kept, counts=self.counts - counts), replace(self, chunks=taken, counts=counts)

    def split(self, seed: int, work: Workspace) -> tuple["Corpus", "Corpus"]:
        """Training and held-out text: a random tenth of the sequences, or the last tenth of a stream.

        Unless the vocabulary is closed, it becomes that of the training part, so the held-out loss is an honest one.
        """
        held: Array | int = int(0.9 * len(self))
        if not self.tokenizer.options.stream:
            held = np.random.default_rng(seed).permutation(self.sequences) < max(self.sequences // 10, 1)
            held &= self.sequences > 1
        training, held_out = self.parts(held, work)
        if not self.tokenizer.options.closed_vocab:
            vocabulary, _ = _choose(self.vocabulary, training.counts, self.tokenizer)
            return training.recoded(vocabulary, work), held_out.recoded(vocabulary, work)
        return training, held_out

    def recoded(self, vocabulary: Vocabulary, work: Workspace, unknown: int | None = None) -> Self:
        """The same text in the ids of another vocabulary, where a token that it lacks is unknown."""
        unknown = self.tokenizer.unknown(vocabulary) if unknown is None else unknown
        ids = vocabulary.ids(self.vocabulary.spans(), unknown)
        mapping = np.append(ids, np.int32(vocabulary.start))
        chunks = [work.store.keep(mapping[chunk[:]]) for chunk in self.chunks]
        return replace(self, vocabulary=vocabulary, chunks=chunks, counts=_regroup(self.counts, ids, len(vocabulary)))

    def beside(self, other: "Source", work: Workspace) -> tuple["Corpus", "Corpus"]:
        """This text and another, such as held-out text, in one vocabulary. Only a closed vocabulary grows for it."""
        other = read_like(self.tokenizer, other, work)
        if not self.tokenizer.options.closed_vocab:
            return self, other.recoded(self.vocabulary, work)
        seen = [other.vocabulary[index] for index in np.flatnonzero(other.counts).tolist()]
        vocabulary = Vocabulary.of([*self.vocabulary, *seen])
        return self.recoded(vocabulary, work), other.recoded(vocabulary, work)


Source = Corpus | Files


def read(files: Files, **options: Any) -> Corpus:
    """Read text files, JSONL or Parquet, compressed or not; also folders and globs. It takes 4 bytes a token.

    The options are `tokens`, `unit`, `lowercase`, `min_count`, `max_vocab`, `closed_vocab`, `field`, `encoding`
    and `threads`.
    """
    return _in_memory(options, files=files)


def as_corpus(source: Source, options: dict[str, Any], work: Workspace) -> Corpus:
    """A corpus as it is, or files read within the workspace's memory."""
    if not isinstance(source, Corpus):
        return _advise(_read(Tokenizer(Reading(**options)), work, files=source))
    if replace(source.tokenizer.options, **options) != source.tokenizer.options:
        raise GradgramError("This corpus has been read already. Give its text options to read or from_texts.")
    return source


def read_like(tokenizer: Tokenizer, source: Source, work: Workspace) -> Corpus:
    """A text, read by another's rules, with all of its own tokens."""
    if not isinstance(source, Corpus):
        source = _read(tokenizer.changed(min_count=1, max_vocab=None), work, files=source)
    if not tokenizer.splits_like(source.tokenizer):
        raise GradgramError("The two texts were read by different rules. Read both with the same text options.")
    return replace(source, tokenizer=tokenizer)


def _in_memory(options: dict[str, Any], **source: Any) -> Corpus:
    with Workspace(Resources(**take(Resources, options))) as work:
        work.store.room = math.inf  # the corpus outlives the workspace
        return _advise(_read(Tokenizer(Reading(**options)), work, **source))


class _Numbered(NamedTuple):
    """A block in ids of its own. Sorted ids are known only when the input ends, and a pipe cannot be read twice."""

    ids: Stored
    text: Array  # its distinct tokens, joined
    counts: Array
    sequences: int


def _number(tokenizer: Tokenizer, store: Store, piece: tuple[str, Block]) -> _Numbered:
    tokens, _ = tokenizer.split(tokenizer.running_text(piece), tokenizer.markers)
    vocabulary, ids, counts = Vocabulary.intern(tokens, expected=1 << 15)
    return _Numbered(store.keep(ids), vocabulary.text, counts, (len(ids) - int(counts.sum())) // 2)


def _renumber(store: Store, job: tuple[Stored, Array]) -> Stored:
    ids, mapping = job
    return store.keep(mapping.take(ids[:]))


class _Census:
    """All the tokens met so far, numbered as they came. Blocks wait, and join in batches as large as the census."""

    def __init__(self, known: list[str], work: Workspace) -> None:
        self.tokens, _, counts = Vocabulary.intern(spans.of_tokens(known))
        self.counts = counts * 0
        self.blocks: list[tuple[Stored, Stored]] = []  # a block's ids, and what they are in the census
        self._waiting: list[_Numbered] = []
        self._work = work

    def add(self, block: _Numbered) -> None:
        self._waiting.append(block)
        batch = min(max(4 * len(self.tokens), 1 << 21), 2 * self._work.quarter // _TOKEN_COST)
        if sum(len(block.counts) for block in self._waiting) > batch:
            self.settle()

    def settle(self) -> None:
        texts = [self.tokens.text, *(block.text for block in self._waiting)]
        counts = [self.counts, *(block.counts for block in self._waiting)]
        joined = spans.of_joined(np.concatenate([*(text[:-8] for text in texts), np.zeros(8, np.uint8)]))
        expected = len(self.tokens) + (len(joined.starts) - len(self.tokens)) // 3
        self.tokens, ids, _ = Vocabulary.intern(joined, expected)
        size, cure = _TOKEN_COST * len(self.tokens) + 4 * len(self.tokens.text), "Use `tokens` with a subword tokenizer"
        self._work.require(size, f"A vocabulary of {len(self.tokens):,} or more", cure, 3 * self._work.quarter)
        self.counts = _regroup(np.concatenate(counts), ids, len(self.tokens))
        mappings = np.split(ids, np.cumsum([len(part) for part in counts[:-1]]))[1:]
        for block, mapping in zip(self._waiting, mappings, strict=True):
            self.blocks.append((block.ids, self._work.store.keep(mapping.copy())))
        self._waiting = []


def _read(tokenizer: Tokenizer, work: Workspace, files: Files | None = None, texts: Iterable[str] = ()) -> Corpus:
    names = [] if files is None else sources.expand(files)
    cost = _CHARACTER_COST if tokenizer.mode == spans.CHARACTERS else _WORD_COST
    blocks = sources.from_texts(texts) if files is None else tokenizer.blocks(names, 3 * work.quarter // cost)
    markers = [STOP] * (not tokenizer.options.stream) + [UNKNOWN] * (not tokenizer.options.closed_vocab)
    census, sequences = _Census(markers + (tokenizer.subwords.tokens if tokenizer.subwords else []), work), 0

    def huge(piece: tuple[str, Block]) -> bool:
        return not isinstance(piece[1], Documents) and cost * len(piece[1].text) > work.task_bytes

    for block in work.map(partial(_number, tokenizer, work.store), tokenizer.pieces(blocks), "Reading", huge=huge):
        census.add(block)
        sequences += block.sequences
    census.settle()
    if not census.counts.any():
        raise GradgramError(f"There is no text in {', '.join(names[:3]) or 'the input'}. Give some that has words.")
    census.counts[0] += sequences  # </s> came first; a stream has no sequences to add
    vocabulary, ids = _choose(census.tokens, census.counts, tokenizer)

    def jobs() -> Iterator[tuple[Stored, Array]]:
        for numbered, mapping in census.blocks:  # the markers are -2 and -1, so they index from the end
            yield numbered, np.append(ids[mapping[:]], np.array([vocabulary.stop, vocabulary.start], np.int32))

    chunks = []
    for index, chunk in enumerate(work.map(partial(_renumber, work.store), jobs(), "Numbering", len(census.blocks))):
        chunks.append(chunk)
        for stored in census.blocks[index]:
            discard(stored)
        census.blocks[index] = chunk, chunk  # frees the block's first ids
    return Corpus(tokenizer, vocabulary, chunks, _regroup(census.counts, ids, len(vocabulary)))


def _regroup(counts: Array, ids: Array, size: int) -> Array:
    return np.bincount(ids, counts, size)[:size].astype(np.int64)


def _choose(tokens: Vocabulary, counts: Array, tokenizer: Tokenizer) -> tuple[Vocabulary, Array]:
    """The vocabulary that the options leave, and each token's id in it. Ties for the last place go by sorted order."""
    options = tokenizer.options
    markers = tokens.ids([STOP, UNKNOWN])
    markers = markers[markers >= 0]
    kept = counts >= (0 if options.subwords and options.min_count == 1 else options.min_count)
    kept[markers] = False
    chosen = np.flatnonzero(kept)
    if options.max_vocab and len(chosen) > options.max_vocab:
        chosen = chosen[sorted_order(tokens.spans(chosen))]
        chosen = chosen[np.argsort(-counts[chosen], kind="stable")[: options.max_vocab]]
    chosen = np.append(chosen, markers)
    vocabulary, ranks = Vocabulary.sorted(tokens.spans(chosen))
    ids = np.full(len(tokens), tokenizer.unknown(vocabulary), np.int32)
    ids[chosen] = ranks
    return vocabulary, ids


def _advise(corpus: Corpus) -> Corpus:
    """Point out options that are unlikely to be what was meant."""
    options, lines = corpus.tokenizer.options, corpus.sequences
    if options.tokens in ("word", "space") and lines >= 10 and len(corpus) < 2.1 * lines:
        note("Nearly every line is one word. To model their spelling, use `tokens='char'`.")
    elif options.tokens == "word" and (corpus.vocabulary.ids(["<", "unk", ">"]) >= 0).all():
        note("If <unk> in this text marks unknown words, the text is tokenised already: use `tokens='space'`.")
    return corpus
