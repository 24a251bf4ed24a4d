import os
import signal

import pytest

from harness.execution.process_executor import IsolatedProcessExecutor, WorkerDiedError


@pytest.fixture
def executor():
    with IsolatedProcessExecutor([{"WORKER_NAME": "first"}]) as executor:
        yield executor


@pytest.mark.parametrize(
    ("function", "argument", "expected_message"),
    [
        (os._exit, 3, "exit status 3$"),
        (signal.raise_signal, signal.SIGTERM, "signal SIGTERM$"),
        (signal.raise_signal, signal.SIGKILL, "signal SIGKILL.*out of memory$"),
    ],
)
def test_dead_worker_is_reported_with_its_status_and_replaced(
    function, argument, expected_message, executor
):
    with pytest.raises(WorkerDiedError, match=expected_message):
        executor.submit(function, argument).result()
    assert executor.submit(os.getenv, "WORKER_NAME").result() == "first"


def test_task_is_retried_once_after_its_worker_dies(executor, tmp_path):
    def exit_on_first_call(*, marker_path):
        if not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        return "retried"

    future = executor.submit(exit_on_first_call, marker_path=tmp_path / "marker")
    assert future.result() == "retried"
