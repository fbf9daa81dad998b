"""`mix`: interpolate models, p(w | h) = sum of weight * p(w | h), and merge them into one back-off table.

The table lists every n-gram that any model lists, with exactly the mixture's probability. A context's other tokens
share what is left as they do after the shorter context, and that is the approximation.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradgram.counts.windows import Stretch, stretches
from gradgram.errors import GradgramError
from gradgram.estimate.smoother import SmoothedLevel, Smoother, build, last_use
from gradgram.formats import files
from gradgram.model.model import Model, load
from gradgram.options.declare import require, take
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Array, Mask
from gradgram.runtime.files import PathLike
from gradgram.runtime.store import Store, Stored
from gradgram.runtime.workspace import Workspace
from gradgram.table import walk
from gradgram.table.table import Draft, Table
from gradgram.text.corpus import Corpus, Source, read_like
from gradgram.text.vocabulary import Vocabulary
from gradgram.tree.levels import CountedLevel
from gradgram.tree.listing import group_listings, listing
from gradgram.tree.tree import Tree

_STRETCH = 1 << 16  # tokens that one task scores
_MOST_TUNED = 1_000_000  # tokens; a longer text is sampled
_LEAST_WEIGHT = 1e-6  # of a fitted model, so that its own tokens stay possible
_LEAST_LEFT = 1e-7  # for the tokens that a row does not list: the rounding error of a stored probability
_FULL = 1e-9  # a row is full if the tokens that it does not list have less than this after the shorter context


class _Part:
    """One of the models, asked in the ids of the mixture. It gives 0 to a token that only other models know."""

    def __init__(self, table: Table, vocabulary: Vocabulary) -> None:
        own, self.table = table.vocabulary, table
        self.shared = np.append(vocabulary.ids(own.spans()), vocabulary.start)
        past_the_end = np.array([own.start, own.padding, own.out_of_vocabulary], np.int32)
        self.word = np.append(own.ids(vocabulary.spans(), own.out_of_vocabulary), past_the_end)
        self.context = np.where(self.word == own.out_of_vocabulary, table.tokenizer.unknown(own), self.word)

    def probabilities(self, ngrams: Array) -> Array:
        ids = self.context[ngrams[:, -self.table.order :]]
        ids[:, -1] = self.word[ngrams[:, -1]]
        return np.asarray(np.exp(self.table.score_ngrams(ids)[0] * math.log(10)))

    def listed(self, store: Store, slots: walk.Slots) -> Stored:
        """Some of the n-grams that it lists."""
        ids, logs = slots.ngrams(self.table)
        return store.keep(listing(self.shared[ids], logs))


@dataclass
class _MixedLevel(SmoothedLevel):
    contexts: Array  # their ids, in reading order


class _Merge(Smoother):
    def __init__(self, parts: list[_Part], weights: Array) -> None:
        self.parts, self.weights = parts, weights
        self.zeros = not weights.all() or any(part.table.zeros for part in parts)

    def blind(self, size: int) -> _MixedLevel:
        return _MixedLevel(**vars(super().blind(size)), contexts=np.empty((1, 0), np.int32))

    def __call__(self, level: CountedLevel, kept: Mask, below: _MixedLevel) -> _MixedLevel:
        contexts = below.contexts.take(level.parent, axis=0)
        if level.depth:
            contexts = np.column_stack([level.token.astype(np.int32), contexts])
        ngrams = np.column_stack([contexts.take(level.context, axis=0), level.word.astype(np.int32)])
        probability = np.zeros(len(ngrams))
        for part, weight in zip(self.parts, self.weights, strict=True):
            probability += weight * part.probabilities(ngrams)
        listed, room = level.sum(probability), 1 - level.sum(below.probability[level.suffix])
        left = np.where(room > _FULL, np.maximum(1 - listed, _LEAST_LEFT), 0)
        total = listed + left  # 1, but for rounding, or a model that did not sum to 1 itself
        total[total == 0] = 1
        backoff = np.where(room > _FULL, left / total / np.maximum(room, _FULL), 1)
        return _MixedLevel(probability / total[level.context], backoff, kept, contexts)


def _fitted(probabilities: Array) -> Array:
    """The weights that make a text likeliest, by expectation-maximisation. A row holds one model's probabilities."""
    probabilities = probabilities[:, probabilities.any(axis=0)]
    if not probabilities.size:
        raise GradgramError("No model can predict any token of the `tune` text. Give other text, or `weights`.")
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(1000):
        growth = probabilities @ (1 / (weights @ probabilities)) / probabilities.shape[1]
        weights = np.maximum(weights * growth, _LEAST_WEIGHT)
        if growth.max() < 1 + 1e-5:  # then no weights lower the loss by more than that
            break
    return np.asarray(weights / weights.sum())


def _given(weights: str | Sequence[float] | None, count: int) -> Array:
    items = (
        weights.replace(",", " ").split() if isinstance(weights, str) else [1] * count if weights is None else weights
    )
    try:
        values = np.array(items, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    sound = values.shape == (count,) and bool(np.all((values >= 0) & (values < 1e100)) and values.any())
    require(
        sound, "weights", weights, f"{count} numbers from 0 up, one for each model, such as {'2' + ',1' * (count - 1)}"
    )
    return np.asarray(values / values.sum())


class _Mixture:
    def __init__(self, tables: list[Table], work: Workspace) -> None:
        for number, table in enumerate(tables, 1):
            if not table.tokenizer.splits_like(tables[0].tokenizer):
                raise GradgramError(
                    f"Models 1 and {number} read text by different rules. "
                    "Build them with the same `tokens`, `unit` and `lowercase`, or give those options here."
                )
        closed = all(table.tokenizer.options.closed_vocab for table in tables)
        self.tokenizer = tables[0].tokenizer.changed(min_count=1, max_vocab=None, closed_vocab=closed)
        self.vocabulary = Vocabulary.of([token for table in tables for token in table.vocabulary])
        self.parts = [_Part(table, self.vocabulary) for table in tables]
        self.order, self.work = max(table.order for table in tables), work

    def read(self, source: Source) -> Corpus:
        return read_like(self.tokenizer, source, self.work)

    def probabilities(self, text: Corpus, share: float = 1.0) -> Iterator[Array]:
        """What each model gives each token of a text, or a share of them: (models, tokens), a stretch at a time."""

        def scored(stretch: Stretch) -> Array:
            ngrams = np.roll(stretch.windows(share)[:, ::-1], -1, axis=1)
            return np.stack([part.probabilities(ngrams) for part in self.parts])

        coded = text.recoded(self.vocabulary, self.work)
        return self.work.local_map(scored, stretches(coded, self.order, _STRETCH), "Scoring")

    def losses(self, text: Corpus, weights: Array, merged: Model) -> dict[str, Any]:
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

    def merged(self, weights: Array) -> Draft:
        size, listed = len(self.vocabulary), list[Stored]()
        for part in self.parts:
            slots = (found for order in range(1, part.table.order + 1) for found in walk.row_slots(part.table, order))
            listed += self.work.local_map(partial(part.listed, self.work.store), slots, "Listing")
        tree = Tree(group_listings(listed, self.order, size, self.work), self.work)
        about, closed = {"method": "mix", "weights": weights.tolist()}, all(part.table.closed for part in self.parts)
        empty = Table.empty(self.tokenizer, self.vocabulary, self.order, about=about, closed=closed)
        return last_use(tree, build(tree, _Merge(self.parts, weights), empty))


def mix(
    models: Sequence[Model | PathLike],
    *,
    weights: str | Sequence[float] | None = None,
    tune: Source | None = None,
    valid: Source | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Model:
    """Interpolate models, or model files, that read text alike. Their vocabularies and orders may differ.

    The weights are given, or fitted on `tune`, or equal. `info()["about"]` of the result holds the `weights`, and the
    `losses` on `tune` and `valid` of each model, of the exact mixture and of the merged table. The other options are
    those of `load`.
    """
    if isinstance(models, str | os.PathLike | Model) or len(models) < 2:
        raise GradgramError("A mix takes two models or more. Name another.")
    if weights is not None and tune is not None:
        raise GradgramError("`tune` fits the weights that `weights` would give. Drop one.")
    shares, resources = _given(weights, len(models)), take(Resources, options)
    if output is not None:  # a bad name is refused before the work, not after it
        files.is_arpa(output)
    tables = [(item if isinstance(item, Model) else load(item, verify=True, **resources)).table for item in models]
    tables = [replace(table, tokenizer=table.tokenizer.changed(**options)) for table in tables]
    with Workspace(Resources(**resources)) as work:
        mixture = _Mixture(tables, work)
        texts = {name: mixture.read(text) for name, text in (("tune", tune), ("valid", valid)) if text is not None}
        if tune is not None:
            pieces = mixture.probabilities(texts["tune"], _MOST_TUNED / len(texts["tune"]))
            shares = _fitted(np.concatenate(list(pieces), axis=1))

        def judged(table: Table) -> Table:
            losses = {name: mixture.losses(text, shares, Model(table)) for name, text in texts.items()}
            return replace(table, about=table.about | {"losses": losses})

        return Model(files.finish(mixture.merged(shares), work, output, judged if texts else None))
