"""Progress bars on standard error."""

import logging

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from harness.utils.logging import console

_SPEED_ESTIMATE_SECONDS = 600


def create_progress_bar() -> Progress:
    """Returns a display that is hidden without a terminal, or if INFO logging is disabled."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=_SPEED_ESTIMATE_SECONDS,
        redirect_stdout=False,
        disable=not console.is_terminal or logging.getLogger("harness").level > logging.INFO,
    )
