import os
import shutil
import socketserver
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from harness.errors import UserError
from harness.tracking.run_writer import save_record
from harness.tracking.schema import HEARTBEAT_TAG
from harness.tracking.sqlite import build_sqlite_uri
from harness.tracking.store import RunStore
from tests.helpers.records import make_question_set, make_run_record


def test_store_can_be_moved_to_a_directory_with_any_name(store, tmp_path):
    run = make_run_record()
    save_record(store, run, make_question_set())
    new_directory = tmp_path / "my 100% café #1"
    new_directory.mkdir()
    for name in "mlflow.db", "mlflow-artifacts":
        shutil.move(name, new_directory)
    moved_store = RunStore(build_sqlite_uri(new_directory / "mlflow.db"))
    assert save_record(moved_store, make_run_record(seed=1), make_question_set())
    assert moved_store.get_finished_run(run.id).record == run

    shutil.rmtree(new_directory / "mlflow-artifacts")
    with pytest.raises(UserError, match="missing its artifact record"):
        moved_store.load_all_records()


def test_typed_getter_rejects_a_record_of_another_kind(store):
    run = make_run_record()
    save_record(store, run, make_question_set())
    stored_run = store.get_finished_run(run.id)
    assert stored_run.run_record == run
    with pytest.raises(UserError, match="unexpected RunRecord"):
        _ = stored_run.tuning_record


def test_only_runs_without_a_live_heartbeat_are_marked_killed(store, monkeypatch):
    monkeypatch.setattr("harness.tracking.heartbeat._CONFIRMATION_SECONDS", 0.1)
    monkeypatch.setattr("harness.tracking.store.POLL_INTERVAL_SECONDS", 0.1)
    live_run, dead_run, timed_out_run = (
        store.start_or_resume_run(make_run_record(seed=seed)) for seed in range(3)
    )
    heartbeat = live_run.heartbeat
    dead_heartbeat = replace(heartbeat, pid=99_999_999)
    old_heartbeat = replace(heartbeat, timestamp=heartbeat.timestamp - 1000, hostname="other-host")
    store.client.set_tag(dead_run.mlflow_run_id, HEARTBEAT_TAG, dead_heartbeat.to_tag())
    store.client.set_tag(timed_out_run.mlflow_run_id, HEARTBEAT_TAG, old_heartbeat.to_tag())
    store.mark_stale_runs_killed()
    assert [run.id for run in store.search_runs("RUNNING")] == [live_run.id]
    assert {run.id for run in store.search_runs("KILLED")} == {dead_run.id, timed_out_run.id}


def test_unresponsive_server_is_reported_after_three_attempts_without_credentials(
    run_cli, monkeypatch
):
    connections = []

    class DisconnectingHandler(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self.client_address)

    with socketserver.TCPServer(("127.0.0.1", 0), DisconnectingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_address[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ana:secret@127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
        result = run_cli("report")
        server.shutdown()
    assert result.status == 2
    assert "cannot open the MLflow store" in result.err
    assert "secret" not in result.err
    assert len(connections) == 3
    assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ


@pytest.mark.slow
def test_search_returns_more_than_one_page(store):
    experiment_id = store.client.create_experiment("many")
    for index in range(1001):
        store.client.create_run(experiment_id, tags={"harness.id": str(index)})
    assert len({run.id for run in store.search_runs(None)}) == 1001


def test_mlflow_telemetry_is_disabled_outside_tests():
    code = (
        "import harness.tracking.store\n"
        "from mlflow.telemetry.utils import is_telemetry_disabled\n"
        "assert is_telemetry_disabled()"
    )
    subprocess.run([sys.executable, "-c", code], env={"PATH": os.environ["PATH"]}, check=True)
