"""Decide which files a command reads, and keep it from writing over them."""

import glob
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gradgram.errors import GradgramError
from gradgram.options.reading import Reading
from gradgram.runtime.files import PathLike, reading, suffix
from gradgram.runtime.progress import note
from gradgram.text.kinds import CURES, MODELS, OPENING, RECORDS, Kind, has_field, kind_of

Files = PathLike | Iterable[PathLike]
Identity = tuple[int, int]  # the device and inode of a regular file, which are the same through any link

_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|copying)(\.\w+)?", re.IGNORECASE)


class Found(NamedTuple):
    name: str
    identity: Identity | None  # None for a pipe


def _identity(file: PathLike | int) -> Identity | None:
    with suppress(OSError, ValueError):
        status = os.stat(0 if file == "-" else file)  # noqa: PTH116 (it takes a descriptor, and is quicker)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino or hash(file)  # some network drives number no files
    return None


def _walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The names beneath a folder, without hidden ones. A link back to a folder `above` is not followed."""
    if (real := os.path.realpath(folder)) not in above:
        try:
            entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
        except OSError as error:
            raise GradgramError(f"{folder} cannot be read ({error.strerror}). Check its permissions.") from None
        for entry in entries:
            yield from _walk(entry.path, above | {real}) if entry.is_dir() else [entry.path]


def _found(files: Files) -> Iterator[tuple[str, list[Found]]]:
    """Each of the names, folders and globs, with its files."""
    for given in [files] if isinstance(files, str | os.PathLike) else files:
        if not isinstance(given, str | os.PathLike):
            raise GradgramError(f"{given!r:.60} is not the name of a file. Use Corpus.from_texts for text.")
        name = os.fspath(given)
        if "\n" in name or len(name) > 4096:
            raise GradgramError("Text was given where a file's name belongs. Use Corpus.from_texts for text.")
        if (identity := _identity(name)) or name == "-" or (os.path.exists(name) and not Path(name).is_dir()):  # noqa: PTH110
            yield name, [Found(name, identity)]
            continue
        if os.path.isdir(name):  # noqa: PTH112
            names = sorted(_walk(name))
        elif glob.escape(name) != name:
            names = sorted(glob.glob(name, recursive=True))  # noqa: PTH207
        else:
            raise GradgramError(f"{name} does not exist. Check the name.")
        if not (matches := [Found(match, identity) for match in names if (identity := _identity(match))]):
            raise GradgramError(f"There are no files in {name}. Check the name.")
        yield name, matches


def _files_among(texts: Iterable[object]) -> dict[Identity, str]:
    """The regular files that some arguments name. An argument may also be None, or text that has been read."""
    paths = [
        path
        for text in texts
        for path in (text if isinstance(text, list | tuple | set) else [text])
        if isinstance(path, str | os.PathLike)
    ]
    return {file.identity: file.name for _, files in _found(paths) for file in files if file.identity}


def _opening(name: PathLike) -> bytes:
    with reading(name) as file:
        return bytes(file.read(OPENING))


def kind_at(name: PathLike, options: Reading) -> Kind:
    """The kind of a regular file."""
    return kind_of(os.fspath(name), _opening(name), options)


def is_model(name: PathLike) -> bool:
    """A file that cannot be read is no model, and may be replaced."""
    with suppress(GradgramError):
        return kind_at(name, Reading()) in MODELS
    return False


def _guard(outputs: Iterable[PathLike | None], inputs: dict[Identity, str]) -> None:
    for output in filter(None, outputs):
        name = inputs.get(_identity(output) or (0, 0))
        opening = _opening(output) if name else b""
        if name and opening and kind_of(name, opening, Reading()) not in (*MODELS, Kind.PAGE):
            raise GradgramError(f"Writing {output} would destroy the input text {name}. Choose another name.")


def protect(outputs: Iterable[PathLike | None], *texts: object) -> None:
    """Refuse to write over any of the files that `texts` name, unless it is a model or a page."""
    if outputs := [output for output in outputs if output and _identity(output)]:
        _guard(outputs, _files_among(texts))


def protect_other_text(path: PathLike, content: bytes) -> None:
    """Refuse to write `content` over a file that holds anything else."""
    if _identity(path) and Path(path).stat().st_size:
        with reading(path) as file:
            if file.read(len(content) + 1) != content:
                raise GradgramError(f"{path} holds other text, which would be lost. Choose another name.")


def is_among(path: PathLike, files: Files) -> bool:
    return _identity(path) in _files_among([files])


def _passed_over(files: list[Found], options: Reading) -> tuple[dict[str, str], dict[str, Kind]]:
    """Why each file of a folder or glob that is not part of its data is skipped; and the kind of every file."""
    kinds, reasons = {}, {}
    for name, _ in files:
        kinds[name] = kind = kind_of(name, opening := _opening(name), options)
        may_be_other_data = kind in (Kind.JSON, Kind.DELIMITED) or (kind is Kind.JSON_LINES and suffix(name) == ".json")
        if kind in CURES:
            reasons[name] = kind.value
        elif may_be_other_data and not has_field(kind, opening, options):
            reasons[name] = f"no field {options.field!r}"
        elif kind is Kind.PROSE and _ABOUT_THE_DATA.fullmatch(name.rpartition(os.sep)[2]):
            reasons[name] = "about the data"
    if any(kind is not Kind.PROSE for name, kind in kinds.items() if name not in reasons):
        reasons = {name: "plain text beside records" for name in kinds if kinds[name] is Kind.PROSE} | reasons
    if len(reasons) == len(files):  # then reading them says best what is wrong
        has_records = any(kind in RECORDS for kind in kinds.values())
        wanted = RECORDS if has_records else (Kind.PROSE,)
        reasons = {name: reason for name, reason in reasons.items() if kinds[name] not in wanted}
    return reasons, kinds


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _skips(skipped: dict[str, list[str]]) -> str:
    return "; ".join(f"{_some(names)} ({reason})" for reason, names in skipped.items())


class Chosen(list[str]):
    """The names of the files to read. To choose among them again changes nothing, and says nothing."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        super().__init__(names)
        self.kinds: dict[str, Kind] = {}  # of the files that had to be opened to be chosen
        self.pipe_of_records: str | None = None  # the one file that can have the field that was asked for


def choose(
    files: Files,
    options: Reading,
    *,
    held_out: Iterable[object] = (),
    other_uses: Iterable[object] = (),
    outputs: Iterable[PathLike | None] = (),
    left_out: PathLike | None = None,
    needs_field: bool = False,
) -> Chosen:
    """The files that some names, folders and globs stand for, each once, in order. A note tells of any that it skips.

    The `held_out` texts are skipped even if they are named, since the shell turns a glob into names, unless they are
    the whole input. A folder or glob gives no file that has `other_uses`, nor the file `left_out`. None of the
    `outputs` may replace a text. Standard output is never read. With `needs_field`, some file must hold records.
    """
    if isinstance(files, Chosen):
        return files
    groups, held, used = list(_found(files)), _files_among(held_out), _files_among(other_uses)
    every = {file.identity: file.name for _, found in groups for file in found}
    _guard(outputs, {identity: name for identity, name in every.items() if identity} | held | used)
    kept_out = {} if len(every) == 1 or every.keys() == held.keys() else held
    written = {_identity(1), _identity(2), _identity(left_out) if left_out else None} - {None}
    chosen, seen, skipped = Chosen(), set[Identity | str](), defaultdict[str, list[str]](list)
    for given, found in groups:
        named = found[0].name == given
        if named and left_out:
            _guard([left_out], {identity: name for name, identity in found if identity})
        reasons = {name: "this command's output" for name, identity in found if identity in written}
        reasons |= {name: "held out" for name, identity in found if identity in kept_out}
        if not named:
            reasons |= {name: "given for another use" for name, identity in found if identity in used}
            passed_over, kinds = _passed_over([file for file in found if file.name not in reasons], options)
            reasons |= passed_over
            chosen.kinds |= kinds
        for name, identity in found:
            if name in reasons or (identity or name) in seen:
                skipped[reasons.get(name, "read already")].append(name)
            else:
                seen.add(identity or name)
                chosen.append(name)
    if skipped and not chosen:
        raise GradgramError(f"There is nothing to read: it skips {_skips(skipped)}. Give other files.")
    if needs_field:
        chosen.pipe_of_records = _pipe_of_records([*chosen, *held.values(), *used.values()], options)
    if chosen.kinds or skipped:
        read = dict.fromkeys(map(chosen.kinds.get, chosen))
        as_what = "" if None in read else f" as {' and '.join(kind.value for kind in read if kind)}"
        note(f"Reading {_some(chosen)}{as_what}." + (f" Skipping {_skips(skipped)}." if skipped else ""))
    return chosen


def to_learn_from(
    files: Files, options: Reading, held_out: Iterable[object] = (), outputs: Iterable[PathLike | None] = ()
) -> Chosen:
    """`choose`, for the text that a model is made from, whose `options` are the user's own and can name files."""
    named = [options.tokens if options.subwords else None, options.vocab]
    used = [path for path in named if isinstance(path, str | os.PathLike) and _identity(path)]
    needs_field = options.field != Reading.field
    return choose(files, options, held_out=held_out, other_uses=used, outputs=outputs, needs_field=needs_field)


def _pipe_of_records(names: list[str], options: Reading) -> str | None:
    """Refuse a field that no file has. If only a pipe can have it, that pipe is judged when it is read."""
    pipes = [name for name in names if name == "-" or not _identity(name)]
    if any(name not in pipes and kind_at(name, options) is not Kind.PROSE for name in names):
        return None
    if not pipes:
        raise unused_field(options)
    return pipes[0]


def unused_field(options: Reading) -> GradgramError:
    return GradgramError(
        f"`field` is {options.field!r}, but the input is plain text, with no such field. "
        "Drop it, or give JSON, CSV or Parquet records."
    )
