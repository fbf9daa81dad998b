"""Open files by their suffix, and replace them whole or not at all."""

import bz2
import errno
import gc
import io
import lzma
import os
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from gradgram.errors import GradgramError

PathLike = str | os.PathLike[str]
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
WINDOWS = os.name == "nt"
_PACKED = re.compile(rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ\0)|(?P<zst>\x28\xb5\x2f\xfd)")
_PACKED_BYTES = 1 << 16  # read at a time


def suffix(path: PathLike) -> str:
    """The suffix that says what a file holds: `.jsonl` for `A.JSONL.gz`."""
    stem, last = os.path.splitext(os.fspath(path).lower())  # noqa: PTH122 (a Path costs more than reading a small file)
    return os.path.splitext(stem)[1] if last in COMPRESSED else last  # noqa: PTH122


def packing(path: PathLike, opening: bytes = b"") -> str:
    """The suffix of a file's compression, by its name or else by its first bytes; empty if it has none."""
    if (name := os.fspath(path).lower()).endswith(COMPRESSED):
        return name[name.rindex(".") :]
    found = _PACKED.match(opening)
    return f".{found.lastgroup}" if found else ""


class _Streams(io.RawIOBase):
    """All the xz or bz2 streams in a file. Python's own readers stop, silently, at padding or at a damaged stream."""

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._stream = file, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream.eof:
                packed = self._stream.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(_PACKED_BYTES)):
                        return 0
                self._stream = self._new()
            elif not self._stream.needs_input:
                packed = b""
            elif not (packed := self._file.read(_PACKED_BYTES)):
                raise EOFError("it is cut short")
            data = self._stream.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _unpacked(file: IO[bytes], kind: str) -> IO[bytes]:
    if kind in (".xz", ".bz2"):
        return io.BufferedReader(_Streams(file, lzma.LZMADecompressor if kind == ".xz" else bz2.BZ2Decompressor))
    from xopen import xopen  # with its libraries, it takes a while to load

    return xopen(file, "rb", threads=0, format=kind[1:])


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
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if os.fspath(path) == "-" else stack.enter_context(open(path, "rb"))  # noqa: PTH123
            if kind := packing(path, file.peek(10)):
                file = stack.enter_context(_unpacked(file, kind))
            yield io.TextIOWrapper(file, encoding) if encoding else file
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
    if WINDOWS and target.exists() and _is_held(target):
        gc.collect()  # a model that nothing refers to may still map the file
        if _is_held(target):
            raise GradgramError(
                f"{path} is open, perhaps as a loaded model, so Windows cannot replace it. "
                "Close the program or delete the model's variable, or choose another name."
            )


def _is_held(file: Path) -> bool:
    """Windows refuses to rename a file that is open or mapped, even to the name that it has."""
    try:
        file.replace(file)
    except PermissionError:
        return True
    return False


def _draft(target: Path) -> Path:
    return target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.part")


def _unwritten(path: PathLike, error: OSError) -> GradgramError:
    cure = "Free space or choose another." if error.errno in (errno.ENOSPC, errno.EFBIG) else "Choose another place."
    return GradgramError(f"{path} cannot be written ({error.strerror}). {cure}")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write to a hidden file beside `path`, which takes its place only once it is whole."""
    check_writable(path)
    target = Path(path).resolve()
    draft = _draft(target)
    try:
        with draft.open("x+b") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)  # a private file stays private
            yield file
        draft.replace(target)
    except OSError as error:
        raise _unwritten(path, error) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """`replacing`, compressed if the suffix says so."""
    with replacing(path) as file:
        if kind := packing(path):
            from xopen import xopen

            with xopen(file, "wb", threads=0, format=kind[1:]) as packed:
                yield packed
        else:
            yield file


@contextmanager
def filling(path: PathLike) -> Iterator[Path]:
    """A hidden folder beside `path`, which takes its place once it is whole. It replaces only an empty folder."""
    target = Path(path).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise GradgramError(f"{path} exists, and is not an empty folder. Remove it, or name a new folder.")
    draft = _draft(target)
    try:
        draft.mkdir()
        yield draft
        for remains in draft.rglob(".*.part"):  # of a worker that died
            remains.unlink()
        if target.exists():  # the folder itself stays, with its permissions, and may be the current one
            for child in draft.iterdir():
                child.rename(target / child.name)
        else:
            draft.rename(target)
    except OSError as error:
        raise _unwritten(path, error) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
