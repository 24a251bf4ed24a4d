"""The backend that executes jobs on this host. It alone decides how GPUs are shared."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from functools import cached_property
from itertools import cycle, islice

import torch

from harness.execution.backend import JobResources
from harness.execution.job import Job, JobResult
from harness.execution.process_executor import IsolatedProcessExecutor, WorkerDiedError
from harness.execution.resources import AvailableResources
from harness.plugins.discovery import ReaderPlugin
from harness.runtime.device import resolve_device

_MAX_RUNS_PER_GPU = 4  # one of these readers is too small to saturate a GPU
_GPU_MEMORY_BYTES_PER_RUN = 6 * 2**30


def _get_visible_gpu_ids() -> list[str]:
    all_ids = ",".join(map(str, range(torch.cuda.device_count())))
    return os.environ.get("CUDA_VISIBLE_DEVICES", all_ids).split(",")


def _get_max_gpu_workers() -> int:
    gpu_count = torch.cuda.device_count()
    min_memory_bytes = min(
        torch.cuda.get_device_properties(index).total_memory for index in range(gpu_count)
    )
    runs_per_gpu = max(1, min_memory_bytes // _GPU_MEMORY_BYTES_PER_RUN)
    return gpu_count * min(runs_per_gpu, _MAX_RUNS_PER_GPU)


class LocalBackend:
    """An `ExecutionBackend` with one process for each worker, assigned to GPUs round-robin."""

    def __init__(
        self,
        device_name: str = "auto",
        *,
        worker_count: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        """`worker_count` defaults to the number that fits the cores, the memory and the GPUs.

        `executor` replaces the worker processes, and is shut down by `close`.
        """
        self._uses_gpu = resolve_device(device_name) == "cuda"
        self._requested_worker_count = worker_count
        self._executor = executor

    @cached_property
    def _resources(self) -> AvailableResources:
        """Measured once, before the workers use any of the memory."""
        return AvailableResources.measure()

    @cached_property
    def worker_count(self) -> int:
        if self._requested_worker_count:
            return self._requested_worker_count
        max_workers = self._resources.get_max_workers()
        return min(max_workers, _get_max_gpu_workers()) if self._uses_gpu else max_workers

    def get_job_resources(self, job_count: int) -> JobResources:
        """Divides the cores among the jobs that run concurrently."""
        concurrent_count = min(job_count, self.worker_count)
        gpu_count = len(_get_visible_gpu_ids())
        return JobResources(
            thread_count=self._resources.get_threads_per_worker(concurrent_count),
            runs_per_gpu=math.ceil(concurrent_count / gpu_count) if self._uses_gpu else 1,
        )

    def stage_inputs(self, plugin: ReaderPlugin, cache_entries: Sequence[str]) -> ReaderPlugin:
        """Returns `plugin`, since the workers share this host's files."""
        return plugin

    def submit(self, job: Job) -> Future[JobResult]:
        if self._executor is None:
            self._executor = self._create_executor()
        return self._executor.submit(job.run)

    def format_error(self, error: BaseException) -> str:
        if isinstance(error, WorkerDiedError):
            return str(error)
        return f"cannot execute the job: {type(error).__name__}: {error}"

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)

    def _create_executor(self) -> Executor:
        gpu_ids = _get_visible_gpu_ids() if self._uses_gpu else [""]  # "" hides every GPU
        assigned_ids = islice(cycle(gpu_ids), self.worker_count)
        environments = [{"CUDA_VISIBLE_DEVICES": gpu_id} for gpu_id in assigned_ids]
        return IsolatedProcessExecutor(environments)
