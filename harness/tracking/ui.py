"""Serves MLflow's UI for a local store, on the loopback interface."""

import logging
import os
import sys
from typing import NoReturn

from harness.errors import UserError
from harness.tracking.artifact_access import SERVER_ARTIFACTS_DIRECTORY
from harness.tracking.store import RunStore

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"


def start_mlflow_ui(store: RunStore, port: int) -> NoReturn:
    """Replaces this process with the server, so that the server receives its signals."""
    if store.is_server:
        raise UserError("the runs are on an MLflow server: open MLFLOW_TRACKING_URI in a browser")
    store.mark_stale_runs_killed()
    experiments = store.list_experiments()
    base_url = f"http://{_HOST}:{port}"
    logger.info("MLflow's UI is starting at %s (Ctrl-C stops it)", base_url)
    # The UI's front page shows traces, so these links open each experiment's runs directly.
    for experiment in experiments:
        if experiment.name != "Default":
            route = f"experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
            logger.info("  %s: %s/#/%s", experiment.name, base_url, route)
    options = ["--host", _HOST, "--port", str(port), "--workers", "1"]
    environment = {
        "MLFLOW_ARTIFACTS_DESTINATION": str(store.directory / SERVER_ARTIFACTS_DIRECTORY),
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # not an argument, which other users can read
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "ui", *options], environment)
