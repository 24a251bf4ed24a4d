"""The runs of one configuration, one for each seed. A table has a row for each such group."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from harness.evaluation.confidence_intervals import IntervalEstimate, estimate_mean
from harness.records.question_set import QuestionSetRecord
from harness.records.run import RunRecord
from harness.records.selection import get_run_key, select_current_runs
from harness.records.serialization import decode_vector

Metric = Literal["f1", "exact_match"]
QuestionSets = Mapping[str, QuestionSetRecord]  # by `DatasetInfo.evaluation_set_id`


@dataclass(frozen=True)
class RunGroup:
    """Runs that differ only in their seed, in seed order, and the questions they were scored on."""

    runs: Sequence[RunRecord]
    question_set: QuestionSetRecord
    _score_cache: dict[Metric, np.ndarray] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_runs(cls, runs: Iterable[RunRecord], question_sets: QuestionSets) -> RunGroup:
        """Returns the group of `runs`. A run that is listed twice counts once."""
        unique_runs = {run.id: run for run in runs}.values()
        sorted_runs = sorted(unique_runs, key=lambda run: (run.seed, run.id))
        return cls(sorted_runs, question_sets[sorted_runs[0].data.evaluation_set_id])

    @property
    def first_run(self) -> RunRecord:
        """The run with the lowest seed, which represents the group's configuration."""
        return self.runs[0]

    @cached_property
    def passage_indices(self) -> np.ndarray:
        """[questions]: the index of each question's passage."""
        return decode_vector(self.question_set.passage)

    @cached_property
    def f1(self) -> IntervalEstimate:
        """Mean F1 in percent, with its confidence interval."""
        return estimate_mean(self.get_score_matrix("f1"), self.passage_indices)

    @cached_property
    def exact_match(self) -> IntervalEstimate:
        """Mean exact match in percent, with its confidence interval."""
        return estimate_mean(self.get_score_matrix("exact_match"), self.passage_indices)

    @property
    def train_flops(self) -> float | None:
        """The mean FLOPs of training one run, over the runs that have a count. None if none has."""
        counts = [run.cost.train_flops for run in self.runs if run.cost.train_flops is not None]
        return fmean(counts) if counts else None

    def get_score_matrix(self, metric: Metric = "f1") -> np.ndarray:
        """Returns `metric` in percent, with shape [seeds, questions]."""
        if metric not in self._score_cache:
            scores = [decode_vector(getattr(run, metric)) for run in self.runs]
            self._score_cache[metric] = 100 * np.stack(scores)
        return self._score_cache[metric]

    def compute_mean(self, get_value: Callable[[RunRecord], float]) -> float:
        """Returns the mean of `get_value` over the runs."""
        return fmean(map(get_value, self.runs))

    def compute_mean_score(self, name: str) -> float | None:
        """Returns the mean of `scores[name]` over the runs, or None if they lack that score."""
        scores = [run.scores[name] for run in self.runs if name in run.scores]
        return fmean(scores) if scores else None


def select_current_run_groups(
    runs: Iterable[RunRecord], question_sets: QuestionSets
) -> list[RunGroup]:
    """Returns the current configuration of each reader and overrides, on each evaluation set."""
    selected = select_current_runs(
        runs, key=lambda run: (get_run_key(run), run.data.evaluation_set_id)
    )
    return [RunGroup.from_runs(seed_runs, question_sets) for seed_runs in selected]
