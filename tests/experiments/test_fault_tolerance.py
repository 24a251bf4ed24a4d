import os
import random
import resource
import signal
import time

import psutil
import pytest

from harness.tracking.sqlite import build_sqlite_uri
from harness.tracking.store import RunStore
from tests.helpers.subprocesses import (
    TINY_OPTIONS,
    list_resumable_runs,
    load_run_results,
    start_harness_process,
    wait_for_json_output,
    wait_until,
)

STARTUP_KILL_DELAY_SECONDS = 7
MAX_KILL_DELAY_SECONDS = 2.5
MAX_FILE_BYTES = 2**22


@pytest.fixture
def run_command(sample_dataset_path):
    return "run", f"--dataset={sample_dataset_path}", *TINY_OPTIONS


def open_store(directory):
    return RunStore(build_sqlite_uri(directory / "mlflow.db"))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_training(store):
    return any(run.is_alive and run.kind != "tuning" for run in store.search_runs("RUNNING"))


def run_with_random_kills(directory, arguments, kill_count):
    """Kills the command once during start-up and then during training, and lets it finish."""
    rng = random.Random(0)
    store = open_store(directory)
    for kill_index in range(kill_count):
        process = start_harness_process(directory, *arguments)
        if kill_index == 0:
            time.sleep(STARTUP_KILL_DELAY_SECONDS)
        else:
            wait_until(lambda: is_training(store))
            time.sleep(rng.uniform(0, MAX_KILL_DELAY_SECONDS))
        assert process.poll() is None
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    return wait_for_json_output(start_harness_process(directory, *arguments))


def test_killed_run_resumes_to_the_uninterrupted_result(
    run_command, run_tiny_study, store, tmp_path
):
    options = "--set=hidden=8", "--set=passes=3", "--set=dropout=0.1", "--save-every=0"
    process = start_harness_process(tmp_path, *run_command, *options)
    (killed_run,) = wait_until(lambda: list_resumable_runs(store))
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    wait_until(lambda: not killed_run.is_alive and all(map(has_exited, workers)))

    settings = {"batch_size": 6, "passes": 3, "dropout": 0.1}
    run_tiny_study(set=settings)
    assert [run.mlflow_run_id for run in store.search_runs(None)] == [killed_run.mlflow_run_id]
    reference_store = open_store(tmp_path / "reference")
    run_tiny_study(set=settings, store=reference_store.uri)
    assert load_run_results(store) == load_run_results(reference_store)


@pytest.mark.slow
def test_concurrent_commands_on_a_new_store_train_each_run_once(run_command, tmp_path):
    arguments = *run_command, "--set=hidden=8", "--seeds=3", "--workers=1"
    processes = [start_harness_process(tmp_path, *arguments) for _ in range(2)]
    outputs = [wait_for_json_output(process) for process in processes]
    assert [len(output["runs"]) for output in outputs] == [3, 3]
    assert sum(not run["reused"] for output in outputs for run in output["runs"]) == 3
    assert len(open_store(tmp_path).search_runs(None)) == 3


@pytest.mark.slow
def test_interrupt_and_full_disk_leave_no_running_runs(run_command, store, tmp_path):
    def restore_sigint():  # a background job of a shell inherits an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))

    reference_arguments = *run_command, "--set=passes=2"
    arguments = *reference_arguments, "--save-every=0"
    process = start_harness_process(tmp_path, *arguments, preexec_fn=restore_sigint)
    wait_until(lambda: list_resumable_runs(store))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    assert not store.search_runs("RUNNING")

    process = start_harness_process(tmp_path, *arguments, preexec_fn=limit_file_size)
    assert process.wait(300) == 1
    assert not store.search_runs("RUNNING")

    wait_for_json_output(start_harness_process(tmp_path, *arguments))
    wait_for_json_output(start_harness_process(tmp_path / "reference", *reference_arguments))
    assert load_run_results(store) == load_run_results(open_store(tmp_path / "reference"))
    assert len(store.search_runs(None)) == 1


@pytest.mark.slow
def test_study_killed_ten_times_equals_an_uninterrupted_one(run_command, tmp_path):
    arguments = *run_command, "--study=hops", "--seeds=4", "--set=hidden=8", "--save-every=0.3"
    run_with_random_kills(tmp_path / "killed", arguments, kill_count=10)
    wait_for_json_output(start_harness_process(tmp_path / "reference", *arguments, "--workers=3"))
    store = open_store(tmp_path / "killed")
    assert load_run_results(store) == load_run_results(open_store(tmp_path / "reference"))
    assert len(store.search_runs()) == len(store.search_runs(None)) == 16


@pytest.mark.slow
def test_killed_tuning_ends_with_the_requested_trial_count(run_command, tmp_path):
    arguments = *run_command, "--study=tune", "--trials=9", "--set=hidden=8"
    (tuning,) = run_with_random_kills(tmp_path, arguments, kill_count=3)["tunings"]
    assert len({trial["settings"]["learning_rate"] for trial in tuning["trials"]}) == 9
    assert {trial["state"] for trial in tuning["trials"]} <= {"complete", "pruned"}
    store = open_store(tmp_path)
    assert len(store.search_runs(None, kind="trial")) == 9
    assert not store.search_runs("RUNNING")
