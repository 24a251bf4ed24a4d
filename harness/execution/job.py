"""The unit of work that a backend executes, and its result."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class JobResult:
    completed_run_ids: list[str] = field(default_factory=list)  # not those of another process
    error_message: str = ""  # empty if the job succeeded
    diverged: bool = False  # the settings caused the error, so a retry would fail too


class Job(Protocol):
    """A picklable task. It may be executed twice, if its first worker dies."""

    @property
    def name(self) -> str:
        """The name in log messages."""

    @property
    def training_id(self) -> str:
        """Identifies the MLflow run whose heartbeat reports the job's progress."""

    def run(self) -> JobResult:
        """Executes the job in a worker. An error is returned in the result, and not raised."""
