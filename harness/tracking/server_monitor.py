"""Reports an MLflow server's outage, and bounds the time that a request waits for it.

MLflow alone retries each request in silence: for 4 minutes if the connection is refused, and for
20 if the server accepts it and does not respond.
"""

import contextvars
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from http import HTTPStatus
from typing import Any, cast

from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from harness.tracking.credentials import redact_credentials, redact_exception

logger = logging.getLogger(__name__)

_OUTAGE_TIMEOUT_SECONDS = 120
_PROBE_INTERVAL_SECONDS = 5
_PROBE_TIMEOUT_SECONDS = 10
# Unlike /health, it needs the server's database. A 4xx response also shows that the server is up.
_PROBE_ENDPOINT = "/api/2.0/mlflow/experiments/get?experiment_id=0"


class ServerUnavailableError(ConnectionError):
    """The MLflow server has not responded for the whole outage timeout."""


def _start_daemon_thread[Result](function: Callable[[], Result]) -> Future[Result]:
    """An executor's thread would delay the process's exit until MLflow stops retrying."""
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            redact_exception(error)  # MLflow's messages hold the request's URL
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run_function,), daemon=True).start()
    return future


class ServerMonitor:
    """Probes the server at `uri` while a request is slow. It is safe to share among threads."""

    def __init__(self, uri: str, *, logs_outages: bool = True) -> None:
        self._uri = uri
        self._log_level = logging.WARNING if logs_outages else logging.DEBUG
        self._outage_deadline: float | None = None  # in monotonic time; None while it responds
        self._lock = threading.Lock()

    def wrap[Target](self, target: Target) -> Target:
        """Returns a proxy that passes each method call of `target` through `call`."""
        return cast(Target, _MonitoredProxy(target, self))

    def call[Result](self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        """Returns the result of `function`, or raises `ServerUnavailableError`."""
        if self._is_past_deadline():
            self._check_server()
        future = _start_daemon_thread(partial(function, *args, **kwargs))
        try:
            while not wait([future], _PROBE_INTERVAL_SECONDS).done:
                self._check_server()
        except KeyboardInterrupt:
            if self._outage_deadline is not None:
                self._outage_deadline = -math.inf  # so that the clean-up does not wait either
            raise
        result = future.result()
        self._end_outage()
        return result

    def _is_past_deadline(self) -> bool:
        deadline = self._outage_deadline
        return deadline is not None and time.monotonic() >= deadline

    def _probe_server(self) -> bool:
        try:
            response = http_request(
                get_default_host_creds(self._uri),
                _PROBE_ENDPOINT,
                "GET",
                max_retries=0,
                retry_codes=(),
                timeout=_PROBE_TIMEOUT_SECONDS,
            )
        except MlflowException:
            return False
        return bool(response.status_code < HTTPStatus.INTERNAL_SERVER_ERROR)

    def _check_server(self) -> None:
        if self._probe_server():
            self._end_outage()
            return
        description = f"MLflow server at {redact_credentials(self._uri, self._uri)}"
        with self._lock:
            if self._outage_deadline is None:
                self._outage_deadline = time.monotonic() + _OUTAGE_TIMEOUT_SECONDS
                message = "The %s is not responding; retrying for %d seconds"
                logger.log(self._log_level, message, description, _OUTAGE_TIMEOUT_SECONDS)
        if self._is_past_deadline():
            raise ServerUnavailableError(
                f"the {description} has not responded for {_OUTAGE_TIMEOUT_SECONDS} seconds; "
                "restart it, and the same command resumes"
            )

    def _end_outage(self) -> None:
        with self._lock:
            if self._outage_deadline is not None:
                self._outage_deadline = None
                logger.log(self._log_level, "The MLflow server is responding again")


class _MonitoredProxy:
    def __init__(self, target: object, monitor: ServerMonitor) -> None:
        self._target = target
        self._monitor = monitor

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._target, name)
        return partial(self._monitor.call, attribute) if callable(attribute) else attribute
