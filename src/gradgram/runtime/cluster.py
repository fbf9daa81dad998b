"""Run tasks on a Dask cluster. Dask schedules and retries them; their data travels through the shared folder."""

import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from gradgram.errors import GradgramError, extra
from gradgram.runtime.store import Store, unspooled

WAIT_SECONDS = 30  # for the first worker
SILENT_SECONDS = 60  # a cluster whose workers have all been silent for so long is dead
_TASK_SECONDS = 0.5  # a task costs the client a few milliseconds, so short calls go several to a task


class _Outcome(NamedTuple):
    results: Path
    seconds_each: float


@lru_cache(maxsize=1)
def _loaded(function: Path) -> Any:
    """All the tasks of a map share its function, which may hold a model or a tokenizer."""
    return next(unspooled(function, keep=True))


def _run(store: Store, function: Path, items: Path) -> _Outcome:
    if not items.exists():
        raise GradgramError(f"A worker cannot see {store.folder.parent}. Give a `work_dir` that every worker shares.")
    call, ends = _loaded(function), [time.monotonic()]

    def results() -> Iterator[Any]:
        for item in unspooled(items, keep=True):  # Dask may run the task again
            yield call(item)
            ends.append(time.monotonic())

    return _Outcome(store.spool(results()), (ends[-1] - ends[0]) / (len(ends) - 1))


class Cluster:
    """`scheduler` is an address, or a `distributed.Client` that stays open afterwards."""

    def __init__(self, scheduler: Any, store: Store) -> None:
        self._dask, self._store = extra("distributed", "cluster"), store
        self._own_client = isinstance(scheduler, str)
        self._futures: set[Any] = set()
        try:
            self._client = (
                self._dask.Client(scheduler, timeout=WAIT_SECONDS, set_as_default=False)
                if self._own_client
                else scheduler
            )
            self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise GradgramError(
                f"No Dask workers answer at {scheduler} ({error}). Start `dask scheduler` and `dask worker`."
            ) from None
        self.threads: int = sum(self._client.nthreads().values())

    def map(self, function: Callable[[Any], Any], items: Iterator[Any]) -> Iterator[Any]:
        """`function` of each item, in order."""
        shared, waiting, at_once = self._store.spool([function]), deque[tuple[Any, Path]](), 1
        while True:
            while len(waiting) < 2 * self.threads and (first := list(islice(items, 1))):
                batch = self._store.spool(chain(first, islice(items, at_once - 1)))
                waiting.append((self._submit(shared, batch), batch))
            if not waiting:
                return
            future, batch = waiting.popleft()
            outcome = self._outcome(future)
            batch.unlink()
            at_once = min(4 * at_once, int(_TASK_SECONDS / max(outcome.seconds_each, 1e-4)) + 1)
            yield from unspooled(outcome.results)

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        with self._reachable():
            answers = self._client.run(function, *arguments, on_error="ignore")  # a worker may have just died
        return list(answers.values())

    def _submit(self, function: Path, items: Path) -> Any:
        with self._reachable():
            self._futures.add(future := self._client.submit(_run, self._store, function, items, pure=False, retries=2))
        return future

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError, self._dask.client.ClosedClientError):
            raise GradgramError("The Dask scheduler stopped answering. Check its log, and start it again.") from None

    def _outcome(self, future: Any) -> _Outcome:
        """Dask itself would wait for ever for a new worker."""
        heartbeats, changed = None, time.monotonic()
        with self._reachable():
            while True:
                with suppress(TimeoutError):
                    error = future.exception(timeout=SILENT_SECONDS / 12)
                    break
                latest = [worker["last_seen"] for worker in self._client.scheduler_info().get("workers", {}).values()]
                if latest != heartbeats:
                    heartbeats, changed = latest, time.monotonic()
                elif time.monotonic() - changed > SILENT_SECONDS:
                    raise GradgramError(
                        f"No Dask worker has answered for {SILENT_SECONDS} s. Check their logs, and start them again."
                    )
            if error is None:
                self._futures.discard(future)
                outcome: _Outcome = future.result()
                return outcome
        if isinstance(error, self._dask.KilledWorker):
            raise GradgramError(
                "A task killed each Dask worker that ran it, most likely for lack of memory. "
                "Give the workers more, or lower `memory`."
            )
        raise error

    def close(self) -> None:
        # Dask cannot stop a task that has begun. Once the folder is gone, such a task has nowhere to write.
        with suppress(OSError):
            shutil.rmtree(self._store.folder.rename(self._store.folder.with_suffix(".old")))
        while self._futures:
            self._futures.pop().release()
        if self._own_client:
            self._client.close()
