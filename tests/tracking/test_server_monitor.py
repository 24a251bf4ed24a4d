import os
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mlflow.exceptions import MlflowException

from harness.execution.local import LocalBackend
from harness.execution.scheduler import JobScheduler
from harness.tracking import server_monitor
from harness.tracking.store import RunStore
from tests.helpers.services import HOST, start_mlflow_server
from tests.helpers.subprocesses import wait_until

PASSWORD = "sec" + "ret"  # so that the source lines of a traceback do not hold it


@pytest.fixture(autouse=True)
def _shorten_timeouts(monkeypatch):
    monkeypatch.setattr(server_monitor, "_PROBE_INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(server_monitor, "_OUTAGE_TIMEOUT_SECONDS", 0.5)


@pytest.fixture
def server():
    """A server of an empty store, whose `status` can be changed."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(b"{}")

        do_POST = do_GET

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.status = 200
        server.uri = f"http://ana:{PASSWORD}@{HOST}:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


class BlockingJob:
    name = training_id = "blocking"

    def __init__(self):
        self.release_event = threading.Event()

    def run(self):
        self.release_event.wait()


def test_outage_is_reported_once_and_ends_the_study(server, caplog, monkeypatch):
    monkeypatch.setattr("harness.execution.scheduler.HEARTBEAT_INTERVAL_SECONDS", 0.1)
    store = RunStore(server.uri)
    store.connect()
    server.status = 503
    job = BlockingJob()
    with closing(LocalBackend("cpu", worker_count=1, executor=ThreadPoolExecutor(1))) as backend:
        scheduler = JobScheduler(backend, store)
        scheduler.submit(job)
        try:
            with pytest.raises(ConnectionError, match="has not responded") as error_info:
                list(scheduler.iter_completed_jobs("title", 1))
        finally:
            job.release_event.set()
    assert caplog.text.count("is not responding") == 1
    assert PASSWORD not in caplog.text + str(error_info.value)

    server.status = 200
    assert store.search_runs() == []
    assert "responding again" in caplog.text


def test_slow_request_to_a_responsive_server_is_not_an_outage(server, caplog):
    assert server_monitor.ServerMonitor(server.uri).call(threading.Event().wait, 1) is False
    assert not caplog.messages


def test_traceback_of_a_failed_request_has_no_password(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    store = RunStore(server.uri)
    store.connect()
    server.shutdown()
    server.server_close()
    with pytest.raises(MlflowException) as error_info:
        store.search_runs()
    text = "".join(traceback.format_exception(error_info.value))
    assert f"***@{HOST}" in text
    assert PASSWORD not in text


@pytest.mark.slow
def test_study_survives_a_short_outage_and_ends_if_the_server_dies(
    run_tiny_study, start_service, caplog, monkeypatch, tmp_path
):
    monkeypatch.setattr(server_monitor, "_PROBE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(server_monitor, "_OUTAGE_TIMEOUT_SECONDS", 10)
    process, uri = start_mlflow_server(
        start_service, f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db"
    )
    RunStore(uri).connect()

    class PausingBackend(LocalBackend):
        def submit(self, job):
            caplog.clear()
            os.killpg(process.pid, signal.SIGSTOP)
            future = super().submit(job)
            wait_until(lambda: "is not responding" in caplog.text)
            os.killpg(process.pid, signal.SIGCONT)
            return future

    class KillingBackend(LocalBackend):
        def submit(self, job):
            os.killpg(process.pid, signal.SIGKILL)
            return super().submit(job)

    assert len(run_tiny_study(store=uri, backend_type=PausingBackend).runs) == 1
    with pytest.raises(ConnectionError, match="has not responded"):
        run_tiny_study(store=uri, seeds=2, backend_type=KillingBackend)
