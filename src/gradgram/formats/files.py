"""Choose a model file's format: by its name for writing, and by its contents for reading."""

from pathlib import Path

from gradgram.errors import GradgramError
from gradgram.formats import gg
from gradgram.options import Resources
from gradgram.runtime.files import COMPRESSED, PathLike, check_writable, reading, suffix
from gradgram.runtime.workspace import Workspace
from gradgram.table.table import Table


def is_arpa(path: PathLike) -> bool:
    """Whether a model that is saved under this name is ARPA. It refuses a name that no model can be saved under."""
    arpa = suffix(path) in (".arpa", ".lm")
    if not arpa and (suffix(path) != ".gg" or Path(path).suffix.lower() in COMPRESSED):
        raise GradgramError(f"{path} is no name for a model. End it in .gg, .arpa or .arpa.gz.")
    check_writable(path)
    return arpa


def write(table: Table, path: PathLike, work: Workspace) -> None:
    if is_arpa(path):
        from gradgram.formats import arpa_writer  # most runs never need its kernels

        arpa_writer.write(table, path, work)
    else:
        gg.write(table, path)


def read(path: PathLike, resources: Resources, verify: bool = False) -> Table:
    with reading(path) as file:
        if Path(path).is_file() and (gg.is_gg(file.peek(9)) or suffix(path) == ".gg"):  # type: ignore[attr-defined]
            return gg.read(path, verify)
        from gradgram.formats import arpa_reader

        with Workspace(resources) as work:
            return arpa_reader.read(file, path, work)
