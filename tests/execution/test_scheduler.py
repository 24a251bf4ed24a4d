import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from harness.execution.job import JobResult
from harness.execution.local import LocalBackend
from harness.execution.scheduler import JobScheduler


@dataclass(frozen=True)
class ConstantJob:
    name: str
    payload: object = None
    training_id: str = ""

    def run(self):
        return JobResult(completed_run_ids=[self.name])


def test_job_submitted_during_iteration_is_yielded_and_logged(store, caplog):
    caplog.set_level(logging.INFO, "harness")
    completed_run_ids = []
    with closing(LocalBackend("cpu", worker_count=1, executor=ThreadPoolExecutor(1))) as backend:
        scheduler = JobScheduler(backend, store)
        scheduler.submit(ConstantJob("first"))
        for job, result in scheduler.iter_completed_jobs("title", 2):
            completed_run_ids += result.completed_run_ids
            if job.name == "first":
                scheduler.submit(ConstantJob("second"))
    assert completed_run_ids == ["first", "second"]
    assert "[2/2] second: done" in caplog.messages


def test_unpicklable_job_fails_with_the_pickling_error(store):
    with closing(LocalBackend("cpu", worker_count=1)) as backend:
        scheduler = JobScheduler(backend, store)
        scheduler.submit(ConstantJob("unpicklable", payload=threading.Lock()))
        ((_, result),) = scheduler.iter_completed_jobs("title", 1)
    assert "PicklingError" in result.error_message
    assert "memory" not in result.error_message
