"""Start-up, error handling and packaging."""

import errno
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from harness.cli.expected_errors import is_environment_error
from harness.tracking.run_writer import save_record
from tests.helpers.records import make_question_set, make_run_record
from tests.helpers.subprocesses import start_harness_process, wait_for_json_output

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "suggestion"),
    [
        (["--reader", "smarnt"], "smarnet"),
        (["--study", "hop"], "hops"),
        (["--set", "droput=0"], "dropout"),
        (["--dataset", "sampel"], "sample"),
        (["--budget", "quik"], "quick"),
    ],
)
def test_unknown_name_prints_one_line_with_a_suggestion(
    arguments, suggestion, run_cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = run_cli("run", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert f"did you mean '{suggestion}'?" in result.err
    assert not list(tmp_path.iterdir())


def test_help_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "harness", "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "report" in process.stdout
    for library in "torch", "numpy", "mlflow", "pydantic", "matplotlib":
        assert library not in process.stderr


def test_unwritable_output_prints_one_line(store, run_cli):
    save_record(store, make_run_record(), make_question_set())
    Path("file").touch()
    result = run_cli("export", "file/directory")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "file/directory" in result.err


@pytest.mark.parametrize(
    "error",
    [FileNotFoundError(errno.ENOENT, "No such file", "internal.bin"), OSError("bug"), KeyError(1)],
    ids=repr,
)
def test_unexpected_error_keeps_its_traceback(error, run_cli, monkeypatch):
    def raise_error(*arguments, **keywords):
        raise error

    monkeypatch.setattr("harness.cli.commands.report.write_report", raise_error)
    with pytest.raises(type(error)):
        run_cli("report")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), True),
        (ConnectionRefusedError(), True),
        (FileNotFoundError(errno.ENOENT, "No such file", "given.json"), True),
        (FileNotFoundError(errno.ENOENT, "No such file", "option.json"), True),
        (FileNotFoundError(errno.ENOENT, "No such file", "internal.json"), False),
        (OSError(errno.EBADF, "Bad file descriptor"), False),
        (sqlite3.OperationalError("database or disk is full"), True),
        (sqlite3.ProgrammingError("wrong number of bindings"), False),
    ],
    ids=repr,
)
def test_environment_errors_are_told_from_bugs(error, expected):
    assert is_environment_error(error, ["./given.json", "--dev=option.json"]) == expected


@pytest.mark.slow
def test_installed_wheel_runs_outside_the_checkout(sample_dataset_path, tmp_path, monkeypatch):
    def run_harness(*arguments):
        return wait_for_json_output(start_harness_process(tmp_path, *arguments))

    site_directory = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", site_directory, REPOSITORY_ROOT], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    options = ["--dataset", sample_dataset_path, "--seeds", 1]
    options += ["--set", "hidden=4", "--set", "pipeline=blank:en"]
    assert len(run_harness("run", "--study", "hops", *options)["runs"]) == 4
    assert "reports/index.html" in run_harness("report")["files"]
    assert list((site_directory / "readers/kernels").rglob("*.nbi"))
