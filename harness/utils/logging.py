"""The CLI's log handler. It writes to standard error, which leaves standard output to results."""

import logging

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class _ConsoleHandler(logging.Handler):
    """Prints each message above any progress bar that is being displayed."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), soft_wrap=True)


_HANDLER = _ConsoleHandler()


def configure_logging() -> None:
    """Prints the harness's INFO messages and above on standard error. The CLI calls this."""
    logger = logging.getLogger("harness")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
