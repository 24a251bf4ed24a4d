"""Selects the results that a report opens with: one leaderboard, and one result of each study."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.analysis.grouping import group_by
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.pairing import compare_run_groups
from harness.analysis.studies import Comparison, StudyAnalysis
from harness.evaluation.confidence_intervals import IntervalEstimate, Verdict

_MIN_VERDICT_SEED_COUNT = 2
_SUFFICIENT_SEED_COUNT = 3


class FeaturedStudy(NamedTuple):
    study: StudyAnalysis
    leaderboard: Leaderboard


def select_main_leaderboard(leaderboards: Sequence[Leaderboard]) -> Leaderboard:
    """Returns the leaderboard that best identifies the best reader on the first one's data set.

    Of equally informative `leaderboards` it returns the first, so larger budgets must come first.
    """

    def rate_leaderboard(leaderboard: Leaderboard) -> tuple[int, ...]:
        top_groups = (leaderboard.ranked_readers or leaderboard.listed_groups)[:2]
        seed_count = min((len(group.runs) for group in top_groups), default=0)
        return (
            min(len(leaderboard.ranked_readers), 2),
            bool(top_groups),
            not leaderboard.is_earlier_recipe,
            min(seed_count, _SUFFICIENT_SEED_COUNT),
        )

    fingerprint = leaderboards[0].dataset_fingerprint
    candidates = (item for item in leaderboards if item.dataset_fingerprint == fingerprint)
    return max(candidates, key=rate_leaderboard)


def select_featured_studies(
    leaderboards: Sequence[Leaderboard], main: Leaderboard
) -> list[FeaturedStudy]:
    """Returns the most informative result of each study that varies something.

    `main`'s data set has priority, and then the first of equal `leaderboards`. The result lists
    the studies of `main` first, and within a leaderboard those with a significant difference.
    """

    def rate_study(candidate: FeaturedStudy) -> tuple[int, ...]:
        study, leaderboard = candidate
        seed_count = max((item.difference.seed_count for item in study.comparisons), default=0)
        return (
            leaderboard.dataset_fingerprint == main.dataset_fingerprint,
            not study.membership.override_label,
            seed_count >= _MIN_VERDICT_SEED_COUNT,
            not leaderboard.is_earlier_recipe,
            min(seed_count, _SUFFICIENT_SEED_COUNT),
        )

    def get_sort_key(featured: FeaturedStudy) -> tuple[int | str, ...]:
        study, leaderboard = featured
        return (
            leaderboard is not main,
            next(index for index, other in enumerate(leaderboards) if other is leaderboard),
            not any(map(is_significant, study.comparisons)),
            study.membership.study,
        )

    candidates = [
        FeaturedStudy(study, leaderboard)
        for leaderboard in leaderboards
        for study in leaderboard.studies
        if not is_reader_ranking(study)
    ]
    candidates_by_name = group_by(candidates, lambda item: item.study.membership.study)
    selected = (max(results, key=rate_study) for results in candidates_by_name.values())
    return sorted(selected, key=get_sort_key)


def is_significant(comparison: Comparison) -> bool:
    """Returns whether the verdict of `comparison` is better or worse."""
    return comparison.difference.verdict in (Verdict.BETTER, Verdict.WORSE)


def is_reader_ranking(study: StudyAnalysis) -> bool:
    """Returns whether `study` only puts readers on the leaderboard, and varies nothing."""
    return study.membership.show_on_leaderboard and not study.variant_comparisons


def estimate_lead(leaderboard: Leaderboard) -> IntervalEstimate:
    """Returns the F1 of the best ranked reader minus that of the second.

    If a study compares the two, and its seeds give the same order, this is its estimate.
    """
    best, second, *others = leaderboard.ranked_readers
    best_id = best.first_run.configuration_id
    second_id = second.first_run.configuration_id
    for study in leaderboard.studies:
        for comparison in study.reader_comparisons:
            difference = comparison.difference
            treatment_id = comparison.treatment.group.first_run.configuration_id
            baseline_id = comparison.baseline.group.first_run.configuration_id
            if (treatment_id, baseline_id) == (best_id, second_id) and difference.value >= 0:
                return difference
            if (treatment_id, baseline_id) == (second_id, best_id) and difference.value < 0:
                return replace(difference, value=-difference.value)
    return compare_run_groups(best, second, comparison_count=len(others) + 1)
