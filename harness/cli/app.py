"""The entry point. Commands import the Python API lazily, so that `--help` starts quickly."""

import atexit
import gc
import os
import sys
from typing import NoReturn

import typer

from harness.cli.commands.bench import bench
from harness.cli.commands.check import check
from harness.cli.commands.compare import compare
from harness.cli.commands.evaluate import evaluate
from harness.cli.commands.explain import explain
from harness.cli.commands.export import export
from harness.cli.commands.import_runs import import_runs
from harness.cli.commands.inspect import inspect
from harness.cli.commands.list_names import list_names
from harness.cli.commands.predict import predict
from harness.cli.commands.report import report
from harness.cli.commands.run import run
from harness.cli.commands.score import score
from harness.cli.commands.ui import ui
from harness.cli.expected_errors import is_environment_error
from harness.cli.output import FAILURE_STATUS, USAGE_ERROR_STATUS
from harness.errors import UserError
from harness.utils.logging import configure_logging
lazy from harness.tracking.credentials import redact_credentials, redact_exception

# At Python's default, garbage collection takes seconds while torch and MLflow are imported.
_GC_ALLOCATION_THRESHOLD = 200_000

app = typer.Typer(
    help="Benchmarks and ablations for reading-comprehension readers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run)
app.command("report")(report)
app.command("compare")(compare)
app.command("list")(list_names)
app.command("ui")(ui)
app.command("check")(check)
app.command("bench")(bench)
app.command("inspect")(inspect)
app.command("score")(score)
app.command("evaluate")(evaluate)
app.command("predict")(predict)
app.command("explain")(explain)
app.command("export")(export)
app.command("import")(import_runs)


def _skip_final_garbage_collection() -> None:
    # Triton reports every object that is left uncollected as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


def _exit_with_message(error: Exception, status: int) -> NoReturn:
    first_line = str(error).partition("\n")[0]
    print(f"harness: {redact_credentials(first_line)}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    """Runs the command in `sys.argv`. An unexpected exception propagates, with its traceback."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(_skip_final_garbage_collection)
    configure_logging()
    try:
        app(prog_name="harness")
    except UserError as error:
        _exit_with_message(error, USAGE_ERROR_STATUS)
    except Exception as error:
        if not is_environment_error(error, sys.argv[1:]):
            redact_exception(error)
            raise
        _exit_with_message(error, FAILURE_STATUS)
