"""The options that say what a job may use. None of them changes a result."""

import os
from dataclasses import dataclass
from typing import Any

from gradgram.errors import GradgramError
from gradgram.options.declare import option, require
from gradgram.options.sizes import bytes_in

MIN_MEMORY = 300 << 20  # Python, NumPy and Numba's compiler take most of this


@dataclass(frozen=True)
class Resources:
    """What a job may use."""

    threads: int | None = option(None, "Threads to use; by default, one for each core.")
    memory: str | int | None = option(None, "The most memory to use; by default, half of what is free.", "2G")
    work_dir: str | os.PathLike[str] | None = option(
        None, "Where to spill what does not fit in memory. A cluster's workers must share it.", "FOLDER"
    )
    scheduler: Any = option(None, "The address of a Dask scheduler to run on.", "ADDRESS")

    def __post_init__(self) -> None:
        require(self.threads is None or 1 <= self.threads <= 1024, "threads", self.threads, "1 to 1024")
        require(self.memory is None or self.cap >= MIN_MEMORY, "memory", self.memory, "300M or more, such as 2G")
        if self.scheduler is not None and self.work_dir is None:
            raise GradgramError("A cluster needs a folder that all its workers share. Name it with `work_dir`.")

    @property
    def cap(self) -> int:
        """`memory` in bytes; 0 if it is not a size."""
        return bytes_in(self.memory)
