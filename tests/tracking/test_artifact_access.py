import sys
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.tracking.run_writer import RunWriter, save_record
from harness.tracking.sqlite import build_sqlite_uri
from harness.tracking.store import RunStore
from tests.helpers.records import make_question_set, make_run_record
from tests.helpers.services import start_mlflow_server

# It names another directory in each process, as a path does on each host.
HOST_SPECIFIC_URI = "file:///proc/self/cwd/mlflow-artifacts"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
]


@pytest.fixture
def head_store(tmp_path, empty_database, monkeypatch):
    """The database in the server's directory. The working directory is that of a worker."""
    for name in "server", "worker":
        (tmp_path / name).mkdir()
    (tmp_path / "server/mlflow.db").write_bytes(empty_database)
    monkeypatch.chdir(tmp_path / "worker")
    return RunStore(build_sqlite_uri(tmp_path / "server/mlflow.db"))


def interrupt_run(store, run):
    with pytest.raises(KeyboardInterrupt), RunWriter(store, run) as writer:
        writer.save_training_state(lambda path: path.write_text(run.id))
        raise KeyboardInterrupt


def resume_run(store, run):
    with RunWriter(store, run) as writer:
        with writer.open_training_state() as path:
            assert path.read_text() == run.id
        writer.finish(run, make_question_set())


def test_database_and_server_clients_share_runs_in_either_order(head_store, start_service):
    head_store.client.create_experiment("local-first quick", HOST_SPECIFIC_URI)
    _, uri = start_mlflow_server(start_service, "--backend-store-uri=sqlite:///mlflow.db")
    worker_store = RunStore(uri)
    expected_records = []
    for dataset, first, second in [
        ("local-first", head_store, worker_store),
        ("server-first", worker_store, head_store),
    ]:
        runs = [make_run_record(seed=seed, dataset=dataset) for seed in range(3)]
        save_record(first, runs[0], make_question_set())
        interrupt_run(first, runs[1])
        save_record(second, runs[2], make_question_set())
        assert not list(Path().iterdir())
        resume_run(second, runs[1])
        expected_records += runs
    for store in head_store, worker_store:
        records, _ = store.load_all_records()
        assert records == sorted(expected_records, key=lambda record: record.id)
        assert len(store.search_runs(None)) == len(records)


def test_server_whose_default_location_is_a_path_receives_the_artifacts(head_store, start_service):
    options = "--backend-store-uri=sqlite:///mlflow.db", "--default-artifact-root=/proc/self/cwd/a"
    _, uri = start_mlflow_server(start_service, *options)
    run = make_run_record()
    save_record(RunStore(uri), run, make_question_set())
    assert not list(Path().iterdir())
    assert head_store.get_finished_run(run.id).record == run


def test_server_that_accepts_no_artifacts_is_refused_before_a_run_starts(head_store, start_service):
    options = "--backend-store-uri=sqlite:///mlflow.db", "--no-serve-artifacts"
    _, uri = start_mlflow_server(start_service, *options)
    with pytest.raises(UserError, match="--serve-artifacts"):
        save_record(RunStore(uri), make_run_record(), make_question_set())
    assert not head_store.search_runs(None)
