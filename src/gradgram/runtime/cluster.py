"""Run tasks on a Dask cluster. Dask schedules and retries them; their arguments travel through the shared folder."""

import pickle
import shutil
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from gradgram.errors import GradgramError, extra
from gradgram.runtime.store import Store

WAIT_SECONDS = 30


def _run(path: Path) -> Any:
    if not path.exists():
        raise GradgramError(f"A worker cannot see {path.parent.parent}. Give a `work_dir` that every worker shares.")
    function, arguments, keywords = pickle.loads(path.read_bytes())
    return function(*arguments, **keywords)


class Cluster(Executor):
    """`scheduler` is an address, or a `distributed.Client` that stays open afterwards."""

    def __init__(self, scheduler: Any, store: Store) -> None:
        distributed = extra("distributed", "cluster")
        self._store = store
        self._own_client = isinstance(scheduler, str)
        try:
            self._client = (
                distributed.Client(scheduler, timeout=WAIT_SECONDS, set_as_default=False)
                if self._own_client
                else scheduler
            )
            self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise GradgramError(
                f"No Dask workers answer at {scheduler} ({error}). Start `dask scheduler` and `dask worker`."
            ) from None
        self.threads: int = sum(self._client.nthreads().values())
        self._tasks: Executor = self._client.get_executor(pure=False, retries=2)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        path = self._store.write(pickle.dumps((function, arguments, keywords), pickle.HIGHEST_PROTOCOL))
        future = self._tasks.submit(_run, path)
        future.add_done_callback(lambda _: path.unlink(missing_ok=True))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        # Dask cannot stop a task that has begun. Once the folder is gone, such a task has nowhere to write.
        with suppress(OSError):
            shutil.rmtree(self._store.folder.rename(self._store.folder.with_suffix(".old")))
        self._tasks.shutdown(wait=False)
        if self._own_client:
            self._client.close()
