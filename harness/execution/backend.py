"""The protocol of the backends that execute jobs."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from harness.execution.job import Job, JobResult
from harness.plugins.discovery import ReaderPlugin


@dataclass(frozen=True)
class JobResources:
    thread_count: int = 1
    runs_per_gpu: int = 1  # the maximum number of jobs that share the job's GPU, if it has one


class ExecutionBackend(Protocol):
    """A set of workers. It starts or connects on first use, so that reusing runs needs none."""

    @property
    def worker_count(self) -> int:
        """The number of jobs that can run concurrently."""

    def get_job_resources(self, job_count: int) -> JobResources:
        """Returns the resources of each job, when `job_count` jobs are to be executed."""

    def stage_inputs(self, plugin: ReaderPlugin, cache_entries: Sequence[str]) -> ReaderPlugin:
        """Makes `plugin` and the named cache directories available to every worker.

        Returns the reference by which a worker loads the plugin.
        """

    def submit(self, job: Job) -> Future[JobResult]:
        """Queues `job.run` for a worker."""

    def format_error(self, error: BaseException) -> str:
        """Returns a one-line message for an exception that a submitted job's future raised."""

    def close(self) -> None:
        """Abandons the unfinished jobs, and releases the workers."""
