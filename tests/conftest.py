import gc
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

TINY_SETTINGS = {"hidden": 8, "word_width": 8, "pipeline": "blank:en", "min_steps": 0}


def pytest_configure():
    """Selects Triton's interpreter if there is no GPU. Triton reads the variable on import."""
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"


def pytest_unconfigure():
    gc.unfreeze()  # Triton's bindings report the objects that are not collected at exit


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Gives all test processes one temporary cache, and hides the user's cache and store."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    os.environ["HARNESS_CACHE"] = str(base_directory / "cache")
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in "MLFLOW_TRACKING_URI", "HARNESS_OPTUNA_URI":
        os.environ.pop(name, None)
    if "HARNESS_DATA" in os.environ:
        os.environ["HARNESS_DATA"] = str(Path(os.environ["HARNESS_DATA"]).resolve())
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _freeze_heap():
    """Every run starts with a full garbage collection, which would scan all the libraries again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _restore_import_path():
    """Loading a reader's file adds its directory to `sys.path`."""
    original_path = sys.path.copy()
    yield
    sys.path[:] = original_path


@pytest.fixture(scope="session")
def public_data(environment):
    """The directory of the public data sets and predictions. The test is skipped without it."""
    directory = Path(os.environ.get("HARNESS_DATA", "missing"))
    if not (directory / "predictions").is_dir():
        pytest.skip("needs the public data and predictions: set HARNESS_DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory, environment):
    """The bytes of an empty MLflow database, whose schema takes seconds to create."""
    from harness.tracking.store import RunStore

    path = tmp_path_factory.mktemp("empty") / "mlflow.db"
    RunStore(f"sqlite:///{path}").connect()
    return path.read_bytes()


@pytest.fixture
def store(tmp_path, monkeypatch, empty_database):
    """An empty store in `tmp_path`, which becomes the working directory."""
    from harness.tracking.store import RunStore

    (tmp_path / "mlflow.db").write_bytes(empty_database)
    monkeypatch.chdir(tmp_path)
    return RunStore()


@pytest.fixture(scope="session")
def sample_dataset_path(tmp_path_factory):
    """A small JSON Lines file of questions from the sample data set's generator."""
    from harness.data.datasets.sample import generate_sample_examples
    from tests.helpers.files import write_jsonl

    path = tmp_path_factory.mktemp("sample") / "towns.jsonl"
    return write_jsonl(path, generate_sample_examples(5, 30))


@pytest.fixture
def run_tiny_study(store, sample_dataset_path):
    """Returns a function that runs a study of tiny readers in this process, with one seed.

    Its `set` is merged into `TINY_SETTINGS`, and a value of `...` removes a setting. Its other
    keyword arguments are fields of `Request`.
    """
    from harness import Request, run_study
    from harness.execution.local import LocalBackend

    def run(name="leaderboard", set=None, *, backend_type=LocalBackend, **request_fields):
        merged_settings = TINY_SETTINGS | (set or {})
        overrides = {key: value for key, value in merged_settings.items() if value is not ...}
        default_fields = {"dataset": str(sample_dataset_path), "seeds": 1}
        request = Request(study=str(name), set=overrides, **default_fields | request_fields)
        return run_study(request, backend_type(worker_count=1, executor=ThreadPoolExecutor(1)))

    return run


@pytest.fixture
def start_service(tmp_path):
    """Returns a function that runs a Python module, with its own directory and cache."""
    processes = []

    def start(name, *arguments):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        variables = {"HARNESS_CACHE": str(directory), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        command = [sys.executable, "-m", *arguments]
        process = subprocess.Popen(
            command, cwd=directory, env=os.environ | variables, start_new_session=True
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class CliResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        """The parsed standard output of a command that must have succeeded."""
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Returns a function that runs a command in this process, and returns its `CliResult`."""
    from harness.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info, suppress(KeyboardInterrupt):
            main()
        return CliResult(exit_info.value.code, *capsys.readouterr())

    return run
