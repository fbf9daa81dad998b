"""Generate text: the prompt, the controls, and the search for samples that are not copies."""

import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.context import ContextReader
from gradgram.model.score import Scorer
from gradgram.model.unlike import Source
from gradgram.options.sampling import Sampling
from gradgram.runtime.arrays import Array
from gradgram.runtime.kernels import stable_order
from gradgram.runtime.progress import note
from gradgram.runtime.workspace import Workspace
from gradgram.table.cells import LN10
from gradgram.table.draw import BUSY, DRAWN, FAILED, LANE_FIELDS, LANES, SAMPLE, TOKEN, USED, WRITTEN, Limits, extend
from gradgram.table.lookup import scratch_for
from gradgram.table.sums import empty_sums
from gradgram.text.join import Joiner
from gradgram.text.sources import Files
from gradgram.text.vocabulary import UNKNOWN

_BATCH = 4096  # samples that share a random stream, and a thread
_TRIES = 200  # refused draws, after which a token comes from the whole distribution
_PATIENCE = 10_000  # samples in a row that may be copies


class _Job:
    """One call's options, worked out."""

    def __init__(self, sampler: "Sampler", options: Sampling) -> None:
        self._sampler, self._options, self._table = sampler, options, sampler.scorer.table
        self._vocabulary = vocabulary = self._table.vocabulary
        self.prompt = sampler.context.ids(options.prompt)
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
        weights = self._table.layout.row(np.frombuffer(context, np.int32).copy())
        banned = [self._unknown, -1 if may_stop else self._vocabulary.stop]
        weights[[token for token in banned if 0 <= token < len(weights)]] = 0
        if not 0 < weights.max() < np.inf:
            if may_stop and self._vocabulary.stop < len(weights):  # only <unk> can follow, so the sample ends
                return np.array([self._vocabulary.stop]), np.ones(1)
            raise GradgramError("The model allows no token at some point. Lower the length, or use a smoothed model.")
        top = min(options.top_k or len(weights), len(weights)) if options.temperature else 1
        tokens = _likeliest(weights, top) if top < len(weights) else None
        weights = weights if tokens is None else weights[tokens]
        if options.temperature not in (0, 1):
            weights = (weights / weights.max()) ** (1 / options.temperature)
        kept = _nucleus(weights, options.top_p) if options.top_p < 1 else np.arange(len(weights))
        return kept if tokens is None else tokens[kept], weights[kept].cumsum()

    def draw(self, batch: tuple[int, int]) -> Array:
        """The ids of one batch of samples, given its number and size. Each is the prompt, new tokens and `padding`."""
        number, samples = batch
        order, vocabulary, temperature = self._table.order, self._vocabulary, self._options.temperature
        rng = np.random.default_rng(np.random.SeedSequence(self._seed.entropy, spawn_key=(number,) if number else ()))
        tries, lengths = _TRIES * self._plain, (self._shortest, self._longest)
        limits = Limits(len(vocabulary), self._unknown, vocabulary.stop, *lengths, samples, tries)
        weighing = LN10 / (temperature or 1), self._sampler.sums(temperature)
        opening = np.concatenate([[vocabulary.padding] * order, self.prompt, [0]], dtype=np.int32)[-order:]
        lanes = np.zeros((min(samples, LANES), LANE_FIELDS), np.int64)
        lanes[:, SAMPLE], lanes[:, TOKEN] = np.arange(len(lanes)), -1
        recent, scratch = np.tile(opening, len(lanes)), (scratch_for(order), np.empty((order, 2)))
        progress, uniforms, out = np.array([len(lanes), len(lanes), 0, 0]), np.empty(0), np.empty((2, 0), np.int32)
        while progress[BUSY]:
            if progress[USED] + len(lanes) > len(uniforms):
                uniforms, progress[USED] = np.append(uniforms[progress[USED] :], rng.random(out.shape[1] // 4 + 256)), 0
            if progress[WRITTEN] + 2 * len(lanes) > out.shape[1]:
                out = np.pad(out, ((0, 0), (0, out.shape[1] + 32 * samples)))
            for lane in np.flatnonzero(lanes[: progress[BUSY], FAILED] >= tries):
                context = recent[lane * order : (lane + 1) * order - 1].tobytes()
                tokens, running = self._choices(context, lanes[lane, DRAWN] >= self._shortest)
                lanes[lane, TOKEN] = tokens[running.searchsorted(uniforms[progress[USED]] * running[-1], "right")]
                progress[USED] += 1
            extend(self._table.cells, limits, *weighing, (opening, recent), scratch, uniforms, lanes, progress, out)
        # A stable sort by sample puts each one's prompt, tokens and end together.
        numbers, (owners, tokens) = np.arange(samples), out[:, : progress[WRITTEN]]
        ids = np.concatenate([np.tile(self.prompt, samples), tokens, np.full(samples, vocabulary.padding, np.int32)])
        return ids[stable_order(np.concatenate([numbers.repeat(len(self.prompt)), owners, numbers]))]

    def texts(self, ids: Array) -> list[str]:
        """The prompt stays as it was typed: only what follows it is joined, in the spacing that it calls for."""
        joiner, prompt, padding = self._sampler.joiner, self._options.prompt, self._vocabulary.padding
        texts = joiner.join(ids[(ids != self._vocabulary.start) & (ids != self._vocabulary.out_of_vocabulary)])
        if not prompt:
            return texts
        (spelled,) = joiner.join(np.append(self.prompt[self.prompt < self._vocabulary.start], np.int32(padding)))
        rests = (text[len(spelled) :] for text in texts)
        if joiner.spaced:
            return [prompt.rstrip() + " " * bool(rest and not spelled and prompt.strip()) + rest for rest in rests]
        return [prompt + rest for rest in rests]


def _contenders(weights: Array, enough: Callable[[Array], bool]) -> Array:
    """The indices of the weights above a floor that leaves `enough`, which spares sorting a whole vocabulary."""
    for floor in weights.max() / 16.0 ** np.arange(1, 7):
        if enough(weights[above := np.flatnonzero(weights >= floor)]):
            return above
    return np.arange(len(weights))


def _likeliest(weights: Array, top: int) -> Array:
    """The indices of the `top` largest weights, in order of index. Ties go to the lower index."""
    near = _contenders(weights, lambda kept: len(kept) > 2 * top)
    rounded = (weights[near] / weights.max()).astype(np.float32)  # equals from different rows differ in a last bit
    floor = np.partition(rounded, -top)[-top]
    above = near[rounded > floor]
    return np.sort(np.append(above, near[rounded == floor][: top - len(above)]))


def _nucleus(weights: Array, share: float) -> Array:
    """The indices of the fewest largest weights that reach a share of them all."""
    wanted = share * weights.sum()
    near = _contenders(weights, lambda kept: bool(kept.sum() > wanted))
    reach = np.sort(weights[near])[::-1].cumsum()
    return near[_likeliest(weights[near], min(int(reach.searchsorted(wanted)) + 1, len(near)))]


class Sampler:
    def __init__(self, scorer: Scorer, context: ContextReader) -> None:
        self.scorer, self.context = scorer, context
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
            shortfall = f"of {tried:,} samples were new. Lower the order, or raise `temperature`."
            if not found:
                raise GradgramError(f"None {shortfall}")
            note(f"Only {found:,} {shortfall}")
