"""HARNESS_TEST_MLFLOW_DB and HARNESS_TEST_OPTUNA_DB may name empty databases to use."""

import os
from contextlib import closing

import pytest

from harness.execution.dask import DaskBackend
from harness.execution.scheduler import JobScheduler
from harness.tracking.store import RunStore
from tests.helpers.plugins import write_plugin
from tests.helpers.services import HOST, find_free_port, is_listening, start_mlflow_server
from tests.helpers.subprocesses import (
    TINY_OPTIONS,
    list_resumable_runs,
    start_harness_process,
    wait_for_json_output,
    wait_until,
)

DASK_OPTIONS = f"--host={HOST}", "--no-dashboard", f"--dashboard-address={HOST}:0"


def start_scheduler(start_service):
    """Returns the process and the address of a Dask scheduler."""
    port = find_free_port()
    process = start_service("scheduler", "dask", "scheduler", f"--port={port}", *DASK_OPTIONS)
    wait_until(lambda: is_listening(port))
    return process, f"tcp://{HOST}:{port}"


def start_worker(start_service, name, address):
    options = "--nthreads=1", "--no-nanny", "--memory-limit=0"
    return start_service(name, "dask", "worker", address, *DASK_OPTIONS, *options)


@pytest.mark.slow
def test_worker_gets_the_thread_limits_of_a_local_worker(start_service, monkeypatch):
    class ThreadCountingJob:
        def run(self):
            import scipy.linalg  # noqa: F401  # loads another BLAS library
            import torch
            from threadpoolctl import threadpool_info

            pool_sizes = {pool["num_threads"] for pool in threadpool_info()}
            return pool_sizes | {torch.get_num_threads()}

    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        monkeypatch.setenv(name, "2")
    _, address = start_scheduler(start_service)
    start_worker(start_service, "worker", address)
    with closing(DaskBackend(address)) as backend:
        assert backend.submit(ThreadCountingJob()).result() == {1}


@pytest.mark.slow
def test_lost_scheduler_fails_the_pending_jobs(start_service, store, tmp_path):
    marker_path = tmp_path / "started"

    class BlockingJob:
        name = "blocking"
        training_id = ""

        def run(self):
            import threading

            marker_path.touch()
            threading.Event().wait()

    scheduler_process, address = start_scheduler(start_service)
    start_worker(start_service, "worker", address)
    with closing(DaskBackend(address)) as backend:
        scheduler = JobScheduler(backend, store)
        scheduler.submit(BlockingJob())
        wait_until(marker_path.exists)
        scheduler_process.kill()
        ((_, result),) = scheduler.iter_completed_jobs("title", 1)
    assert f"the Dask scheduler at {address} was lost" in result.error_message


@pytest.mark.slow
def test_study_finishes_after_a_worker_is_killed(
    start_service, sample_dataset_path, tmp_path, monkeypatch
):
    database_uri = os.environ.get("HARNESS_TEST_MLFLOW_DB", "sqlite:///mlflow.db")
    _, tracking_uri = start_mlflow_server(start_service, f"--backend-store-uri={database_uri}")
    _, address = start_scheduler(start_service)
    worker_names = "worker-1", "worker-2"
    workers = [start_worker(start_service, name, address) for name in worker_names]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
    monkeypatch.setenv("HARNESS_OPTUNA_URI", os.environ.get("HARNESS_TEST_OPTUNA_DB", ""))

    (tmp_path / "study.toml").write_text("[tune.space]\nhidden = {low = 4, high = 40}")
    reader_option = f"--reader={write_plugin(tmp_path)}"
    study_options = "--study=study.toml", "--trials=4", "--seeds=2", "--set=passes=8"
    cluster_options = f"--scheduler={address}", "--workers=2", "--save-every=0.2"
    process = start_harness_process(
        tmp_path,
        "run",
        reader_option,
        f"--dataset={sample_dataset_path}",
        *TINY_OPTIONS,
        *study_options,
        *cluster_options,
    )
    store = RunStore()
    running_run = wait_until(lambda: list_resumable_runs(store))[0]
    (busy_worker,) = (worker for worker in workers if worker.pid == running_run.heartbeat.pid)
    busy_worker.kill()
    busy_worker.wait()

    output = wait_for_json_output(process)
    assert len(output["runs"]) == 4
    assert len(output["tunings"][0]["trials"]) == 4
    assert len(store.search_runs(None)) == len(store.search_runs()) == 1 + 4 + 4
    assert all(list((tmp_path / name).glob("plugins/*/small.py")) for name in worker_names)
    assert len(wait_for_json_output(start_harness_process(tmp_path, "report"))["files"]) > 4
    predict_arguments = output["runs"][0]["id"], "--question=Who?", "--context=Ana did."
    process = start_harness_process(tmp_path, "predict", *predict_arguments, reader_option)
    assert wait_for_json_output(process)["answer"] in "Ana did."
