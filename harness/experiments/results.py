"""The results that `run_study` returns."""

from dataclasses import dataclass
from typing import NamedTuple

from harness.experiments.target_margin import MarginStatus
from harness.records.question_set import QuestionSetRecord
from harness.records.run import RunRecord, RunSpec
from harness.records.tuning import TuningRecord


class RunFailure(NamedTuple):
    spec: RunSpec
    message: str


@dataclass(frozen=True, kw_only=True)
class StudyResult:
    runs: list[RunRecord]  # the finished runs, each with only its membership in this study
    reused: set[str]  # the ids of those that this call did not have to compute
    failures: list[RunFailure]
    tunings: list[TuningRecord]
    question_sets: dict[str, QuestionSetRecord]  # the evaluation sets of `runs`, by id
    margin: MarginStatus | None = None  # None without `Request.margin`, or if a run failed
