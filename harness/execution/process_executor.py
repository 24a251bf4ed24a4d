"""An executor whose workers are independent processes, so that a crash affects only one task."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from loky.process_executor import TerminatedWorkerError

from harness.utils.process_pool import create_process_pool

# loky reports the exit status only in its message, as in "{SIGSEGV(-11)}" or "{EXIT(1)}".
_EXIT_STATUS = re.compile(r"\{(?P<name>\w+)\((?P<code>-?\d+)\)")


class WorkerDiedError(Exception):
    """A worker process exited while it was executing a task."""


def _format_exit_status(error: TerminatedWorkerError) -> str:
    status = _EXIT_STATUS.search(str(error))
    if status is None:
        return "an unknown exit status"
    if int(status["code"]) >= 0:
        return f"exit status {status['code']}"
    if status["name"] == "SIGKILL":
        return "signal SIGKILL, which the kernel sends when it is out of memory"
    return f"signal {status['name']}"


class IsolatedProcessExecutor(Executor):
    """Each dispatch thread owns a pool of one process, because a crash breaks a whole pool.

    If the process dies, it is replaced, and its task is retried once.
    """

    def __init__(self, worker_environments: Sequence[Mapping[str, str]]) -> None:
        """Starts, on demand, up to one worker for each mapping of environment variables."""
        self._unassigned_environments = iter(worker_environments)
        self._dispatcher = ThreadPoolExecutor(len(worker_environments))
        self._worker = threading.local()
        self._pools: list[Any] = []
        self._lock = threading.Lock()
        self._is_shut_down = False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Queues `function(*args, **kwargs)`. Its future raises `WorkerDiedError` on a crash."""
        return self._dispatcher.submit(self._run_with_retry, partial(function, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Kills the workers and cancels the queued tasks, whatever the arguments."""
        with self._lock:
            self._is_shut_down = True
        for pool in self._pools:
            pool.shutdown(kill_workers=True)
        self._dispatcher.shutdown(cancel_futures=True)

    def _run_with_retry(self, task: Callable[[], Any]) -> Any:
        try:
            return self._run_in_worker(task)
        except WorkerDiedError:
            return self._run_in_worker(task)

    def _run_in_worker(self, task: Callable[[], Any]) -> Any:
        try:
            with self._lock:
                if self._is_shut_down:
                    raise RuntimeError("the executor has been shut down")
                future = self._get_or_create_pool().submit(task)
            return future.result()
        except BrokenExecutor as error:
            self._worker.pool = None
            if isinstance(error, TerminatedWorkerError):
                message = f"the worker process died with {_format_exit_status(error)}"
                raise WorkerDiedError(message) from error
            raise

    def _get_or_create_pool(self) -> Any:
        if not hasattr(self._worker, "environment"):
            self._worker.environment = next(self._unassigned_environments)
            self._worker.pool = None
        if self._worker.pool is None:
            self._worker.pool = create_process_pool(1, **self._worker.environment)
            self._pools.append(self._worker.pool)
        return self._worker.pool
