"""Submits jobs to a backend, collects their results, and displays their progress."""

import logging
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait

from harness.execution.backend import ExecutionBackend
from harness.execution.job import Job, JobResult
from harness.tracking.credentials import redact_credentials
from harness.tracking.heartbeat import HEARTBEAT_INTERVAL_SECONDS
from harness.tracking.server_monitor import ServerUnavailableError
from harness.tracking.store import RunStore
from harness.utils.progress import create_progress_bar

logger = logging.getLogger(__name__)

_MIN_REPORTED_REMAINING_SECONDS = 45


def _log_job_result(description: str, result: JobResult, remaining_seconds: float | None) -> None:
    estimate = ""
    if remaining_seconds and remaining_seconds > _MIN_REPORTED_REMAINING_SECONDS:
        estimate = f", about {remaining_seconds / 60:.0f} min left"
    if result.error_message:
        logger.error("%s: FAILED: %s%s", description, result.error_message, estimate)
    else:
        logger.info("%s: done%s", description, estimate)


class JobScheduler[JobType: Job]:
    """Tracks the jobs that have been submitted and whose results have not been consumed."""

    def __init__(self, backend: ExecutionBackend, store: RunStore) -> None:
        """Progress is read from the heartbeats that the jobs write to `store`."""
        self._backend = backend
        self._store = store
        self._pending_jobs: dict[Future[JobResult], JobType] = {}

    @property
    def worker_count(self) -> int:
        """The number of jobs that can run concurrently."""
        return self._backend.worker_count

    def submit(self, job: JobType) -> None:
        """Queues `job`. It may be called while `iter_completed_jobs` is being consumed."""
        self._pending_jobs[self._backend.submit(job)] = job

    def iter_completed_jobs(
        self, title: str, total: int | None
    ) -> Iterator[tuple[JobType, JobResult]]:
        """Yields each job with its result as it completes, until none is pending.

        `title` labels the progress bar. `total` is the expected number of jobs, if it is known.
        """
        completed_count = 0
        with create_progress_bar() as progress_bar:
            task_id = progress_bar.add_task(title, total=total)
            while self._pending_jobs:
                done_futures, _ = wait(
                    self._pending_jobs, HEARTBEAT_INTERVAL_SECONDS, FIRST_COMPLETED
                )
                completed_jobs = [
                    (self._pending_jobs.pop(future), self._get_result(future))
                    for future in list(self._pending_jobs)  # in the order of submission
                    if future in done_futures
                ]
                progress = completed_count + len(completed_jobs) + self._get_running_progress()
                progress_bar.update(task_id, completed=progress)
                for job, result in completed_jobs:
                    completed_count += 1
                    description = f"[{completed_count}/{total or '?'}] {job.name}"
                    _log_job_result(description, result, progress_bar.tasks[0].time_remaining)
                    yield job, result

    def _get_result(self, future: Future[JobResult]) -> JobResult:
        error = CancelledError() if future.cancelled() else future.exception()
        if error is None:
            return future.result()
        logger.debug("the backend could not execute a job", exc_info=error)
        message = redact_credentials(self._backend.format_error(error))
        return JobResult(error_message=" ".join(message.split()))

    def _get_running_progress(self) -> float:
        """Returns the sum of the completed fractions of the pending jobs."""
        training_ids = {job.training_id for job in self._pending_jobs.values()}
        if not training_ids:
            return 0.0
        try:
            running_runs = self._store.search_runs("RUNNING")
        except ServerUnavailableError:
            raise  # no job could store its result
        except Exception as error:  # a busy or full store must not stop the study
            logger.debug("cannot read the progress: %s", redact_credentials(repr(error)))
            return 0.0
        return sum(
            run.heartbeat.progress
            for run in running_runs
            if run.training_id in training_ids and run.heartbeat
        )
