"""Write runs of documents to a file, to standard output, or to a folder with a file for each part of the input."""

import codecs
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import xxhash

from gradgram.errors import GradgramError, extra
from gradgram.options.reading import Reading
from gradgram.runtime.files import PathLike, check_writable, filling, packing, suffix, writing
from gradgram.runtime.store import Store, unspooled
from gradgram.runtime.workspace import Workspace
from gradgram.text import inputs, sources
from gradgram.text.blocks import Block, Frame
from gradgram.text.inputs import Chosen, Files
from gradgram.text.kinds import SUFFIXES, Kind
from gradgram.text.parts import Job, Map, Parts, unseen_by_workers
from gradgram.text.sources import Extent

_ROW_GROUP_BYTES = 16 << 20


class Chunk(NamedTuple):
    """Some documents, ready to be written."""

    frame: Frame
    data: Any  # UTF-8 bytes or, for Parquet, a pyarrow.Table
    tally: Counter[str] | None = None  # of documents, by what became of them


def is_folder(output: PathLike) -> bool:
    return os.fspath(output).endswith(("/", os.sep)) or (output != "-" and Path(output).is_dir())


def _fingerprints(names: Files, options: Reading) -> Iterator[int]:
    for block in sources.from_files(names, options):
        yield from (xxhash.xxh3_64_intdigest(ascii(value).encode()) for value in block.values() if value)


def inputs_for(output: PathLike, files: Files, options: Reading, needs_field: bool = False) -> Chosen:
    """The files to read, once it is sure that writing `output` loses none of their text, and no model.

    An output that is in an input folder may be left from the last run. Then the other files hold all its documents.
    """
    if output == "-" or is_folder(output):
        return inputs.choose(files, options, needs_field=needs_field)
    check_writable(output)
    holds_data = Path(output).exists() and Path(output).stat().st_size > 0
    if suffix(output) in (".gg", ".arpa") or (holds_data and inputs.is_model(output)):
        raise GradgramError(f"{output} is a model, or the name for one. Give another name for the documents.")
    files = files if isinstance(files, str | os.PathLike | list) else list(files)
    names = inputs.choose(files, options, left_out=output, needs_field=needs_field)
    if holds_data and inputs.is_among(output, files):
        only_there = set(_fingerprints(Chosen([os.fspath(output)]), options))
        only_there.difference_update(_fingerprints(names, options))
        if only_there:
            inputs.protect([output], files)
    return names


def _mixed(formats: set[str], path: PathLike) -> GradgramError:
    held = " and ".join(sorted(formats)) if len(formats) > 1 else "records with different columns"
    return GradgramError(f"The input holds {held}, which cannot share {path}. Give a folder, as in `output='out/'`.")


def check_format(output: PathLike, kinds: dict[str, Kind]) -> None:
    """Refuse, before any long work, a file that cannot hold documents of these kinds unchanged. Keys are suffixes."""
    if Kind.IDS in kinds.values():
        raise GradgramError("An array of ids has no documents to choose from. Give records that each hold a list.")
    formats = {kind.value for kind in kinds.values() if kind is not Kind.JSON}  # which may be lines, or an array
    if len(formats) > 1 and not is_folder(output):
        raise _mixed(formats, "standard output" if output == "-" else output)
    ending = suffix(output)
    named = (SUFFIXES | {".txt": Kind.PROSE}).get(ending)
    for own, kind in kinds.items():
        other_separator = kind is Kind.DELIMITED and own in SUFFIXES
        fits = (named is kind and not other_separator) or (named, kind) == (Kind.JSON, Kind.JSON_LINES)
        if named and ending != own and not fits and not is_folder(output):
            raise GradgramError(
                f"Documents keep their format, which is {kind.value}, and {output} names another. "
                f"End it in {own or 'no suffix'}."
            )


def _alike(chunks: Iterable[Chunk], frame: Frame, path: PathLike, tally: Counter[str]) -> Iterator[Any]:
    for chunk in chunks:
        tally.update(chunk.tally)
        if (chunk.frame.name, chunk.frame.columns) != (frame.name, frame.columns):
            raise _mixed({frame.name, chunk.frame.name}, path)
        if len(chunk.data):
            yield chunk.data


def _write_text(file: IO[bytes], frame: Frame, runs: Iterable[bytes], encoding: str) -> None:
    encoder, is_utf8 = codecs.getincrementalencoder(encoding)(), codecs.lookup(encoding).name == "utf-8"
    file.write(encoder.encode(frame.opening if is_utf8 else frame.opening.removeprefix("\ufeff")))
    for index, run in enumerate(runs):
        file.write(encoder.encode(frame.separator if index else ""))
        file.write(run if is_utf8 else encoder.encode(run.decode()))
    file.write(encoder.encode(frame.closing, final=True))


def _write_parquet(file: IO[bytes], first: Chunk, tables: Iterable[Any], store: Store) -> None:
    """Where the input has no schema, the tables wait on disk until one is found that fits them all."""
    arrow, parquet, schema = extra("pyarrow", "parquet"), extra("pyarrow.parquet", "parquet"), first.data.schema
    try:
        if first.frame.columns is None:
            path = store.spool(tables)
            for table in unspooled(path, keep=True):
                schema = arrow.unify_schemas([schema, table.schema], promote_options="permissive")
            widened = partial(arrow.concat_tables, promote_options="permissive")
            tables = (widened([schema.empty_table(), table]) for table in unspooled(path))
        with parquet.ParquetWriter(file, schema, compression=first.frame.compression) as writer:
            group, size = [], 0
            for table in tables:
                group.append(table)
                if (size := size + table.nbytes) >= _ROW_GROUP_BYTES:
                    writer.write_table(arrow.concat_tables(group))
                    group, size = [], 0
            if group:
                writer.write_table(arrow.concat_tables(group))
    except arrow.ArrowException as error:
        raise no_schema(error) from None


def no_schema(error: Exception) -> GradgramError:
    return GradgramError(f"The records fit no Parquet schema ({str(error).splitlines()[0]}). Write .jsonl instead.")


def write(chunks: Iterable[Chunk], path: PathLike, encoding: str, store: Store) -> Counter[str]:
    """Write one file, or standard output for `-`, unless there are no chunks. Returns the sum of their tallies."""
    tally = Counter[str]()
    if (first := next(chunks := iter(chunks), None)) is None:
        return tally
    runs = _alike(chain([first], chunks), first.frame, "standard output" if path == "-" else path, tally)
    with nullcontext(sys.stdout.buffer) if path == "-" else writing(path) as file:
        if isinstance(first.data, bytes):
            _write_text(file, first.frame, runs, encoding)
        else:
            _write_parquet(file, first, runs, store)
    return tally


def _part_names(parts: list[list[Extent]], rename: Callable[[str], str]) -> list[Path]:
    """Each part is named as its file is, beneath the folder that they all share. Those of one file are numbered."""
    paths = [Path(os.path.abspath("stdin" if extent.path == "-" else extent.path)) for (extent,) in parts]  # noqa: PTH100
    root, names, number = os.path.commonpath([path.parent for path in paths]), [], 0
    for (extent,), path in zip(parts, paths, strict=True):
        name, number = rename(path.name), number + 1 if extent.start else 0
        if extent.start or extent.stop is not None:
            stem = len(name) - len(suffix(name) + packing(name))
            name = f"{name[:stem]}-{number:05}{name[stem:]}"
        names.append(path.relative_to(root).with_name(name))
    if len(set(names)) < len(names):
        raise GradgramError("Two input files would give output files of one name. Rename one, or write a single file.")
    return names


@dataclass(frozen=True)
class _Written:
    """A job whose chunks go to a file of its own."""

    job: Job[Chunk]
    path: Path
    encoding: str
    store: Store

    def __call__(self, blocks: Iterator[Block], each: Map) -> Iterator[Counter[str]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        yield write(self.job(blocks, each), self.path, self.encoding, self.store)


def write_parts(
    parts: Parts,
    jobs: Iterable[Job[Chunk]],
    output: PathLike,
    encoding: str,
    work: Workspace,
    stage: str,
    rename: Callable[[str], str] = str,
) -> Counter[str]:
    """Write each part's chunks: in order to one file, or by the worker that makes them to its own file in a folder."""
    if not is_folder(output):
        return write(chain.from_iterable(parts.run(jobs, stage)), output, encoding, work.store)
    with filling(output) as folder:
        (probe := folder / ".probe.part").touch()
        if unseen_by_workers([str(probe)], work):
            raise GradgramError(f"A worker cannot see {output}. Name a folder that every worker shares, or a file.")
        names = _part_names(parts.extents, rename)
        written = (_Written(job, folder / name, encoding, work.store) for job, name in zip(jobs, names, strict=False))
        return sum(chain.from_iterable(parts.run(written, stage)), Counter())
