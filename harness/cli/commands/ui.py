"""`harness ui`."""

from typing import Annotated

from typer import Option

lazy from harness.tracking.store import RunStore
lazy from harness.tracking.ui import start_mlflow_ui


def ui(port: Annotated[int, Option(min=1, max=65535, help="The TCP port.")] = 5000) -> None:
    """Start MLflow's UI on the loopback interface."""
    start_mlflow_ui(RunStore(), port)
