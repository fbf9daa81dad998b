"""`filter`: keep the documents that a model finds likeliest, unchanged and in order."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.model.model import Model, load
from gradgram.model.records import each_block, for_workers
from gradgram.model.score import Scorer
from gradgram.options.checked import checked, given
from gradgram.options.filtering import Filtering
from gradgram.options.resources import Resources
from gradgram.runtime.arrays import Float32s, Float64s, Mask
from gradgram.runtime.files import PathLike
from gradgram.runtime.workspace import Workspace
from gradgram.text import outputs
from gradgram.text.blocks import Block
from gradgram.text.inputs import Files
from gradgram.text.outputs import Chunk
from gradgram.text.parquet import ArrowRows
from gradgram.text.parts import Map, Parts, memory_cost
from gradgram.text.sources import Reader
from gradgram.text.tokenizer import Tokenizer

_SUSPECT = 1e6  # a rank from here up is a suspect document's, and no loss


class Filtered(NamedTuple):
    """What `filter` kept, and where the cut fell."""

    documents: int  # all that were read
    kept: int
    empty: int  # without a token; none is kept
    suspect: int  # past `max_unknown` or `max_repeated`
    suspect_kept: int  # only if `keep` asks for more documents than there are others
    cut: float | None  # the highest perplexity that is kept; with `against`, the highest ratio of two perplexities

    def as_dict(self) -> dict[str, Any]:
        return self._asdict()


def _phrase_length(tokenizer: Tokenizer) -> int:
    """About four words, in tokens. Any long text repeats shorter runs, whatever the model's order."""
    return {"word": 4, "space": 4, "char": 15}.get(tokenizer.options.tokens, 6)


@dataclass(frozen=True)
class _Ranking:
    """Each document's rank: its loss, less any other model's; NaN if it is empty; and past all those if it is suspect.

    A loss alone would put spam and other languages first, since repeated phrases and <unk> can be easy to predict.
    """

    scorer: Scorer
    other: Scorer | None
    options: Filtering

    def __call__(self, block: Block) -> Float64s:
        scores: Any = self.scorer.documents(block, _phrase_length(self.scorer.tokenizer))
        with np.errstate(invalid="ignore", divide="ignore"):
            surprise = scores.surprise - self.other.documents(block).surprise if self.other else scores.surprise
            loss = np.fmin(surprise / scores.tokens, _SUSPECT / 2)  # probability 0 comes last, even under both models
        unknown, repeated = scores.unknown_rate, scores.repeated_rate
        excess = np.maximum(unknown - self.options.max_unknown, repeated - self.options.max_repeated)
        ranks: Float64s = np.where(excess > 0, _SUSPECT * (1 + excess), loss)
        ranks[scores.tokens == 0] = np.nan
        return ranks

    def compact(self, block: Block) -> Float32s:
        return self(block).astype(np.float32)


def _tally(ranks: Float32s | Float64s, kept: Mask) -> Counter[str]:
    suspect = ranks >= _SUSPECT
    masks = {"kept": kept, "empty": np.isnan(ranks), "suspect": suspect, "suspect_kept": suspect & kept}
    return Counter({name: int(np.count_nonzero(mask)) for name, mask in masks.items()} | {"documents": len(ranks)})


def _kept(block: Block, kept: Mask) -> Chunk:
    documents = block.table if isinstance(block, ArrowRows) else block.originals()
    if len(documents) != len(kept):
        raise _changed()
    if isinstance(block, ArrowRows):
        return Chunk(block.frame, block.table.filter(kept))
    return Chunk(block.frame, block.frame.separator.join(compress(documents, kept.tolist())).encode())


def _changed() -> GradgramError:
    return GradgramError("The input changed while it was being filtered. Run it again once the files are whole.")


def _under(ranking: _Ranking, limit: float, block: Block) -> Chunk:
    ranks = ranking(block)
    kept = ranks <= min(limit, _SUSPECT / 2)
    return _kept(block, kept)._replace(tally=_tally(ranks, kept))


def _masked(masks: list[Mask], blocks: Iterator[Block], each: Map) -> Iterator[Chunk]:
    def pairs() -> Iterator[tuple[Mask, Block]]:
        for mask, block in zip_longest(masks, blocks):
            if mask is None or block is None:
                raise _changed()
            yield mask, block

    return each(lambda pair: _kept(pair[1], pair[0]), pairs())


def _best(ranks: list[list[Float32s]], share: float) -> tuple[list[list[Mask]], Counter[str], float | None]:
    """Which documents of each block of each part are the best `share`, and the last one's rank. Ties go by order."""
    every = np.concatenate([np.empty(0, np.float32), *(block for part in ranks for block in part)])
    wanted = max(round(share * (len(every) - np.count_nonzero(np.isnan(every)))), 1)
    if not len(every):
        return [], Counter(), None
    every.partition(wanted - 1)  # NaN comes last
    last, best = every[wanted - 1], every[:wanted]
    ties, masks, tally = np.count_nonzero(best == last), [], Counter[str]()
    for part in ranks:
        masks.append([block < last for block in part])
        for block, mask in zip(part, masks[-1], strict=True):
            mask[tied := np.flatnonzero(block == last)[:ties]] = True
            ties -= len(tied)
            tally.update(_tally(block, mask))
    cut = np.nextafter(best.max(where=best < _SUSPECT, initial=-np.inf), np.float32(np.inf))  # above any rounding
    return masks, tally, float(cut) if tally["kept"] > tally["suspect_kept"] else None


def _scorer(model: Model | PathLike) -> Scorer:
    return Scorer((load(model) if isinstance(model, str | os.PathLike) else model).table)


@checked
def filter(
    model: Model | PathLike,
    files: Files,
    output: PathLike,
    *,
    keep: float | None = None,
    max_perplexity: float | None = None,
    against: Model | PathLike | None = None,
    max_unknown: float = Filtering.max_unknown,
    max_repeated: float = Filtering.max_repeated,
    field: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    work_dir: PathLike | None = None,
    scheduler: Any = None,
) -> Filtered:
    """Copy the best lines or records of some files to `output`, unchanged, in order and in their own format.

    It keeps the share `keep` of the documents that are not empty, or all up to `max_perplexity`. With `against`, a
    document's perplexity is divided by that model's, so it ranks by the difference of two losses (Moore-Lewis).
    A document past `max_unknown` or `max_repeated` ranks last, and is never under `max_perplexity`.
    `output` is a file, a new folder that ends in a slash, or `-` for standard output.
    """
    options, resources = Filtering(**given(Filtering)), Resources(**given(Resources))
    scorer, other = _scorer(model), None if against is None else _scorer(against)
    changes = {name: value for name, value in (("field", field), ("encoding", encoding)) if value is not None}
    reader = Reader(scorer.tokenizer.changed(**changes).options, whole_rows=True)
    names = outputs.inputs_for(output, files, reader.options, needs_field=field is not None)
    with Workspace(resources) as work:
        ranking = _Ranking(for_workers(scorer, work), other and for_workers(other, work), options)
        cost = memory_cost(scorer.tokenizer, documents=True)
        parts = Parts(names, reader, work, cost, again=keep is not None, apart=outputs.is_folder(output))
        write = partial(outputs.write_parts, parts, output=output, encoding=reader.options.encoding, work=work)
        outputs.check_format(output, parts.kinds())
        if keep is None:
            limit, cut = math.log(max_perplexity or 1), max_perplexity
            tally = write(repeat(partial(each_block, partial(_under, ranking, limit))), stage="Filtering")
        else:
            ranks = list(map(list, parts.run(repeat(partial(each_block, ranking.compact)), "Scoring")))
            masks, tally, last = _best(ranks, keep)
            cut = None if last is None else math.exp(last) if last < 709 else math.inf
            if tally["documents"]:
                write((partial(_masked, part) for part in masks), stage="Writing")
    if not tally["documents"]:
        raise GradgramError(f"There are no documents in {', '.join(names[:3])}. Give some lines or records.")
    return Filtered(*(tally[name] for name in Filtered._fields if name != "cut"), cut=cut)  # type: ignore[misc]
