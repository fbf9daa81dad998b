"""Open files by their suffix, and replace them whole or not at all."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from gradgram.errors import GradgramError

PathLike = str | os.PathLike[str]
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def suffix(path: PathLike) -> str:
    """The suffix that says what a file holds: `.jsonl` for `A.JSONL.gz`."""
    name = Path(os.fspath(path).lower())
    return name.with_suffix("").suffix if name.suffix in COMPRESSED else name.suffix


def is_unpacking_error(error: Exception) -> bool:
    """Each decompressor has an error class of its own, and which of them are installed varies."""
    library = type(error).__module__.lower() + type(error).__name__.lower()
    return isinstance(error, EOFError | OSError | zlib.error) or any(
        name in library for name in ("isal", "zlib", "zstd", "lzma")
    )


@contextmanager
def reading(path: PathLike, encoding: str | None = None) -> Iterator[IO[Any]]:
    """A file, or standard input for `-`, unpacked if it is compressed: as text if it has an encoding, else bytes."""
    try:
        with xopen(os.fspath(path), "rt" if encoding else "rb", threads=0, encoding=encoding or "utf-8") as file:
            yield file
    except FileNotFoundError:
        raise GradgramError(f"{path} does not exist. Check the name.") from None
    except Exception as error:
        if not is_unpacking_error(error):
            raise
        cause = getattr(error, "strerror", None) or error
        raise GradgramError(f"{path} cannot be read ({cause}). Check that it is a whole, readable file.") from None


def check_writable(path: PathLike) -> None:
    """Refuse, before any long work, an output that cannot be written."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise GradgramError(f"{path} is not a plain file. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise GradgramError(f"{path} cannot be written: its folder does not exist. Make the folder first.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise GradgramError(f"{path} cannot be written: permission denied. Choose another place.")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write to a hidden file beside `path`, which takes its place only once it is whole."""
    check_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("x+b") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)  # a private file stays private
            yield file
        draft.replace(target)
    except OSError as error:
        raise GradgramError(f"{path} cannot be written ({error.strerror}). Free space or choose another.") from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """`replacing`, compressed if the suffix says so."""
    packing = Path(path).suffix.lower()
    with replacing(path) as file:
        if packing in COMPRESSED:
            with xopen(file, "wb", threads=0, format=packing[1:]) as packed:
                yield packed
        else:
            yield file
