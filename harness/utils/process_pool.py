"""Pools of single-threaded worker processes that exit when their parent does."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

import loky

from harness.utils.memory_limit import measure_memory_limit

SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_WORKER_ENVIRONMENT = {
    **SINGLE_THREAD_ENVIRONMENT,
    # glibc keeps freed memory, so that each step does not fault the same pages in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_TOP_PAD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # use transparent huge pages if available
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(3 * 2**29),  # retained memory is not a leak
}
_GC_THRESHOLD = 200_000  # with the default, collections add seconds to a worker's imports
_PARENT_POLL_SECONDS = 0.2
_PENDING_ITEMS_PER_WORKER = 2
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2


def get_cpu_count() -> int:
    """Returns the number of physical cores within this process's affinity and container quota."""
    return int(loky.cpu_count(only_physical_cores=True))


def get_max_worker_count(worker_memory_bytes: float) -> int:
    """Returns the number of workers that fit the cores and the free memory, which is at least 1."""
    fitting_count = int(measure_memory_limit().available_bytes / worker_memory_bytes)
    return max(1, min(get_cpu_count(), fitting_count))


def _exit_when_orphaned(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _initialize_worker(parent_pid: int) -> None:
    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)  # only the parent writes to standard output
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


def create_process_pool(worker_count: int, **environment: str) -> Any:
    """Returns an executor whose workers have the additional variables in `environment`.

    Stop it with `shutdown(kill_workers=True)`.
    """
    return loky.ProcessPoolExecutor(
        worker_count,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=_WORKER_ENVIRONMENT | environment,
    )


def parallel_map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Iterator[Result]:
    """Yields `function(item)` in order, from `worker_count` processes. Reads `items` lazily."""
    pool = create_process_pool(worker_count)
    pending_futures: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending_futures.append(pool.submit(function, item))
            if len(pending_futures) > _PENDING_ITEMS_PER_WORKER * worker_count:
                yield pending_futures.popleft().result()
        for future in pending_futures:
            yield future.result()
    finally:
        pool.shutdown(kill_workers=True)
