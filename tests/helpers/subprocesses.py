"""Runs the harness as a subprocess, for tests that kill it or run it concurrently."""

import json
import subprocess
import sys
import time

TINY_OPTIONS = [
    "--seeds=1",
    "--set=word_width=8",
    "--set=pipeline=blank:en",
    "--set=batch_size=6",
    "--set=min_steps=0",
]


def start_harness_process(working_directory, *arguments, **popen_options):
    """Starts `harness ARGUMENTS --json` in a new process group."""
    working_directory.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "harness", *map(str, arguments), "--json"]
    return subprocess.Popen(
        command,
        cwd=working_directory,
        stdout=subprocess.PIPE,
        start_new_session=True,
        **popen_options,
    )


def wait_for_json_output(process):
    stdout, _ = process.communicate(timeout=600)
    assert process.returncode == 0
    return json.loads(stdout)


def wait_until(condition, timeout=240):
    """Polls `condition` for up to `timeout` seconds, and returns its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def load_run_results(store):
    """Returns each run's id, per-question F1 and losses, which no interruption may change."""
    runs = [stored_run.run_record for stored_run in store.search_runs(kind="run")]
    return sorted((run.id, run.f1, [point.loss for point in run.curve]) for run in runs)


def list_resumable_runs(store):
    """Returns the runs that are being trained and have saved their training state."""
    return [run for run in store.search_runs("RUNNING") if run.is_alive and run.has_training_state]
