"""The handling of store errors that must not stop a command."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from harness.tracking.credentials import redact_credentials

logger = logging.getLogger(__name__)


@contextmanager
def suppress_store_errors(action: str) -> Iterator[None]:
    """Logs an exception at DEBUG level, for an `action` that may fail on a full or busy store."""
    try:
        yield
    except Exception as error:
        logger.debug("cannot %s: %s", action, redact_credentials(repr(error)))
