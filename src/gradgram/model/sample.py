"""Generate text: the prompt, the controls, and the search for samples that are not copies."""

import threading
from collections.abc import Iterator
from functools import cached_property
from itertools import count

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.context import ContextReader
from gradgram.model.score import Scorer
from gradgram.model.unlike import Source, Unlike
from gradgram.options.sampling import Sampling
from gradgram.runtime.arrays import Ids
from gradgram.runtime.progress import note
from gradgram.runtime.sorting import stable_order
from gradgram.runtime.workspace import Workspace
from gradgram.table.drawer import Controls, Drawer, longest_row, root_is_flat
from gradgram.table.table import Table
from gradgram.text.join import Joiner
from gradgram.text.vocabulary import UNKNOWN

_BATCH = 4096  # samples that share a random stream, and a thread
_PATIENCE = 10_000  # samples in a row that may be copies


class _Request:
    """One call's options, worked out."""

    def __init__(self, sampler: "Sampler", options: Sampling) -> None:
        self._sampler, self._options, self._table = sampler, options, sampler.scorer.table
        self._vocabulary = vocabulary = self._table.vocabulary
        self._prompt, self._seed = sampler.context.ids(options.prompt), np.random.SeedSequence(options.seed)
        stream = self._table.tokenizer.options.stream
        tokenizer = self._table.tokenizer
        never = [vocabulary.find(UNKNOWN), tokenizer.unknown(vocabulary), *[tokenizer.stop(vocabulary)] * stream]
        ends = [*[vocabulary.stop] * (not stream), *map(self._stop_id, options.stop)]
        longest = options.length or max(1000 if ends else 100, options.min_length)
        self._controls = Controls(
            never=tuple(token for token in dict.fromkeys(never) if 0 <= token < len(vocabulary)),
            ends=tuple(token for token in dict.fromkeys(ends) if token not in never),
            shortest=max(options.min_length, int(not stream and len(self._prompt) == 1)),  # no sample is empty
            longest=longest,
            seen_only=longest if options.seen_only else self._way_back(stream),
            temperature=options.temperature,
            top_k=options.top_k,
            top_p=options.top_p,
            plainly=sampler.plainly,
        )

    def _stop_id(self, token: str) -> int:
        for spelling in (token, token.replace("\\n", "\n"), self._table.tokenizer.clean(token)):
            if spelling in self._vocabulary:
                return self._vocabulary.find(spelling)
        raise GradgramError(f"`stop` cannot be {token!r}, which is not a token of this model. Give a single token.")

    def _way_back(self, stream: bool) -> int:
        """How many tokens must be drawn from seen n-grams alone, to get from the prompt to a context that is known.

        It is 0 unless the model backs off to a blind guess, as a count table and a learned table do.
        """
        whole = self._table.order - 1 if stream else min(self._table.order - 1, len(self._prompt))
        if not (whole and (self._options.prompt or stream) and self._sampler.guesses_blindly):
            return 0
        known, _ = longest_row(self._table, self._prompt)
        if not known and len(self._prompt) >= whole:
            raise GradgramError(
                "This model has never seen how the prompt ends, so it could only continue at random. "
                "Change the prompt, or draw from a Kneser-Ney model."
            )
        return self._table.order - 1 - known if known < whole else 0

    def draw(self, batch: tuple[int, int]) -> Ids:
        """The ids of one batch of samples, given its number and size. Each is the prompt, new tokens and `padding`."""
        number, samples = batch
        rng = np.random.default_rng(np.random.SeedSequence(self._seed.entropy, spawn_key=(number,) if number else ()))
        owners, tokens = self._sampler.drawer(self._controls).draw(self._prompt, samples, rng)
        # A stable sort by sample puts each one's prompt, tokens and end together.
        numbers, ends = np.arange(samples), np.full(samples, self._vocabulary.padding, np.int32)
        ids: Ids = np.concatenate([np.tile(self._prompt, samples), tokens, ends])
        return ids[stable_order(np.concatenate([numbers.repeat(len(self._prompt)), owners, numbers]))]

    def texts(self, ids: Ids) -> list[str]:
        """The prompt stays as it was typed: only what follows it is joined, in the spacing that it calls for."""
        joiner, prompt, padding = self._sampler.joiner, self._options.prompt, self._vocabulary.padding
        texts = joiner.join(ids[(ids != self._vocabulary.start) & (ids != self._vocabulary.out_of_vocabulary)])
        if not prompt:
            return texts
        (spelled,) = joiner.join(np.append(self._prompt[self._prompt < self._vocabulary.start], np.int32(padding)))
        rests = (text[len(spelled) :] for text in texts)
        if joiner.spaced:
            return [prompt.rstrip() + " " * bool(rest and not spelled and prompt.strip()) + rest for rest in rests]
        return [prompt + rest for rest in rests]


class Sampler:
    def __init__(self, scorer: Scorer, context: ContextReader, plainly: bool = False) -> None:
        self.scorer, self.context, self.plainly = scorer, context, plainly
        self.joiner = Joiner(scorer.tokenizer, scorer.vocabulary)
        self._local = threading.local()

    @cached_property
    def guesses_blindly(self) -> bool:
        return root_is_flat(self.scorer.table)

    def drawer(self, controls: Controls) -> Drawer:
        """This thread's, which keeps what it has worked out for as long as the calls are alike."""
        last: Drawer | None = getattr(self._local, "drawer", None)
        self._local.drawer = drawer = (
            last if last and last.controls == controls else Drawer(self.scorer.table, controls, last)
        )
        return drawer

    def batches(self, n: int, options: Sampling, unlike: Unlike | None, work: Workspace) -> Iterator[list[str]]:
        request = _Request(self, options)
        if unlike is None:
            sizes = enumerate(min(_BATCH, n - done) for done in range(0, n, _BATCH))
            yield from work.local_map(lambda batch: request.texts(request.draw(batch)), sizes)
            return
        source, found, tried, in_vain = Source(unlike, self.scorer, work), 0, 0, 0
        for number in count():
            size = min(max(2 * (n - found), in_vain), _BATCH)
            ids = request.draw((number, size))
            texts = [text for text, new in zip(request.texts(ids), source.new(ids), strict=True) if new][: n - found]
            found, tried, in_vain = found + len(texts), tried + size, 0 if texts else in_vain + size
            yield texts
            if found == n or in_vain >= _PATIENCE:
                break
        if found < n:
            shortfall = f"of {tried:,} samples were new. Lower the order, or raise `temperature`."
            if not found:
                raise GradgramError(f"None {shortfall}")
            note(f"Only {found:,} {shortfall}")


def a_few(table: Table, n: int, options: Sampling) -> list[str]:
    """Some short samples, without the three seconds that the quick way takes to compile on a first run."""
    request = _Request(Sampler(Scorer(table), ContextReader(table.tokenizer, table.vocabulary), plainly=True), options)
    return request.texts(request.draw((0, n)))
