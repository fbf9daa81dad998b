"""A text as token ids, with the vocabulary that numbers them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.declare import take
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Ids, Int64s, Mask
from gradgram.runtime.progress import note
from gradgram.runtime.store import Stored
from gradgram.runtime.workspace import Workspace
from gradgram.text import sources, spans
from gradgram.text.numbering import Census, number_block, regrouped
from gradgram.text.sources import Documents, Files
from gradgram.text.tokenizer import Piece, Tokenizer
from gradgram.text.vocabulary import STOP, UNKNOWN, Vocabulary, sorted_order

_WORD_COST, _CHARACTER_COST = 10, 28  # bytes of memory for each character of a line that is being tokenised


@dataclass(frozen=True, eq=False)
class Corpus:
    """Make one with `read` or `Corpus.from_texts`."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    chunks: list[Stored]  # ids; each sequence lies whole in one chunk, from its <s> to its </s>
    counts: Int64s  # how often each token is predicted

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

    def parts(self, held: Mask | int, work: Workspace) -> tuple[Self, Self]:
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
        held: Mask | int = int(0.9 * len(self))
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
        return replace(self, vocabulary=vocabulary, chunks=chunks, counts=regrouped(self.counts, ids, len(vocabulary)))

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


def _read(tokenizer: Tokenizer, work: Workspace, files: Files | None = None, texts: Iterable[str] = ()) -> Corpus:
    names = [] if files is None else sources.expand(files)
    cost = _CHARACTER_COST if tokenizer.mode == spans.CHARACTERS else _WORD_COST
    blocks = sources.from_texts(texts) if files is None else tokenizer.blocks(names, 3 * work.quarter // cost)
    known = [*tokenizer.framing.closing, *([] if tokenizer.options.closed_vocab else [UNKNOWN])]
    known += tokenizer.subwords.tokens if tokenizer.subwords else []

    def huge(piece: Piece) -> bool:
        return not isinstance(piece[1], Documents) and cost * len(piece[1].text) > work.task_bytes

    numbered = work.map(partial(number_block, tokenizer, work.store), tokenizer.pieces(blocks), "Reading", huge=huge)
    census = Census(known, numbered, work)
    if not census.counts.any():
        raise GradgramError(f"There is no text in {', '.join(names[:3]) or 'the input'}. Give some that has words.")
    census.counts[0] += census.sequences  # </s> came first; a stream has no sequences to add
    vocabulary, ids = _choose(census.tokens, census.counts, tokenizer)
    chunks = census.renumbered(vocabulary, ids)
    return Corpus(tokenizer, vocabulary, chunks, regrouped(census.counts, ids, len(vocabulary)))


def _choose(tokens: Vocabulary, counts: Int64s, tokenizer: Tokenizer) -> tuple[Vocabulary, Ids]:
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
