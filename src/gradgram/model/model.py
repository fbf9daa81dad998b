"""The `Model`: the same class however its table was filled."""

import copy
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gradgram.formats import files, gg
from gradgram.model.context import Context, ContextReader
from gradgram.model.explain import Columns, Token, explain
from gradgram.model.logprobs import logprobs
from gradgram.model.predict import Prediction, Predictor
from gradgram.model.records import scored_records, write_scores
from gradgram.model.score import Score, Scorer
from gradgram.model.unlike import Unlike
from gradgram.options.checked import checked, given, wrong_type
from gradgram.options.declare import require
from gradgram.options.reading import Reading, Unit
from gradgram.options.resources import Resources
from gradgram.options.sampling import Sampling
from gradgram.options.saving import Saving
from gradgram.runtime.arrays import Float32s, Float64s
from gradgram.runtime.files import PathLike
from gradgram.runtime.notebook import as_html
from gradgram.runtime.workspace import Workspace
from gradgram.table.compact.layout import bits_of
from gradgram.table.table import Table
from gradgram.text import sources
from gradgram.text.blocks import Block
from gradgram.text.corpus import Corpus
from gradgram.text.parts import memory_cost
from gradgram.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from gradgram.model.sample import Sampler

# A string is always text. A file is a `pathlib.Path`. A document can also be a list of tokens or of ids.
Text = (
    str
    | os.PathLike[str]
    | Corpus
    | Iterable[str | Sequence[str] | Sequence[int] | int | None]
    | Iterable[os.PathLike[str]]
)


class Model:
    """An n-gram language model. Get one from `count`, `train`, `mix` or `load`. Threads can share it; it pickles."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._scorer = Scorer(table)
        self._predictor = Predictor(table)
        self._context = ContextReader(table.tokenizer, table.vocabulary)

    @property
    def order(self) -> int:
        return self.table.order

    @property
    def vocabulary(self) -> Vocabulary:
        """The tokens that it can predict. A token's index is its id."""
        return self.table.vocabulary

    def info(self) -> dict[str, Any]:
        """Its order, its size, how it reads text and how it was made. The result is a copy."""
        text = {name: value for name, value in self.table.tokenizer.settings().items() if name != "definition"}
        size = {"vocabulary": len(self.vocabulary), "ngrams": self.table.ngrams, "bytes": self.table.layout.nbytes}
        size |= {"bits": bits_of(self.table), "file_bytes": gg.file_size(self.table)}
        return copy.deepcopy({"order": self.order, **size, "text": text, "about": self.table.about})

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        method, ngrams = self.table.about.get("method"), sum(self.table.ngrams)
        return f"<Model of order {self.order} ({method}): {len(self.vocabulary):,} tokens, {ngrams:,} n-grams>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.table,)

    def _blocks(self, text: Text, documents: bool = False, longest: int = sources.MAX_LINE) -> Iterator[Block]:
        paths, texts = sources.paths_or_texts(text)
        tokenizer = self.table.tokenizer
        if not paths:
            return tokenizer.blocks_of(text if isinstance(text, Collection) else texts)
        return sources.from_files(paths, tokenizer.options) if documents else tokenizer.blocks(paths, longest)

    def score(self, text: Text, *, threads: int | None = None, memory: str | int | None = None) -> Score:
        """One pooled score for a string, many strings, a `Corpus`, or the files at some `Path`s."""
        if isinstance(text, str) and len(text) < sources.BLOCK:
            sources.refuse_file_name(text)
            return self._scorer.short(text)
        if not isinstance(text, Corpus | os.PathLike | Iterable):
            raise wrong_type("Model.score", "text", text, "a string, many strings, a Path or a Corpus")
        with Workspace(Resources(threads, memory)) as work:
            longest = 3 * work.quarter // memory_cost(self.table.tokenizer)
            return self._scorer.pooled(text if isinstance(text, Corpus) else self._blocks(text, longest=longest), work)

    @checked
    def score_each(self, texts: Text, *, threads: int | None = None) -> Iterator[Score]:
        """A score for each string, or for each line or record of the files at some `Path`s: in order, as they come."""

        def batches() -> Iterator[Iterator[Score]]:
            with Workspace(Resources(threads)) as work:
                yield from self._scorer.each(self._blocks(texts, documents=True), work)

        return chain.from_iterable(batches())

    @checked
    def score_records(
        self,
        texts: Text,
        *,
        threads: int | None = None,
        memory: str | int | None = None,
        work_dir: PathLike | None = None,
        scheduler: Any = None,
    ) -> Iterator[bytes]:
        """`score_each` as runs of JSON lines that keep each record's fields."""
        resources = Resources(**given(Resources))

        def runs() -> Iterator[bytes]:
            with Workspace(resources) as work:
                yield from scored_records(self._scorer, texts, work)

        return runs()

    @checked
    def write_scores(
        self,
        texts: Text,
        output: PathLike,
        *,
        threads: int | None = None,
        memory: str | int | None = None,
        work_dir: PathLike | None = None,
        scheduler: Any = None,
    ) -> None:
        """Write `score_records` as `.jsonl`, `.json`, `.csv`, `.tsv` or `.parquet`, or to a new folder."""
        with Workspace(Resources(**given(Resources))) as work:
            write_scores(self._scorer, texts, output, work)

    @checked
    def explain(self, text: Text) -> list[Token]:
        """Each prediction that `score` pools: its token, its surprise, and the order that matched."""
        return list(self.explain_each(text))

    @checked
    def explain_each(self, text: Text) -> Iterator[Token]:
        """`explain` in constant memory."""
        return chain.from_iterable(map(Columns.tokens, self.explain_columns(text)))

    @checked
    def explain_columns(self, text: Text) -> Iterator[Columns]:
        """`explain` as arrays, a run of tokens at a time."""
        return explain(self._scorer, text if isinstance(text, Corpus) else self._blocks(text))

    def distribution(self, context: Context = "") -> Float64s:
        """The probability of each token of `vocabulary` after the start of a sequence, as text, tokens or ids."""
        return self.table.layout.row(self._context.ids(context))

    def logprobs(self, ids: ArrayLike) -> Float32s:
        """From (batch, time) ids to (batch, vocabulary) natural logs: those of the next token after each row."""
        return logprobs(self.table, ids)

    def predict(self, context: Context = "", top: int = 5) -> list[Prediction]:
        """The likeliest next tokens, best first; every token if `top` is 0."""
        if type(top) is not int and not isinstance(top, np.integer):
            raise wrong_type("Model.predict", "top", top, "a whole number")
        require(top >= 0, "top", top, "0 or more")
        return self._predictor.likeliest(self._context.ids(context), top)

    @cached_property
    def _sampler(self) -> "Sampler":
        from gradgram.model.sample import Sampler  # scoring starts sooner without it

        return Sampler(self._scorer, self._context)

    @checked
    def sample(
        self,
        n: int = 1,
        *,
        prompt: str = Sampling.prompt,
        length: int | None = None,
        min_length: int = Sampling.min_length,
        temperature: float = Sampling.temperature,
        top_k: int | None = None,
        top_p: float = Sampling.top_p,
        seen_only: bool = Sampling.seen_only,
        stop: str | Iterable[str] = (),
        unlike: Unlike | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> list[str]:
        """`n` texts, each starting with `prompt`, and none a copy of a line or a long run of the text `unlike`.

        A sample has at most `length` new tokens: by default 1000, or 100 from a stream. It also ends once it has a
        `stop` token. With `seen_only` it never backs off, so every n-gram in it is one that the model lists.
        """
        return list(self._samples(n, unlike))

    @checked
    def sample_each(
        self,
        n: int = 1,
        *,
        prompt: str = Sampling.prompt,
        length: int | None = None,
        min_length: int = Sampling.min_length,
        temperature: float = Sampling.temperature,
        top_k: int | None = None,
        top_p: float = Sampling.top_p,
        seen_only: bool = Sampling.seen_only,
        stop: str | Iterable[str] = (),
        unlike: Unlike | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Iterator[str]:
        """`sample` in constant memory."""
        return self._samples(n, unlike)

    def _samples(self, n: int, unlike: Unlike | None) -> Iterator[str]:
        require(n >= 1, "n", n, "1 or more")
        resources, sampling = Resources(**given(Resources)), Sampling(**given(Sampling))

        def batches() -> Iterator[list[str]]:
            with Workspace(resources) as work:
                yield from self._sampler.batches(n, sampling, unlike, work)

        return chain.from_iterable(batches())

    @checked
    def save(
        self,
        path: PathLike,
        *,
        bits: int | None = None,
        threads: int | None = None,
        memory: str | int | None = None,
        work_dir: PathLike | None = None,
    ) -> None:
        """Write a `.gg` file, or ARPA for `.arpa` and `.arpa.gz`. What was there stays until the new file is whole.

        `bits=8` makes a `.gg` file compact, and `bits=32` full-size. By default it is of the model's own kind.
        """
        with Workspace(Resources(**given(Resources))) as work:
            files.write(self.table, path, work, Saving(bits).bits)


@checked
def load(
    path: PathLike,
    *,
    verify: bool = False,
    tokens: PathLike | None = None,
    vocab_size: int | None = None,
    unit: Unit | None = None,
    lowercase: bool | None = None,
    field: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    work_dir: PathLike | None = None,
) -> Model:
    """Open a `.gg` or ARPA file. `verify` checks all of a large `.gg` file, as is always done for a small one.

    The model reads text by the rules that it was made with, unless the text options change them. `threads`, `memory`
    and `work_dir` are for reading ARPA.
    """
    changes = {name: value for name, value in given(Reading).items() if value is not None}
    return Model(files.read(path, verify, changes | given(Resources)))
