"""The arguments of `harness run`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.data.formats.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Request:
    """The study to run, and how. Unless a comment says otherwise, a field is the CLI option."""

    study: str = "leaderboard"
    reader: str | None = None
    dataset: str = "squad"  # `--dataset` or `--train`
    dev: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # each `--column`
    sheet: str | None = None
    merge_repeats: bool = False
    blank_answers: str | None = None
    rules: str | None = None
    budget: str = "quick"
    seeds: int | None = None
    margin: float | None = None  # in F1 points
    max_seeds: int | None = None
    set: Mapping[str, object] = field(default_factory=dict)
    tuned: bool = False
    trials: int | None = None
    timeout: float | None = None  # seconds of tuning for each reader
    workers: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    # These two may hold passwords.
    store: str | None = field(default=None, repr=False)  # replaces MLFLOW_TRACKING_URI
    optuna: str | None = field(default=None, repr=False)  # replaces HARNESS_OPTUNA_URI
    save_every: float = 60  # seconds between saves of the training state

    @property
    def read_options(self) -> ReadOptions:
        """The options for reading `dataset` and `dev`."""
        return ReadOptions(
            columns=self.columns,
            sheet=self.sheet,
            merge_repeats=self.merge_repeats,
            blank_answers=self.blank_answers,
            rules=self.rules,
        )
