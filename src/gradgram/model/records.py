"""Give each document its scores, beside its own fields: as JSON lines, a JSON array, CSV or Parquet."""

import base64
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from gradgram.errors import GradgramError, extra
from gradgram.formats import gg
from gradgram.model.score import Scorer
from gradgram.runtime.arrays import Array
from gradgram.runtime.files import PathLike, packing, suffix
from gradgram.runtime.workspace import Workspace
from gradgram.text import columns, inputs, outputs, sources
from gradgram.text.blocks import JSON_ARRAY, JSON_LINES, Block, Frame, Joined, JsonItems, JsonRecords, Prose, Record
from gradgram.text.delimited import Header
from gradgram.text.kinds import SUFFIXES, Kind
from gradgram.text.outputs import Chunk
from gradgram.text.parquet import ArrowRows
from gradgram.text.parts import Map, Parts, memory_cost
from gradgram.text.sources import Reader
from gradgram.text.tokenizer import Tokenizer

_FIELDS = ("tokens", "unknown", "unknown_rate", "repeated_rate", "loss", "perplexity", "bits_per_byte")
_LINE_BREAK = re.compile(r"[\r\n][ \t\r\n]*")  # which is never inside a JSON string


def _opened_scorer(path: Path, tokenizer: Tokenizer) -> Scorer:
    return Scorer(replace(gg.read(path), tokenizer=tokenizer))


class _SavedScorer:
    """It arrives on a worker as a scorer whose table is a mapped file, which all the workers of a machine share."""

    def __init__(self, scorer: Scorer, work: Workspace) -> None:
        self._path, self._tokenizer = work.store.new_path(), scorer.tokenizer
        gg.write(scorer.table, self._path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened_scorer, (self._path, self._tokenizer)


def for_workers(scorer: Scorer, work: Workspace) -> Any:
    """What to put in a task in place of a scorer."""
    return _SavedScorer(scorer, work) if work.remote else scorer


def _figures(scorer: Scorer, block: Block) -> dict[str, Array]:
    """The scores of each document. Bits per byte come only from a model that can have them."""
    scores = scorer.documents(block)
    return {name: getattr(scores, name) for name in _FIELDS if name != "bits_per_byte" or scorer.tokenizer.counts_bytes}


def _free_names(names: Iterable[str]) -> list[str]:
    """A record's own field that has the name of a score gets a prefix."""
    free = list(names)
    for index, name in enumerate(free):
        if name in _FIELDS:
            while name in free:
                name = "input_" + name
            free[index] = name
    return free


def _renamed(record: Record) -> Record:
    return record if record.keys().isdisjoint(_FIELDS) else dict(zip(_free_names(record), record.values(), strict=True))


def _names(records: list[Record]) -> list[str]:
    """Every field, in the order in which they first come."""
    return list(dict.fromkeys(chain.from_iterable(records)))


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _strict(value: Any) -> bytes:
    """Strict JSON, in which NaN and infinity are null, and bytes are base64."""
    try:
        return orjson.dumps(value, _as_json)
    except TypeError:  # half a surrogate pair, or an integer of over 64 bits
        return json.dumps(json.loads(json.dumps(value, default=_as_json), parse_constant=lambda _: None)).encode()


def _unclosed(block: Block) -> list[bytes]:
    """Each record as JSON, without its closing brace. Its own JSON is kept to the letter wherever that will do."""
    if isinstance(block, Joined):
        return list(chain.from_iterable(map(_unclosed, block.blocks)))
    if not isinstance(block, JsonRecords):
        return [_strict(_renamed(record))[:-1] for record in block.records()]
    lines = map(partial(_LINE_BREAK.sub, ""), block.originals()) if isinstance(block, JsonItems) else block.originals()
    return [
        line.strip()[:-1].encode()
        if type(record) is dict and record.keys().isdisjoint(_FIELDS) and index not in block.irregular
        else _strict(_renamed(block.record(index)))[:-1]
        for index, (line, record) in enumerate(zip(lines, block.parsed, strict=True))
    ]


def _json_lines(block: Block, figures: dict[str, Array]) -> Chunk:
    fields: list[columns.Column]
    if isinstance(block, Prose):
        fields = [b'{"text":"', columns.of_lines(block.text), b'"']
    else:
        fields = [columns.of_bytes(_unclosed(block))]
    for name, figure in figures.items():
        fields += [b',"%b":' % name.encode(), columns.of_numbers(figure)]
    return Chunk(JSON_LINES, columns.joined([*fields, b"}\n"]))


def _json_array(block: Block, figures: dict[str, Array]) -> Chunk:
    return Chunk(JSON_ARRAY, _json_lines(block, figures).data[:-1].replace(b"\n", b",\n"))


def _parquet(block: Block, figures: dict[str, Array]) -> Chunk:
    arrow = extra("pyarrow", "parquet")
    if isinstance(block, ArrowRows):
        frame, table = block.frame, block.table
        if not set(_FIELDS).isdisjoint(table.column_names):
            table = table.rename_columns(_free_names(table.column_names))
    else:
        frame, records = Frame("Parquet"), list(map(_renamed, block.records()))
        try:  # PyArrow 16 would sort the columns by name
            table = arrow.Table.from_struct_array(arrow.array(records)).select(_names(records))
        except (arrow.ArrowException, OverflowError, UnicodeError) as error:
            raise outputs.no_schema(error) from None
    for name, figure in figures.items():
        table = table.append_column(name, arrow.array(figure, mask=np.isnan(figure)))
    return Chunk(frame, table)


def _delimited(separator: str | None, block: Block, figures: dict[str, Array]) -> Chunk:
    """By default, with the input's own separator. A cell that is neither text nor missing is written as JSON."""
    header, records = block.frame.columns, list(map(_renamed, block.records()))
    own = header.separator if isinstance(header, Header) and header.separator != "\t" else ","
    names = _names(records)
    writer = csv.writer(text := io.StringIO(), delimiter=separator or own)
    opening = writer.writerow([*names, *figures])
    scores = zip(*(np.where(np.isnan(figure), None, figure.astype(object)) for figure in figures.values()), strict=True)  # type: ignore[call-overload]
    for record, own_scores in zip(records, scores, strict=True):
        cells = (cell if isinstance(cell, str | None) else _strict(cell).decode() for cell in map(record.get, names))
        writer.writerow([*cells, *own_scores])
    mark, whole = "\ufeff" if block.frame.opening.startswith("\ufeff") else "", text.getvalue()
    frame = Frame("CSV", mark + whole[:opening], columns=whole[:opening])
    return Chunk(frame, whole[opening:].encode("utf-8", "backslashreplace"))


Format = Callable[[Block, dict[str, Array]], Chunk]


def _format(name: PathLike) -> Format | None:
    """The one that a file's name asks for."""
    formats: dict[Kind | None, Format] = {
        Kind.JSON_LINES: _json_lines,
        Kind.JSON: _json_array,
        Kind.PARQUET: _parquet,
        Kind.DELIMITED: partial(_delimited, "\t" if suffix(name) in (".tsv", ".tab") else None),
    }
    return _json_lines if name == "-" else formats.get(SUFFIXES.get(suffix(name)))


def _scored(scorer: Scorer, written_as: Format, block: Block) -> Chunk:
    figures = _figures(scorer, block)
    return written_as(block, figures)._replace(tally=Counter(documents=len(figures["tokens"])))


def each_block(function: Callable[[Block], Any], blocks: Iterator[Block], each: Map) -> Iterator[Any]:
    return each(function, blocks)


def _part_name(name: str) -> str:
    """In a folder, records keep their format, and plain text becomes JSON lines."""
    return name if _format(name) else name[: len(name) - len(packing(name))] + ".jsonl" + packing(name)


def _parts(scorer: Scorer, names: inputs.Chosen, work: Workspace, apart: bool = False) -> Parts:
    reader = Reader(scorer.tokenizer.options, whole_rows=True)
    return Parts(names, reader, work, memory_cost(scorer.tokenizer, documents=True), apart=apart)


def _chunks(scorer: Scorer, given: Any, written_as: Format, work: Workspace) -> Iterator[Chunk]:
    paths, texts = sources.paths_or_texts(given)
    scored = partial(_scored, for_workers(scorer, work), written_as)
    if not paths:
        return work.map(scored, scorer.tokenizer.blocks_of(texts), "Scoring")
    parts = _parts(scorer, inputs.choose(paths, scorer.tokenizer.options), work)
    return chain.from_iterable(parts.run(repeat(partial(each_block, scored)), "Scoring"))


def scored_records(scorer: Scorer, given: Any, work: Workspace) -> Iterator[bytes]:
    """Runs of JSON lines for some texts or `Path`s, in the order of the documents."""
    return (chunk.data for chunk in _chunks(scorer, given, _json_lines, work))


def write_scores(scorer: Scorer, given: Any, output: PathLike, work: Workspace) -> None:
    """Write the same to a file, in the format that its name says, or to a folder."""
    (paths, texts), to_folder = sources.paths_or_texts(given), outputs.is_folder(output)
    names = outputs.inputs_for(output, paths, scorer.tokenizer.options)
    if to_folder and names:
        parts, shared = _parts(scorer, names, work, apart=True), for_workers(scorer, work)
        formats = (_format(_part_name(Path(extent.path).name or "stdin")) for (extent,) in parts.extents)
        jobs = (partial(each_block, partial(_scored, shared, written_as or _json_lines)) for written_as in formats)
        written = outputs.write_parts(parts, jobs, output, "utf-8", work, "Scoring", _part_name)
    elif not to_folder and (written_as := _format(output)):
        written = outputs.write(_chunks(scorer, names or texts, written_as, work), output, "utf-8", work.store)
    else:
        raise GradgramError(f"{output} is no name for scores. End it in .jsonl, .json, .csv, .tsv or .parquet.")
    if not written and output != "-":
        raise GradgramError("There are no documents to score. Give some lines or records.")
