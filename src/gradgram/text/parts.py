"""Divide some files into parts, so that each worker of a cluster reads its own; or read them here, for threads."""

import codecs
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gradgram.runtime.files import packing, reading, suffix
from gradgram.runtime.store import Store, unspooled
from gradgram.runtime.workspace import Workspace
from gradgram.text import parquet, sources
from gradgram.text.blocks import Block
from gradgram.text.inputs import Chosen
from gradgram.text.kinds import CURES, OPENING, Kind, kind_of
from gradgram.text.sources import Extent, Reader
from gradgram.text.spans import CHARACTERS
from gradgram.text.tokenizer import Piece, Tokenizer

Result = TypeVar("Result")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # of blocks, or of tuples that end in one
Job = Callable[[Iterator[Block], Map], Iterable[Result]]  # what is done with the blocks of one part

_PART_BLOCKS = 128  # the most in a part, where a file can be divided
_COUNTED_BLOCKS = 32  # a worker counts in blocks this many times as large, which leaves the client fewer to merge


def memory_cost(tokenizer: Tokenizer, documents: bool = False) -> int:
    """Bytes for each character of a line under way. Scoring `documents` apart takes more, to find repeats."""
    if tokenizer.mode == CHARACTERS:
        return 100 if documents else 28
    return 24 if documents else 10


class Stamp(NamedTuple):
    """What shows that two machines see the same file."""

    size: int
    modified: int


def _stamp(path: str) -> Stamp | None:
    """None for a pipe, or for a file that is not there."""
    if path == "-" or not os.path.isfile(path):  # noqa: PTH113 (a Path costs more than reading a small file)
        return None
    status = os.stat(path)  # noqa: PTH116
    return Stamp(status.st_size, int(status.st_mtime))


def _unseen(stamps: dict[str, Stamp | None]) -> set[str]:
    return {path for path, stamp in stamps.items() if not stamp or _stamp(path) != stamp}


def unseen_by_workers(paths: Iterable[str], work: Workspace) -> set[str]:
    """Pipes, and any files that a worker of the cluster does not find at the same absolute path."""
    stamps = {path: _stamp(path) for path in paths}
    return _unseen(stamps).union(*(work.cluster.on_every_worker(_unseen, stamps) if work.cluster else []))


def _copied(store: Store, extent: Extent) -> Extent:
    """The same file, unpacked into the work folder."""
    with reading(extent.location) as file, (path := store.new_path()).open("wb") as copy:
        while data := file.read(sources.BLOCK):
            with store.writing():
                copy.write(data)
    return extent._replace(copy=str(path))


def _size(extent: Extent) -> int:
    return os.path.getsize(extent.location)  # noqa: PTH202


def _is_packed(extent: Extent) -> bool:
    with Path(extent.location).open("rb") as file:
        return bool(packing(extent.location, file.read(16)))


def _kind(extent: Extent, reader: Reader) -> Kind:
    with reading(extent.location) as file:
        return extent.kind or kind_of(extent.path, file.read(OPENING), reader.options)


def _cuts(extent: Extent, cut: Callable[[str], int], step: int) -> Iterator[int]:
    """Bytes of a UTF-8 file, about `step` apart, at which a block may start."""
    window = min(step, OPENING)
    with Path(extent.location).open("rb") as file:
        for offset in range(step, _size(extent) - window, step):
            file.seek(offset)
            text = file.read(window).decode("utf-8", "surrogateescape").removesuffix("\r")
            if end := cut(text):
                yield offset + len(text[:end].encode("utf-8", "surrogateescape"))
            elif cut is sources.last_line_end and (line := file.readline(step - window)).endswith(b"\n"):
                yield offset + window + len(line)


def _divided(extent: Extent, reader: Reader, size: int) -> list[Extent]:
    """A file in extents of about `size` bytes, if it can be read from the middle."""
    if _size(extent) <= size or _is_packed(extent):
        return [extent]
    kind, cuts = _kind(extent, reader), []
    size = math.ceil(_size(extent) / math.ceil(_size(extent) / size))  # so that the last is no smaller than the rest
    if kind is Kind.PARQUET:
        with parquet.opened(extent.path, extent.location) as table:
            sizes = [table.metadata.row_group(index).total_byte_size for index in range(table.num_row_groups)]
        filled = [total // size for total in accumulate(sizes, initial=0)]
        cuts = [index for index in range(1, len(sizes)) if filled[index] > filled[index - 1]]
    elif kind in (Kind.PROSE, Kind.JSON_LINES) and codecs.lookup(reader.options.encoding).name == "utf-8":
        cuts = list(_cuts(extent, (kind is Kind.PROSE and reader.cut) or sources.last_line_end, size))
    return [extent._replace(start=start or 0, stop=stop, kind=kind) for start, stop in pairwise([0, *cuts, None])]


def _grouped(extents: list[Extent], size: int) -> Iterator[list[Extent]]:
    group, held = [], 0
    for extent in extents:
        group.append(extent)
        if (held := held + _size(extent)) >= size or extent.stop is not None:
            yield group
            group, held = [], 0
    if group:
        yield group


def _on_worker(reader: Reader, store: Store, task: tuple[list[Extent], Job[Result]]) -> Path:
    extents, job = task
    return store.spool(job(reader.blocks(extents), map))


class Parts:
    """`cost` is a `memory_cost`, which limits the length of a line.

    With `again`, the parts can be read more than once. With `apart`, no two files share a part, and the parts are the
    same on any machine or cluster.
    """

    def __init__(
        self, names: Chosen, reader: Reader, work: Workspace, cost: int, again: bool = False, apart: bool = False
    ) -> None:
        self.reader, self._work = (
            replace(reader, longest=3 * work.quarter // cost, size=reader.size or sources.BLOCK),
            work,
        )
        self._cost, extents, size = cost, sources.whole_files(names), _PART_BLOCKS * sources.BLOCK
        if work.remote:
            extents = [file._replace(copy=os.path.abspath(file.path)) if file.path != "-" else file for file in extents]  # noqa: PTH100
        if work.remote or again or apart:
            unseen = unseen_by_workers((extent.location for extent in extents), work)
            extents = [_copied(work.store, extent) if extent.location in unseen else extent for extent in extents]
        if apart:
            self.extents = [[part] for extent in extents for part in _divided(extent, reader, size)]
        elif work.remote:
            extents = self._balanced(extents)
            size = min(max(sum(map(_size, extents)) // (4 * work.threads), sources.BLOCK), size)
            self.extents = list(_grouped([part for file in extents for part in _divided(file, reader, size)], size))
        else:
            self.extents = [extents]

    def _balanced(self, extents: list[Extent]) -> list[Extent]:
        """A compressed file is read whole by one worker. One that would leave the others idle is unpacked first."""
        share = max(1.5 * sum(map(_size, extents)) / self._work.threads, sources.BLOCK)
        large = [extent for extent in extents if _size(extent) > share and _is_packed(extent)]
        copies = dict(zip(large, self._work.map(partial(_copied, self._work.store), large, "Unpacking"), strict=True))
        return [copies.get(extent, extent) for extent in extents]

    def kinds(self) -> dict[str, Kind]:
        """The kind of one file with each suffix, leaving out a pipe that can be read only once."""
        files = {suffix(extent.path): extent for part in self.extents for extent in part if _stamp(extent.location)}
        kinds = {ending: _kind(extent, self.reader) for ending, extent in files.items() if _size(extent)}
        return {ending: kind for ending, kind in kinds.items() if kind not in CURES}

    def _is_huge(self, item: Block | tuple[Any, Block]) -> bool:
        return self._cost * (item if isinstance(item, Block) else item[-1]).size > self._work.task_bytes

    def run(self, jobs: Iterable[Job[Result]], stage: str) -> Iterator[Iterable[Result]]:
        """The results of each part's job, in order."""
        tasks = zip(self.extents, jobs, strict=False)
        if self._work.remote:
            task = partial(_on_worker, self.reader, self._work.store)
            return map(unspooled, self._work.map(task, tasks, stage, len(self.extents)))
        on_threads = partial(self._work.map, stage=stage, huge=self._is_huge)
        return (job(self.reader.blocks(extents), on_threads) for extents, job in tasks)


def _each_piece(function: Callable[[Piece], Result], lead: str, blocks: Iterator[Block], each: Map) -> Iterator[Result]:
    pieces = Tokenizer.pieces(blocks)
    return each(function, ((own if index else lead, block) for index, (own, block) in enumerate(pieces)))


def map_pieces(
    function: Callable[[Piece], Result], tokenizer: Tokenizer, names: Chosen, work: Workspace, cost: int
) -> Iterator[Result]:
    """`function` of each piece of some files' running text, in order."""
    size = min(_COUNTED_BLOCKS * sources.BLOCK, work.task_bytes // (2 * cost)) if work.remote else 0
    parts = Parts(names, Reader(tokenizer.options, tokenizer.cut, size=size), work, cost)
    # A record ends without a line break, so the part that follows one starts with it.
    leads = ["", *("" if _kind(part[-1], parts.reader) is Kind.PROSE else "\n" for part in parts.extents[:-1])]
    return chain.from_iterable(parts.run((partial(_each_piece, function, lead) for lead in leads), "Reading"))
