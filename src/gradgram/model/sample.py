"""Generate text: the prompt, the controls, and the search for samples that are not copies."""

import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.draw import AT, DRAWN, FINISHED, empty_sums, extend
from gradgram.model.predict import Predictor
from gradgram.model.score import LN10, Scorer
from gradgram.model.unlike import Source
from gradgram.options import Sampling
from gradgram.runtime.kernels import Array
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.text.join import Joiner
from gradgram.text.sources import Files
from gradgram.text.vocabulary import UNKNOWN

_BATCH = 2048  # samples that share a random stream, and a thread
_TRIES = 200  # refused draws, after which a token comes from the whole distribution
_PATIENCE = 10_000  # samples in a row that may be copies


class _Job:
    """One call's options, worked out."""

    def __init__(self, sampler: "Sampler", options: Sampling) -> None:
        self._sampler, self._options, self._table = sampler, options, sampler.scorer.table
        self._vocabulary = vocabulary = self._table.vocabulary
        self.prompt = sampler.predictor.ids(options.prompt)
        self._unknown = vocabulary.find(UNKNOWN)
        stream = self._table.tokenizer.options.stream
        self._longest = options.length or max(100 if stream else 1000, options.min_length)
        self._shortest = self._longest if stream else max(options.min_length, int(len(self.prompt) == 1))
        self._plain = options.top_k is None and options.top_p == 1 and options.temperature > 0
        self._seed = np.random.SeedSequence(options.seed)
        self._choices = lru_cache(maxsize=4096 if options.top_k else (1 << 22) // len(vocabulary) + 1)(
            self._choices_after
        )

    def _choices_after(self, context: bytes, may_stop: bool) -> tuple[Array, Array]:
        """The tokens that the controls leave, and their running sum."""
        options = self._options
        weights = self._sampler.predictor.distribution(np.frombuffer(context, np.int32).copy())
        banned = [self._unknown, -1 if may_stop else self._vocabulary.stop]
        weights[[token for token in banned if 0 <= token < len(weights)]] = 0
        if not 0 < weights.max() < np.inf:
            if may_stop and self._vocabulary.stop < len(weights):  # only <unk> can follow, so the sample ends
                return np.array([self._vocabulary.stop]), np.ones(1)
            raise GradgramError("The model allows no token at some point. Lower the length, or use a smoothed model.")
        top = min(options.top_k or len(weights), len(weights)) if options.temperature else 1
        tokens = _likeliest(weights, top) if top < len(weights) else np.arange(len(weights))
        weights = (weights[tokens] / weights.max()) ** (1 / (options.temperature or 1))
        if options.top_p < 1:
            reach = np.sort(weights)[::-1].cumsum()
            kept = _likeliest(weights, int(reach.searchsorted(options.top_p * reach[-1])) + 1)
            tokens, weights = tokens[kept], weights[kept]
        return tokens, weights.cumsum()

    def draw(self, batch: tuple[int, int]) -> Array:
        """The ids of one batch of samples, given its number and size. Each starts with the prompt."""
        number, samples = batch
        table, size = self._table, len(self._vocabulary)
        rng = np.random.default_rng(np.random.SeedSequence(self._seed.entropy, spawn_key=(number,) if number else ()))
        tries, stop = _TRIES * self._plain, self._vocabulary.stop
        limits = size, table.order, self._unknown, stop, self._shortest, self._longest, samples, tries
        power, sums = LN10 / (self._options.temperature or 1), self._sampler.sums(self._options.temperature)
        state, ids, given = np.array([0, -1, 0]), np.empty(64 * samples + 2 * len(self.prompt), np.int32), -1
        while state[FINISHED] < samples:
            if extend(table.cells, limits, power, sums, rng, self.prompt, given, state, ids):
                remembered = min(table.order - 1, len(self.prompt) + state[DRAWN])
                context = ids[state[AT] - remembered : state[AT]].tobytes()
                tokens, running = self._choices(context, state[DRAWN] >= self._shortest)
                given = int(tokens[running.searchsorted(rng.random() * running[-1], "right")])
            elif state[FINISHED] < samples:
                ids, given = np.concatenate([ids, ids]), -1
        return ids[: state[AT]]

    def texts(self, ids: Array) -> list[str]:
        """The prompt stays as it was typed: only what follows it is joined, in the spacing that it calls for."""
        joiner, prompt, nothing = self._sampler.joiner, self._options.prompt, self._vocabulary.nothing
        texts = joiner.join(ids[(ids != self._vocabulary.start) & (ids != self._vocabulary.outside)])
        if not prompt:
            return texts
        (spelled,) = joiner.join(np.append(self.prompt[self.prompt < self._vocabulary.start], np.int32(nothing)))
        rests = (text[len(spelled) :] for text in texts)
        if joiner.spaced:
            return [prompt.rstrip() + " " * bool(rest and not spelled and prompt.strip()) + rest for rest in rests]
        return [prompt + rest for rest in rests]


def _likeliest(weights: Array, top: int) -> Array:
    """The indices of the `top` largest weights, in order of index. Ties go to the lower index."""
    floor = np.partition(weights, -top)[-top]
    above = np.flatnonzero(weights > floor)
    return np.sort(np.append(above, np.flatnonzero(weights == floor)[: top - len(above)]))


class Sampler:
    def __init__(self, scorer: Scorer, predictor: Predictor) -> None:
        self.scorer, self.predictor = scorer, predictor
        self.joiner = Joiner(scorer.tokenizer, scorer.vocabulary)
        self._local = threading.local()

    def sums(self, temperature: float) -> Array:
        if getattr(self._local, "temperature", None) != temperature:
            self._local.temperature, self._local.sums = temperature, empty_sums(self.scorer.table.cells)
        sums: Array = self._local.sums
        return sums

    def batches(self, n: int, options: Sampling, unlike: Files | None, work: Workspace) -> Iterator[list[str]]:
        job = _Job(self, options)
        if unlike is None:
            sizes = enumerate(min(_BATCH, n - done) for done in range(0, n, _BATCH))
            yield from work.local_map(lambda batch: job.texts(job.draw(batch)), sizes)
            return
        source, found, tried, in_vain = Source(unlike, self.scorer, work), 0, 0, 0
        for number in count():
            size = min(max(2 * (n - found), in_vain), _BATCH)
            ids = job.draw((number, size))
            texts = [text for text, new in zip(job.texts(ids), source.new(ids), strict=True) if new][: n - found]
            found, tried, in_vain = found + len(texts), tried + size, 0 if texts else in_vain + size
            yield texts
            if found == n or in_vain >= _PATIENCE:
                break
        if found < n:
            shortfall = f"of {tried:,} samples were new. Lower the order, or raise --temperature."
            if not found:
                raise GradgramError(f"None {shortfall}")
            note(f"Only {found:,} {shortfall}")
