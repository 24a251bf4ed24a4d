"""Selects the execution backend."""

from harness.errors import UserError
from harness.execution.backend import ExecutionBackend
from harness.execution.local import LocalBackend
from harness.tracking.store import RunStore


def create_backend(
    store: RunStore, *, scheduler_address: str | None, device_name: str, worker_count: int | None
) -> ExecutionBackend:
    """Returns a Dask backend if `scheduler_address` is given, and otherwise a local one.

    `store` is where the jobs will write. The caller must close the backend.
    """
    if not scheduler_address:
        return LocalBackend(device_name, worker_count=worker_count)
    if not store.is_server:
        raise UserError(
            "a cluster's workers need an MLflow server: set MLFLOW_TRACKING_URI to its URL"
        )
    try:
        from harness.execution.dask import DaskBackend  # Dask is an optional dependency
    except ImportError as error:
        raise UserError('--scheduler needs an extra: pip install ".[cluster]"') from error
    return DaskBackend(scheduler_address, worker_count=worker_count)
