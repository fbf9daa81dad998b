"""Choose a model file's format: by its name for writing, and by its contents for reading."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradgram.errors import GradgramError
from gradgram.formats import gg
from gradgram.options.declare import take
from gradgram.options.resources import Resources
from gradgram.options.saving import FULL_BITS
from gradgram.runtime.files import COMPRESSED, PathLike, check_writable, reading, suffix
from gradgram.runtime.workspace import Workspace
from gradgram.table.compact.layout import with_bits
from gradgram.table.table import Draft, Table


def is_arpa(path: PathLike, bits: int | None = None) -> bool:
    """Whether a model that is saved under this name is ARPA. It refuses a name that no model can be saved under."""
    arpa = suffix(path) in (".arpa", ".lm")
    if not arpa and (suffix(path) != ".gg" or Path(path).suffix.lower() in COMPRESSED):
        raise GradgramError(f"{path} is no name for a model. End it in .gg, .arpa or .arpa.gz.")
    if arpa and bits not in (None, FULL_BITS):
        raise GradgramError(f"Only a .gg file can be compact, and {path} is ARPA. End its name in .gg, or drop `bits`.")
    check_writable(path)
    return arpa


def write(table: Table, path: PathLike, work: Workspace, bits: int | None = None) -> None:
    if is_arpa(path, bits):
        from gradgram.formats import arpa_writer  # most runs never need its kernels

        arpa_writer.write(with_bits(table, FULL_BITS, work), path, work)
    else:
        gg.write(with_bits(table, bits, work), path)


def finish(
    draft: Draft,
    work: Workspace,
    output: PathLike | None = None,
    judge: Callable[[Table], Table] | None = None,
    bits: int | None = None,
) -> Table:
    """The whole table, with any facts that `judge` adds to it, saved to any `output`.

    Without a judge or `bits`, a `.gg` file is written as the cells are made, and then opened.
    """
    if output is not None and judge is None and bits is None and not is_arpa(output):
        gg.write(draft.table, output, draft.pieces)
        return replace(gg.read(output), tokenizer=draft.table.tokenizer)
    table = with_bits(draft.finished(work), bits, work)
    table = judge(table) if judge else table
    if output is not None:
        write(table, output, work)
    return table


def read(
    path: PathLike, verify: bool, options: dict[str, Any], output: PathLike | None = None, bits: int | None = None
) -> Table:
    """A file's table, which reads text as `options` say, and is saved again to any `output`."""
    resources = Resources(**take(Resources, options))

    def changed(table: Table) -> Table:
        tokenizer = table.tokenizer.changed(**options) if options else table.tokenizer
        if tokenizer.framing.closing and table.vocabulary.stop == table.vocabulary.padding:
            raise GradgramError(f"{path} is a model of a stream, and cannot end a line. Use `unit='stream'`.")
        return replace(table, tokenizer=tokenizer)

    with reading(path) as file:
        mapped = Path(path).is_file() and (gg.is_gg(file.peek(9)) or suffix(path) == ".gg")  # type: ignore[attr-defined]
        if not mapped:
            from gradgram.formats import arpa_reader

            with Workspace(resources) as work:
                draft = arpa_reader.read(file, path, work, stream=options.get("unit") == "stream")
                return finish(draft._replace(table=changed(draft.table)), work, output, bits=bits)
        table = changed(gg.read(path, verify))
    if output is not None:
        with Workspace(resources) as work:
            write(table, output, work, bits)
    return table
