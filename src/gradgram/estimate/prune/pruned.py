"""`prune`: from a model and a budget to a smaller model."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gradgram.errors import GradgramError
from gradgram.estimate.mix.relist import with_vocab
from gradgram.estimate.opened import opened
from gradgram.estimate.prune.frequencies import weighed
from gradgram.estimate.prune.shrink import Shrinking
from gradgram.estimate.prune.size import fitted
from gradgram.estimate.prune.threshold import size_at
from gradgram.formats import files, gg
from gradgram.model.model import Model
from gradgram.options.checked import checked, given
from gradgram.options.pruning import Budget
from gradgram.options.reading import Reading, Unit
from gradgram.options.resources import Resources
from gradgram.options.saving import FULL_BITS, Saving
from gradgram.options.sizes import bytes_in
from gradgram.runtime.files import COMPRESSED, PathLike
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import RUNTIME_BYTES, Workspace, show_size
from gradgram.table.compact.layout import Compact, bits_of, compact_table
from gradgram.table.table import Table
from gradgram.table.trie import from_trie, to_trie
from gradgram.text import inputs
from gradgram.text.corpus import Corpus, Source, read_like
from gradgram.text.lexicon import words_of

_BYTES_GIVEN, _BYTES_KEPT = 80, 90  # of memory at the peak, for each n-gram of the model and of the result
_STALE = ("valid", "losses")  # facts about a model that no longer hold once it is pruned


@dataclass(frozen=True)
class _Finish:
    """Makes the table of a pruned model, and measures its file."""

    like: Table
    bits: int
    valid: Corpus | None
    arpa: Path | None  # the output, if it is an ARPA file
    work: Workspace

    def table(self, model: Shrinking) -> Table:
        if self.bits == FULL_BITS:
            table = from_trie(model.trie(), self.like, self.work).finished(self.work)
        else:
            table = compact_table(model.trie(), self.like, self.bits, self.work)
        return replace(table, about=table.about | _scored(table, self.valid, self.work))

    def least_bytes(self) -> float:
        """For each n-gram: a little less than the file's format usually takes."""
        if self.arpa is None:
            return 0.4 * self.bits
        return 7 if self.arpa.suffix.lower() in COMPRESSED else 20

    def file_size(self, model: Shrinking) -> int:
        if self.arpa is None:
            return gg.file_size(self.table(model))
        with self.work.store.writing(), tempfile.TemporaryDirectory(dir=self.work.store.folder.parent) as folder:
            files.write(self.table(model), path := Path(folder, self.arpa.name), self.work)
            return path.stat().st_size


def _scored(table: Table, valid: Corpus | None, work: Workspace) -> dict[str, Any]:
    return {} if valid is None else {"valid": Model(table).score(valid, threads=work.threads).as_dict()}


def _require_memory(table: Table, kept: int, work: Workspace) -> str:
    """Refuse a job that does not fit, or say what it needs."""
    total = sum(table.ngrams)
    needed = _BYTES_GIVEN * total + _BYTES_KEPT * kept
    work.require(needed, f"Pruning {total:,} n-grams", "Keep fewer, start from a smaller model")
    return f"Pruning {total:,} n-grams needs up to {show_size(RUNTIME_BYTES + needed)} of memory."


def _pruned(table: Table, budget: Budget, finish: _Finish, work: Workspace) -> Shrinking:
    total, size = sum(table.ngrams), bytes_in(budget.size)
    guess = int(size / finish.least_bytes())
    needs = _require_memory(table, min(budget.ngrams or 0, total) + 2 * min(guess, total), work)  # two tries are held
    if budget.threshold is None:
        note(needs)
    trie = table.layout.levels(work) if isinstance(table.layout, Compact) else to_trie(table, work)
    model = Shrinking(weighed(trie, work), table.vocabulary.stop if table.tokenizer.framing.closing else -1)
    del trie  # its logs are not needed again
    if size:
        return fitted(model, size, guess, finish.file_size, work)
    if not (ngrams := budget.ngrams):
        ngrams = size_at(model.levels, model.stop, budget.threshold or 0, work)
        note(_require_memory(table, ngrams, work))
    return model.to(ngrams, work)


@checked
def prune(
    model: Model | PathLike,
    *,
    ngrams: int | None = None,
    size: str | int | None = None,
    threshold: float | None = None,
    valid: Source | None = None,
    output: PathLike | None = None,
    bits: int | None = None,
    vocab: PathLike | Iterable[str] | None = None,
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
    """Shrink a model, or a model file, to one budget: keep the n-grams that save most, and refit them to the whole.

    `ngrams` counts all orders together. `size`, such as "50M", is that of the `output` file, or else of a `.gg` file;
    with `bits`, that is a compact one. `threshold` keeps as many n-grams as SRILM's `-prune` would.
    `info()["about"]` of the result has the score on `valid`, and under `unpruned` the model's own n-grams and score.
    With `vocab`, the model is first moved to those words. The text options are those of `load`.
    """
    budget, saving, resources = Budget(ngrams, size, threshold), Saving(bits), given(Resources)
    arpa = Path(output) if output is not None and files.is_arpa(output, bits) else None
    inputs.protect([output], valid, vocab)
    words = None if vocab is None else words_of(vocab, encoding or Reading.encoding)
    table = opened(model, given(Reading), resources)
    bits = FULL_BITS if arpa else saving.bits or bits_of(table)
    with Workspace(Resources(**resources)) as work:
        table = with_vocab(table, words, work)
        if ngrams is not None and ngrams < len(table.vocabulary):
            raise GradgramError(
                f"No model has {ngrams:,} n-grams and keeps the vocabulary. "
                f"Give `ngrams` of {len(table.vocabulary)} or more, or a shorter `vocab`."
            )
        text = None if valid is None else read_like(table.tokenizer, valid, work)
        about = {name: value for name, value in table.about.items() if name not in _STALE}
        about["unpruned"] = {"ngrams": list(table.ngrams), **_scored(table, text, work)}
        finish = _Finish(replace(table, about=about), bits, text, arpa, work)
        table = finish.table(_pruned(table, budget, finish, work))
        if output is not None:
            files.write(table, output, work)
    return Model(table)
