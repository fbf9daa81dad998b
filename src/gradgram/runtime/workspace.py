"""One ordered `map` that runs on threads or on a cluster, with the memory and the folder that its tasks may use."""

import secrets
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.resources import MIN_MEMORY, Resources
from gradgram.runtime.cluster import Cluster
from gradgram.runtime.machine import cores, free_memory
from gradgram.runtime.progress import track
from gradgram.runtime.store import Store

Item = TypeVar("Item")
Result = TypeVar("Result")

RUNTIME_BYTES = 200 << 20  # what the interpreter and the compiler hold before any text is read
THREAD_BYTES = 100 << 20  # the least that is worth giving a thread


def show_size(size: float) -> str:
    unit, name = (1 << 30, "GB") if size >= 1 << 30 else (1 << 20, "MB")
    if size > 1e6 * unit:
        return f"{size / unit:.0e} {name}"
    return f"{size / unit:,.{1 if size < 10 * unit else 0}f} {name}"


def _on_threads(
    executor: ThreadPoolExecutor,
    threads: int,
    function: Callable[[Item], Result],
    items: Iterator[Item],
    huge: Callable[[Item], bool],
) -> Iterator[Result]:
    first = deque(islice(items, 2 if threads > 1 else 0))
    alone = len(first) < 2
    items = chain((first.popleft() for _ in range(len(first))), items)
    if alone:
        yield from map(function, items)
        return
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(executor.submit(function, item))
        while len(waiting) > (0 if huge(item) else 2 * threads):
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


class Workspace:
    """Use it in a `with` block: leaving it stops the workers and removes all that was spilled.

    Of the memory beyond the runtime's own, a quarter holds arrays between stages, a quarter is for the
    vocabulary and the commonest contexts, and half is for the tasks under way.
    """

    def __init__(self, resources: Resources | None = None) -> None:
        resources = resources or Resources()
        self.memory = resources.cap or max(free_memory() // 2, MIN_MEMORY)
        self.quarter = (self.memory - RUNTIME_BYTES) // 4
        self.threads = max(1, min(resources.threads or cores(), 4 * self.quarter // THREAD_BYTES))
        self.task_bytes = 2 * self.quarter // self.threads
        # Once glibc has freed one large block, it keeps smaller ones for reuse, and tasks stop waiting for fresh pages.
        np.empty(min(self.task_bytes // 16, 31 << 20), np.uint8)
        parent = Path(resources.work_dir or tempfile.gettempdir()).resolve()
        if not parent.is_dir():
            raise GradgramError(f"The folder {resources.work_dir} does not exist. Make it, or name another `work_dir`.")
        self.remote = resources.scheduler is not None
        self.store = Store(parent / f"gradgram-{secrets.token_hex(8)}", 0 if self.remote else self.quarter)
        self._executor, self._own_threads = ThreadPoolExecutor(self.threads), self.threads
        self.cluster = Cluster(resources.scheduler, self.store) if self.remote else None
        if self.cluster:
            self.threads = self.cluster.threads

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        stage: str | None = None,
        total: int | None = None,
        huge: Callable[[Item], bool] = lambda _: False,
    ) -> Iterator[Result]:
        """`local_map`, but on the cluster if there is one. So the function and the items must pickle."""
        if not self.cluster:
            return self.local_map(function, items, stage, total, huge)
        return track(self.cluster.map(function, iter(items)), stage, len(items) if isinstance(items, Sized) else total)

    def local_map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        stage: str | None = None,
        total: int | None = None,
        huge: Callable[[Item], bool] = lambda _: False,
    ) -> Iterator[Result]:
        """`function` of each item, in order. Few are under way at once, and none starts during a `huge` one."""
        results = _on_threads(self._executor, self._own_threads, function, iter(items), huge)
        return track(results, stage, len(items) if isinstance(items, Sized) else total)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        # The collector may drop a generator inside any thread, where a wait could deadlock.
        dropped = error is GeneratorExit
        try:
            self._executor.shutdown(wait=not dropped, cancel_futures=True)
            if self.cluster:
                self.cluster.close()
        finally:
            shutil.rmtree(self.store.folder, ignore_errors=True)

    def require(self, size: float, what: str, cure: str, room: float | None = None) -> None:
        """Refuse a job that must hold `size` bytes at once, if that is more than `room`: by default, all there is."""
        room = room or 4 * self.quarter
        if size > room:
            needed = RUNTIME_BYTES + size * 4 * self.quarter / room
            raise GradgramError(
                f"{what} needs {show_size(needed)} of memory, and {show_size(self.memory)} may be used. "
                f"{cure}, or raise `memory`."
            )
