"""Hold arrays between stages: in memory while there is room, then in a temporary folder."""

import pickle
import secrets
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gradgram.errors import GradgramError
from gradgram.runtime.arrays import Array


@dataclass(frozen=True)
class Spilled:
    """An array in a file. Like an array, it has a length, and a slice of it is an array."""

    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        array = np.empty((stop - start, *self.shape[1:]), self.dtype)
        with self.path.open("rb", buffering=-(array.nbytes > 1 << 30)) as file:  # one call reads less than 2 GB
            file.seek(start * array[:1].nbytes)
            if file.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
                raise GradgramError(f"The spill file {self.path} was cut short. Leave `work_dir` alone during a run.")
        return array


Stored = Array | Spilled


class Store:
    """Keeps up to `room` bytes in memory. A copy sent to another process keeps none, and never makes the folder."""

    def __init__(self, folder: Path, room: float, owner: bool = True) -> None:
        self.folder = folder  # made when it is first needed
        self.room = room
        self._owner = owner
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder, 0, False)

    def hold(self, *arrays: Array) -> bool:
        """Count some arrays against the room for as long as the first lives, if they all fit."""
        if fits := self._claim(size := sum(array.nbytes for array in arrays)):
            weakref.finalize(arrays[0], self._claim, -size)
        return fits

    def keep(self, array: Array) -> Stored:
        if self.hold(array):
            return array
        return Spilled(self.write(np.ascontiguousarray(array).data), array.dtype, array.shape)

    def new_path(self) -> Path:
        """Its name is random, so a task that is run again never meets its own remains."""
        if self._owner:
            with self.writing():
                self.folder.mkdir(mode=0o700, exist_ok=True)
        return self.folder / secrets.token_hex(8)

    def write(self, data: bytes | memoryview) -> Path:
        with self.writing():
            (path := self.new_path()).write_bytes(data)
        return path

    def spool(self, items: Iterable[Any]) -> Path:
        """A file of any objects, which are never all in memory. `unspooled` gives them back."""
        with self.writing(), (path := self.new_path()).open("wb") as file:
            for item in items:
                pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
        return path

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise GradgramError(
                f"Cannot spill to {self.folder.parent} ({error.strerror}). Free space, or name another `work_dir`."
            ) from None

    def _claim(self, size: int) -> bool:
        with self._lock:
            if fits := size <= self.room:
                self.room -= size
            return fits


def unspooled(path: Path, keep: bool = False) -> Iterator[Any]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
    if not keep:
        path.unlink()


def discard(stored: Stored) -> None:
    if isinstance(stored, Spilled):
        stored.path.unlink(missing_ok=True)
