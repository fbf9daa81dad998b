"""`count`: from text to a model, by counting and smoothing."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from gradgram.counts.counts import Counts
from gradgram.errors import GradgramError
from gradgram.estimate.registry import smoother_named
from gradgram.estimate.smoothers.kneser_ney import FALLBACK
from gradgram.formats import files
from gradgram.model.model import Model
from gradgram.options.checked import checked, given
from gradgram.options.estimating import Counting, Smoothing
from gradgram.options.reading import Reading, Unit
from gradgram.options.resources import Resources
from gradgram.options.saving import Saving
from gradgram.runtime.files import PathLike
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.table.table import Table
from gradgram.text import inputs
from gradgram.text.corpus import Corpus, Source, as_corpus


def smoothed(counts: Counts, smoothing: Smoothing) -> Model:
    """The model that one of the formulas makes of some counts, which can be used again."""
    options = Counting(counts.order, smoothing)
    return Model(smoother_named(smoothing)(counts, options).smooth(counts, options.thresholds).finished(counts.work))


def _judged(table: Table, corpus: Corpus, held_out: Corpus, work: Workspace) -> Table:
    """The table, with its score on the held-out text among its facts. Add-k can lose to having no memory at all."""
    score = Model(table).score(held_out, threads=work.threads)
    if table.about["method"] == "add-k" and table.order > 1 and score.loss is not None:
        unigram = smoothed(Counts(corpus, 1, work), "kneser-ney").score(held_out, threads=work.threads).loss or 0
        if score.loss > unigram:
            note(
                f"On the held-out text this model ({score.loss:.3f}) loses to a unigram ({unigram:.3f}), which has "
                "no memory. The default, `smoothing='kneser-ney'`, does better."
            )
    return replace(table, about=table.about | {"valid": score.as_dict()})


@checked
def count(
    source: Source,
    order: int = Counting.order,
    *,
    smoothing: Smoothing = Counting.smoothing,
    k: float = Counting.k,
    prune: str | int | Iterable[int] = Counting.prune,
    valid: Source | None = None,
    tune: Source | None = None,
    output: PathLike | None = None,
    bits: int | None = None,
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
    work_dir: PathLike | None = None,
    scheduler: Any = None,
) -> Model:
    """Count a `Corpus`, or files, and smooth the counts.

    `valid` is held-out text: its tokens join a closed vocabulary, and `info()["about"]["valid"]` is its score.
    `tune` is text to fit learned smoothing on. With `output`, the model is saved as it is made. `bits=8` makes it
    compact. The text options are those of `read`. `scheduler` is a Dask scheduler's address or a `Client`.
    """
    counting, saving = Counting(order, smoothing, k, prune), Saving(bits)
    if tune is not None and smoothing != "learned":
        raise GradgramError("Only learned smoothing is fitted on `tune`. Add `smoothing='learned'`, or use `valid`.")
    if output is not None:  # a bad name is refused before the work, not after it
        files.is_arpa(output, saving.bits)
    if not isinstance(source, Corpus):
        source = inputs.to_learn_from(source, Reading(**given(Reading)), [valid, tune], [output])
    else:
        inputs.protect([output], valid, tune)
    with Workspace(Resources(**given(Resources))) as work:
        corpus = as_corpus(source, given(Reading), work)
        if valid is not None:
            corpus, valid = corpus.beside(valid, work)
        if tune is not None:
            corpus, tune = corpus.beside(tune, work)
        draft = smoother_named(smoothing).estimate(corpus, counting, tune, work)
        judge = None if valid is None else partial(_judged, corpus=corpus, held_out=valid, work=work)
        model = Model(files.finish(draft, work, output, judge, saving.bits))
    if orders := model.table.about.get("fallback_orders"):
        named = f"order{'s' * (len(orders) > 1)} {', '.join(map(str, orders))}"
        note(f"The text is too small or too regular to estimate discounts at {named}, so {FALLBACK} stand in there.")
    return model
