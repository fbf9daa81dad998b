"""A text as token ids, with the vocabulary that numbers them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.checked import checked, given
from gradgram.options.reading import Reading, Unit
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Array, Ids, Int64s, Mask
from gradgram.runtime.files import PathLike, suffix
from gradgram.runtime.progress import note
from gradgram.runtime.store import Stored
from gradgram.runtime.workspace import Workspace
from gradgram.text import inputs, lists, parts, spans
from gradgram.text.blocks import IdRun
from gradgram.text.inputs import Chosen, Files
from gradgram.text.numbering import Census, number_block, regrouped
from gradgram.text.spans import NO_MARKERS
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import CAPITAL_UNKNOWN, START, STOP, UNKNOWN, Vocabulary, sorted_order


@dataclass(frozen=True, eq=False)
class Corpus:
    """A text as token ids. Make one with `read`, `Corpus.from_texts` or `Corpus.from_ids`."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    chunks: list[Stored]  # ids; each sequence lies whole in one chunk, from its <s> to its </s>
    counts: Int64s  # how often each token is predicted
    size: int = 0  # of the text in bytes, if the tokenizer counts them
    lossy: bool = False  # the options turned some of its tokens into <unk>

    @staticmethod
    @checked
    def from_texts(
        texts: Iterable[str | Sequence[str] | None],
        *,
        tokens: PathLike = Reading.tokens,
        unit: Unit = Reading.unit,
        lowercase: bool = Reading.lowercase,
        min_count: int = Reading.min_count,
        max_vocab: int | None = None,
        vocab: PathLike | Iterable[str] | None = None,
        vocab_size: int | None = None,
        closed_vocab: bool = Reading.closed_vocab,
        field: str = Reading.field,
        encoding: str = Reading.encoding,
        threads: int | None = None,
        memory: str | int | None = None,
    ) -> "Corpus":
        """Each item is a document: a string, which is split as `read` splits a file, or one sequence's tokens."""
        return _in_memory(given(Reading), given(Resources), texts=texts)

    @staticmethod
    @checked
    def from_ids(
        ids: Array | Iterable[int] | Iterable[Iterable[int]],
        vocab_size: int,
        *,
        unit: Unit | None = None,
        threads: int | None = None,
    ) -> "Corpus":
        """Token ids from 0 to `vocab_size - 1`. A flat array or list is a stream; else each row is a sequence."""
        if isinstance(ids, Iterator):
            first = list(islice(ids, 1))
            ids = [*first, *ids] if lists.as_array(first) is not None else chain(first, ids)
        array = lists.as_array(ids)
        if isinstance(ids, np.ndarray) and ids.dtype != object and (array is None or array.ndim > 2):
            raise GradgramError(
                f"`ids` cannot be {ids.dtype} of shape {ids.shape}. Give whole numbers, in one or two dimensions."
            )
        unit = unit or ("stream" if array is not None and array.ndim == 1 else "line")
        options = {"tokens": "ids", "vocab_size": vocab_size, "unit": unit}
        return _in_memory(options, given(Resources), texts=ids if array is None else array)

    def __len__(self) -> int:
        """The number of tokens, with each `</s>`."""
        return int(self.counts.sum())

    def __repr__(self) -> str:
        options = self.tokenizer.options
        kind = "ids" if options.tokens == "ids" else f"{options.tokens} tokens"
        return f"<Corpus of {len(self):,} {kind} by {options.unit}, {len(self.vocabulary):,} distinct>"

    @property
    def sequences(self) -> int:
        return int(self.counts[self.vocabulary.stop]) if self.tokenizer.framing.closing else 1

    @property
    def ids(self) -> Ids:
        """A new array of every token's index in `vocabulary`, with each `</s>`. `<s>` has none, and is left out."""
        return np.concatenate([(ids := chunk[:])[ids != self.vocabulary.start] for chunk in self.chunks])

    @checked
    def count(self, text: str | Sequence[str] | Sequence[int] | Array) -> int:
        """How often some text, or a list of tokens or ids, occurs. It may start with `<s>` and end with `</s>`."""
        run, found, ids = self._run(text), 0, np.empty(0, np.int32)
        for chunk in self.chunks:
            ids = np.concatenate([ids[max(len(ids) - len(run) + 1, 0) :], chunk[:]])  # a run can span two chunks
            starts = np.flatnonzero(ids[: max(len(ids) - len(run) + 1, 0)] == run[0])
            for offset in range(1, len(run)):
                starts = starts[ids[starts + offset] == run[offset]]
            found += len(starts)
        return found

    def _run(self, text: Any) -> Ids:
        """The ids to look for, with -1 for a token that the text lacks."""
        tokenizer, vocabulary = self.tokenizer, self.vocabulary
        if isinstance(text, str):
            opens = [token for token in tokenizer.framing.opening if text.lstrip().startswith(token)]
            closes = [token for token in tokenizer.framing.closing if text.rstrip().endswith(token)]
            text = text.lstrip().removeprefix(START) if opens else text
            text = text.rstrip().removesuffix(STOP) if closes else text
            tokens = [*opens, *spans.spelled(tokenizer.split(tokenizer.clean_one(text), NO_MARKERS).tokens), *closes]
        elif lists.as_array(text) is not None:
            tokens = [vocabulary[at] for at in lists.checked_ids([text], len(vocabulary), lambda _: "`text`")[0]]
        else:
            tokens, _ = lists.checked_tokens([text], lambda _: "`text`")
        if not tokens:
            raise GradgramError(f"There is no token in {text!r:.60}. Give one or more to count.")
        run = vocabulary.ids(tokens)
        if tokenizer.framing.opening:
            run[[token == START for token in tokens]] = vocabulary.start
        if self.lossy and run.min() < 0:
            raise GradgramError(
                f"{tokens[run.argmin()]!r} is not in this corpus's vocabulary, so it can only be counted as <unk>. "
                "Read the text without `min_count`, `max_vocab` or `vocab`."
            )
        return run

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
        part = replace(self, size=0)
        return replace(part, chunks=kept, counts=self.counts - counts), replace(part, chunks=taken, counts=counts)

    def split(self, seed: int, work: Workspace) -> tuple["Corpus", "Corpus"]:
        """Training and held-out text: a random tenth of the sequences, or the last tenth of a stream.

        A vocabulary that is neither closed nor given becomes the training part's, so that the held-out loss is honest.
        """
        held: Mask | int = int(0.9 * len(self))
        if self.tokenizer.framing.closing:
            held = np.random.default_rng(seed).permutation(self.sequences) < max(self.sequences // 10, 1)
            held &= self.sequences > 1
        training, held_out = self.parts(held, work)
        if not (self.tokenizer.options.closed_vocab or self.tokenizer.fixed_vocabulary):
            vocabulary = _choose(self.vocabulary, training.counts, self.tokenizer)
            return training.recoded(vocabulary, work), held_out.recoded(vocabulary, work)
        return training, held_out

    def recoded(self, vocabulary: Vocabulary, work: Workspace, unknown: int | None = None) -> Self:
        """The same text in the ids of another vocabulary, where a token that it lacks is unknown."""
        self.check_against(vocabulary)
        unknown = self.tokenizer.unknown(vocabulary) if unknown is None else unknown
        ids = vocabulary.ids(self.vocabulary.spans(), unknown)
        mapping = np.append(ids, np.int32(vocabulary.start))
        chunks = [work.store.keep(mapping[chunk[:]]) for chunk in self.chunks]
        return replace(self, vocabulary=vocabulary, chunks=chunks, counts=regrouped(self.counts, ids, len(vocabulary)))

    def check_against(self, vocabulary: Vocabulary) -> None:
        """Refuse a vocabulary that may hold a token that this text has lost to `<unk>`."""
        lacked = np.flatnonzero(self.vocabulary.ids(vocabulary.spans()) < 0).tolist() if self.lossy else []
        if any(vocabulary[index] not in (STOP, UNKNOWN) for index in lacked):
            raise GradgramError(
                "This corpus has <unk> in place of words that the model may know. "
                "Read it without `min_count`, `max_vocab` or `vocab`, or give its files."
            )

    def beside(self, other: "Source", work: Workspace) -> tuple["Corpus", "Corpus"]:
        """This text and another, such as held-out text, in one vocabulary. Only a closed vocabulary grows for it."""
        other = read_like(self.tokenizer, other, work)
        if not self.tokenizer.options.closed_vocab:
            return self, other.recoded(self.vocabulary, work)
        seen = [other.vocabulary[index] for index in np.flatnonzero(other.counts).tolist()]
        vocabulary = self.tokenizer.vocabulary([*self.vocabulary, *seen])
        return self.recoded(vocabulary, work), other.recoded(vocabulary, work)


Source = Corpus | Files


@checked
def read(
    files: Files,
    *,
    tokens: PathLike = Reading.tokens,
    unit: Unit = Reading.unit,
    lowercase: bool = Reading.lowercase,
    min_count: int = Reading.min_count,
    max_vocab: int | None = None,
    vocab: PathLike | Iterable[str] | None = None,
    vocab_size: int | None = None,
    closed_vocab: bool = Reading.closed_vocab,
    field: str = Reading.field,
    encoding: str = Reading.encoding,
    threads: int | None = None,
    memory: str | int | None = None,
) -> Corpus:
    """Read files, folders or globs into memory, at 4 bytes a token.

    `tokens` is "word", "space", "char", "ids" (with `vocab_size`), or a tokenizer's `.json` or `.model` file. `unit`
    says what one sequence is. Tokens that are seen fewer than `min_count` times, are not among the `max_vocab`
    commonest, or are not in `vocab` (a file or a list of words) become `<unk>`, which `closed_vocab` leaves out.
    `field` is the field to read from records.
    """
    return _in_memory(given(Reading), given(Resources), files=files)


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
        source = _read(tokenizer.unlimited(), work, files=source)
    if not tokenizer.splits_like(source.tokenizer):
        raise GradgramError("The two texts were read by different rules. Read both with the same text options.")
    return replace(source, tokenizer=tokenizer)


def _in_memory(
    reading: dict[str, Any], resources: dict[str, Any], files: Files | None = None, texts: Any = ()
) -> Corpus:
    tokenizer = Tokenizer(Reading(**reading))
    names = None if files is None else inputs.to_learn_from(files, tokenizer.options)
    with Workspace(Resources(**resources)) as work:
        work.store.room = math.inf  # the corpus outlives the workspace
        return _advise(_read(tokenizer, work, names, texts))


def _read(tokenizer: Tokenizer, work: Workspace, files: Files | None = None, texts: Any = ()) -> Corpus:
    names = Chosen() if files is None else inputs.choose(files, tokenizer.options)
    arrays = [name for name in names if tokenizer.options.tokens == "ids" and suffix(name) in (".bin", ".npy")]
    if arrays and isinstance(next(tokenizer.blocks(arrays[0]), None), IdRun):  # a flat array has no sequences
        tokenizer = tokenizer.changed(unit="stream")
    known, number = [*tokenizer.markers, *tokenizer.given_tokens()], partial(number_block, tokenizer, work.store)
    if files is None:
        numbered = work.map(number, tokenizer.pieces(tokenizer.blocks_of(texts)), "Reading")
    else:
        numbered = parts.map_pieces(number, tokenizer, names, work, parts.memory_cost(tokenizer))
    census = Census(known, numbered, work)
    if not census.counts.any():
        raise GradgramError(f"There is no text in {', '.join(names[:3]) or 'the input'}. Give some that has words.")
    census.counts[0] += census.sequences  # </s> came first; a stream has no sequences to add
    vocabulary = _choose(census.tokens, census.counts, tokenizer, census.known)
    ids = vocabulary.ids(census.tokens.spans())
    replaced = np.flatnonzero(ids < 0)
    lossy = tokenizer.options.limits_vocabulary and bool(census.counts[replaced].any())
    ids[replaced] = tokenizer.unknown(vocabulary)
    counts = regrouped(census.counts, ids, len(vocabulary))
    return Corpus(tokenizer, vocabulary, census.renumbered(vocabulary, ids), counts, census.size, lossy)


def _choose(tokens: Vocabulary, counts: Int64s, tokenizer: Tokenizer, known: int = 0) -> Vocabulary:
    """The vocabulary that the options leave. The first `known` tokens were given. Ties go by sorted order."""
    options = tokenizer.options
    kept = counts >= (0 if tokenizer.subwords and options.min_count == 1 else options.min_count)
    if options.vocab is not None:
        kept = np.arange(len(tokens)) < known
    if tokenizer.capital_unknown and CAPITAL_UNKNOWN in tokens:
        kept[tokens.find(CAPITAL_UNKNOWN)] = False
    markers = tokens.ids([STOP, UNKNOWN])
    markers = markers[markers >= 0]
    kept[markers] = False
    chosen = np.flatnonzero(kept)
    if options.max_vocab and len(chosen) > options.max_vocab:
        chosen = chosen[sorted_order(tokens.spans(chosen))]
        chosen = chosen[np.argsort(-counts[chosen], kind="stable")[: options.max_vocab]]
    return tokenizer.vocabulary(tokens.spans(np.concatenate([chosen, markers], dtype=np.int64)))


def _advise(corpus: Corpus) -> Corpus:
    """Point out options that are unlikely to be what was meant."""
    options, lines = corpus.tokenizer.options, corpus.sequences
    if options.tokens in ("word", "space") and lines >= 10 and len(corpus) < 2.1 * lines:
        note("Nearly every line is one word. To model their spelling, use `tokens='char'`.")
    if options.vocab is not None and 2 * corpus.counts[corpus.vocabulary.find(UNKNOWN)] > len(corpus) - lines:
        note("Most tokens of the text are not in `vocab`. If the two differ in case, use `lowercase`.")
    return corpus
