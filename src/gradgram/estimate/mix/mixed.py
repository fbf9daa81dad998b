"""`mix`: from models to their mixture, its weights, its losses and its table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradgram.counts.windows import Stretch, stretches
from gradgram.errors import GradgramError
from gradgram.estimate.mix.merge import Merge, Part, tree_of
from gradgram.estimate.mix.relist import with_vocab
from gradgram.estimate.mix.weights import fitted_weights, given_weights
from gradgram.estimate.opened import opened
from gradgram.estimate.smoother import build, last_use
from gradgram.formats import files
from gradgram.model.model import Model
from gradgram.options.checked import checked, given
from gradgram.options.reading import Reading, Unit
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Float64s
from gradgram.runtime.files import PathLike
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.table.table import Draft, Table
from gradgram.text import inputs
from gradgram.text.corpus import Corpus, Source, read_like
from gradgram.text.lexicon import words_of
from gradgram.text.tokenizer import Tokenizer

_STRETCH = 1 << 16  # tokens that one task scores
_MOST_TUNED = 1_000_000  # tokens; a longer text is sampled


def _reading_alike(tables: list[Table]) -> list[Table]:
    """The tables, which must read text alike. If only the versions of their rules differ, they all take the newest."""
    newest = max((table.tokenizer for table in tables), key=lambda tokenizer: tokenizer.rules)
    alike = []
    for number, table in enumerate(tables, 1):
        if (tokenizer := table.tokenizer).rules < newest.rules:
            definition = tokenizer.subwords.definition if tokenizer.subwords else None
            tokenizer = Tokenizer(tokenizer.options, definition, newest.rules)
        alike.append(replace(table, tokenizer=tokenizer))
        if not tokenizer.splits_like(alike[0].tokenizer):
            raise GradgramError(
                f"Models 1 and {number} read text by different rules. "
                "Build them with the same `tokens`, `unit` and `lowercase`, or give those options here."
            )
    if not all(table.tokenizer.splits_like(newest) for table in tables):
        note("Some of the models are from an older gradgram. The mix splits text into tokens as the newer ones do.")
    return alike


class _Mixture:
    def __init__(self, tables: list[Table], work: Workspace) -> None:
        closed = all(table.tokenizer.options.closed_vocab for table in tables)
        self.tokenizer = tables[0].tokenizer.unlimited(closed_vocab=closed)
        self.vocabulary = self.tokenizer.vocabulary(token for table in tables for token in table.vocabulary)
        self.parts = [Part(table, self.vocabulary) for table in tables]
        self.order, self.work = max(table.order for table in tables), work

    def read(self, source: Source) -> Corpus:
        return read_like(self.tokenizer, source, self.work)

    def probabilities(self, text: Corpus, share: float = 1.0) -> Iterator[Float64s]:
        """What each model gives each token of a text, or a share of them: (models, tokens), a stretch at a time."""

        def scored(stretch: Stretch) -> Float64s:
            ngrams = np.roll(stretch.windows(share)[:, ::-1], -1, axis=1)
            return np.stack([part.probabilities(ngrams) for part in self.parts])

        coded = text.recoded(self.vocabulary, self.work)
        return self.work.local_map(scored, stretches(coded, self.order, _STRETCH), "Scoring")

    def losses(self, text: Corpus, weights: Float64s, merged: Model) -> dict[str, Any]:
        """Nats per token. Each model alone is scored in its own vocabulary, as `score` would."""
        score = merged.score(text, threads=self.work.threads)
        with np.errstate(divide="ignore"):
            surprise = -sum(float(np.log(weights @ piece).sum()) for piece in self.probabilities(text))
        alone = [Model(part.table).score(text, threads=self.work.threads) for part in self.parts]
        exact = surprise / score.tokens if score.tokens else None
        models = [{"unknown": own.unknown, "loss": own.loss} for own in alone]
        return {
            "tokens": score.tokens,
            "unknown": score.unknown,
            "exact": exact,
            "merged": score.loss,
            "models": models,
        }

    def merged(self, weights: Float64s) -> Draft:
        tree = tree_of(self.parts, len(self.vocabulary), self.work)
        about, closed = {"method": "mix", "weights": weights.tolist()}, all(part.table.closed for part in self.parts)
        empty = Table.empty(self.tokenizer, self.vocabulary, self.order, about=about, closed=closed)
        return last_use(tree, build(tree, Merge(self.parts, weights, self.vocabulary.start), empty))


@checked
def mix(
    models: Iterable[Model | PathLike],
    *,
    weights: str | Iterable[float] | None = None,
    tune: Source | None = None,
    valid: Source | None = None,
    output: PathLike | None = None,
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
    """Interpolate models, or model files, that read text alike. Their vocabularies and orders may differ.

    The weights are given, or fitted on `tune`, or equal. `info()["about"]` of the result holds the `weights`, and the
    `losses` on `tune` and `valid` of each model, of the exact mixture and of the merged table. With `vocab`, each model
    is first moved to those words. The text options are those of `load`.
    """
    models = [models] if isinstance(models, str) else list(models)
    if len(models) < 2:
        raise GradgramError("A mix takes two models or more. Name another.")
    if weights is not None and tune is not None:
        raise GradgramError("`tune` fits the weights that `weights` would give. Drop one.")
    shares, resources = given_weights(weights, len(models)), given(Resources)
    if output is not None:  # a bad name is refused before the work, not after it
        files.is_arpa(output)
    inputs.protect([output], tune, valid, vocab)
    words = None if vocab is None else words_of(vocab, encoding or Reading.encoding)
    tables = _reading_alike([opened(model, given(Reading), resources) for model in models])
    with Workspace(Resources(**resources)) as work:
        mixture = _Mixture([with_vocab(table, words, work) for table in tables], work)
        texts = {name: mixture.read(text) for name, text in (("tune", tune), ("valid", valid)) if text is not None}
        if tune is not None:
            pieces = mixture.probabilities(texts["tune"], _MOST_TUNED / len(texts["tune"]))
            shares = fitted_weights(np.concatenate(list(pieces), axis=1))

        def judged(table: Table) -> Table:
            losses = {name: mixture.losses(text, shares, Model(table)) for name, text in texts.items()}
            return replace(table, about=table.about | {"losses": losses})

        return Model(files.finish(mixture.merged(shares), work, output, judged if texts else None))
