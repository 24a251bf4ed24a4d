"""The difference between two run groups, paired by seed where they share trained weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.analysis.run_groups import Metric, RunGroup
from harness.evaluation.confidence_intervals import IntervalEstimate, SeedTerm, estimate_difference
from harness.records.run import RunRecord


def pair_runs(
    treatment_runs: Sequence[RunRecord], baseline_runs: Sequence[RunRecord]
) -> dict[int, list[int]]:
    """Maps indices in `treatment_runs` to those of the `baseline_runs` with the same weights.

    - A run pairs with itself, and with a run that decodes the same training differently.
    - An ensemble pairs with its members, if all of them are in `baseline_runs`.
    - Separate trainings never pair, even if their seeds are equal.

    A treatment run with no counterpart is omitted. An empty result means independent samples.
    """
    index_by_run_id = {run.id: index for index, run in enumerate(baseline_runs)}
    index_by_id = index_by_run_id | {
        run.training_id: index for index, run in enumerate(baseline_runs) if run.training_id
    }
    pairs = {}
    for index, run in enumerate(treatment_runs):
        if run.members and run.id not in index_by_run_id:
            counterpart_ids = run.members
        else:
            counterpart_ids = [run.training_id or run.id]
        if all(counterpart_id in index_by_id for counterpart_id in counterpart_ids):
            pairs[index] = [index_by_id[counterpart_id] for counterpart_id in counterpart_ids]
    return pairs


def compare_run_groups(
    treatment: RunGroup,
    baseline: RunGroup,
    *,
    metric: Metric = "f1",
    comparison_count: int = 1,
    seed_terms: tuple[SeedTerm, ...] = (),
) -> IntervalEstimate:
    """Returns `treatment` minus `baseline` in percentage points of `metric`, with its interval.

    If `pair_runs` finds any pair, only the paired runs count, and the result's `seed_count` is
    theirs. The interval is Bonferroni-corrected for `comparison_count` simultaneous comparisons.
    `seed_terms`, if given, are the variances of `treatment` and `baseline` as independent samples.
    """
    if len(baseline.first_run.members) > len(treatment.first_run.members):
        # Pairing looks up an ensemble's members, so the larger ensemble must be the treatment.
        reverse_difference = compare_run_groups(
            baseline,
            treatment,
            metric=metric,
            comparison_count=comparison_count,
            seed_terms=seed_terms[::-1],
        )
        return replace(reverse_difference, value=-reverse_difference.value)
    treatment_scores = treatment.get_score_matrix(metric)
    baseline_scores = baseline.get_score_matrix(metric)
    pairs = pair_runs(treatment.runs, baseline.runs)
    if pairs:
        treatment_scores = treatment_scores[list(pairs)]
        baseline_scores = np.stack([baseline_scores[indices].mean(0) for indices in pairs.values()])
    return estimate_difference(
        treatment_scores,
        baseline_scores,
        treatment.passage_indices,
        comparison_count=comparison_count,
        shared_training=bool(pairs),
        seed_terms=seed_terms,
    )
