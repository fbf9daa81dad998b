"""`count`: from text to a model, by counting and smoothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradgram.counts.counts import Counts
from gradgram.errors import GradgramError
from gradgram.estimate.add_k import AddK
from gradgram.estimate.build import build, kept_tokens, uniform
from gradgram.estimate.kneser_ney import FALLBACK, KneserNey
from gradgram.formats import files
from gradgram.model.model import Model
from gradgram.options.declare import take
from gradgram.options.estimating import Counting, Smoothing
from gradgram.options.resources import Resources
from gradgram.runtime.files import PathLike
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.text import sources
from gradgram.text.corpus import Corpus, Source, as_corpus


def add_k(counts: Counts, options: Counting, output: PathLike | None = None) -> Model:
    thresholds = options.thresholds
    smoother = AddK(options.k, counts.corpus.vocabulary.start, thresholds, kept_tokens(counts, thresholds[0]))
    about = {"method": "add-k", "k": options.k, "prune": thresholds}
    return build(counts, smoother, uniform(int(smoother.kept.sum())), about, output, zeros=options.k == 0)


def kneser_ney(counts: Counts, options: Counting, output: PathLike | None = None) -> Model:
    smoother = KneserNey.of(counts, options.thresholds)
    about = {"method": "kneser-ney", "discounts": smoother.discounts[:, 1:].tolist(), "prune": options.thresholds}
    about["fallback_orders"] = smoother.fallen_back
    return build(counts, smoother, uniform(int(smoother.kept.sum())), about, output)


def _learned(corpus: Corpus, options: Counting, tune: Source | None, output: PathLike | None, work: Workspace) -> Model:
    from gradgram.estimate.learned.smoothing import learn  # the other smoothers start sooner without it

    corpus, tuning = (corpus, None) if tune is None else corpus.beside(tune, work)
    counts, fitted = learn(corpus, options.order, tuning, work)
    return fitted.model(counts, options.thresholds, output) if fitted else kneser_ney(counts, options, output)


def _judged(model: Model, corpus: Corpus, held_out: Corpus, work: Workspace) -> Model:
    """The model, with its score on the held-out text among its facts. Add-k can lose to having no memory at all."""
    score = model.score(held_out, threads=work.threads)
    if model.table.about["method"] == "add-k" and model.order > 1 and score.loss is not None:
        unigram = kneser_ney(Counts(corpus, 1, work), Counting(1)).score(held_out, threads=work.threads).loss or 0
        if score.loss > unigram:
            note(
                f"On the held-out text this model ({score.loss:.3f}) loses to a unigram ({unigram:.3f}), which has "
                "no memory. The default, `smoothing='kneser-ney'`, does better."
            )
    return Model(replace(model.table, about=model.table.about | {"valid": score.as_dict()}))


def count(
    source: Source,
    order: int = Counting.order,
    *,
    smoothing: Smoothing = Counting.smoothing,
    k: float = Counting.k,
    prune: str | Sequence[int] = Counting.prune,
    valid: Source | None = None,
    tune: Source | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Model:
    """Count a `Corpus`, or files, and smooth the counts.

    `valid` is held-out text: its tokens join a closed vocabulary, and `info()["about"]["valid"]` is its score.
    `tune` is text to fit learned smoothing on.
    With `output`, the model is saved as it is made. The other options are those of `read`, and `threads`, `memory`,
    `work_dir` and `scheduler`, which is a Dask scheduler's address or a `Client`.
    """
    counting = Counting(order, smoothing, k, prune)
    if tune is not None and smoothing != "learned":
        raise GradgramError("Only learned smoothing is fitted on `tune`. Add `smoothing='learned'`, or use `valid`.")
    if k != Counting.k and smoothing != "add-k":
        raise GradgramError("Only add-k smoothing uses `k`. Add `smoothing='add-k'`.")
    if output is not None:  # a bad name is refused before the work, not after it
        files.is_arpa(output)
    for other in (valid, tune):
        if other is not None and not isinstance(other, Corpus):
            sources.expand(other)
    with Workspace(Resources(**take(Resources, options))) as work:
        corpus = as_corpus(source, options, work)
        if valid is not None:
            corpus, valid = corpus.beside(valid, work)
        if smoothing == "learned":
            model = _learned(corpus, counting, tune, output, work)
        else:
            model = (add_k if smoothing == "add-k" else kneser_ney)(Counts(corpus, order, work), counting, output)
        if valid is not None:
            model = _judged(model, corpus, valid, work)
    if orders := model.table.about.get("fallback_orders"):
        named = f"order{'s' * (len(orders) > 1)} {', '.join(map(str, orders))}"
        note(f"The text is too small or too regular to estimate discounts at {named}, so {FALLBACK} stand in there.")
    return model
