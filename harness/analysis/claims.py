"""Judges the differences that papers report against the measured ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from harness.analysis.grouping import group_by
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.studies import Comparison, StudyAnalysis
from harness.evaluation.confidence_intervals import IntervalEstimate, Verdict
from harness.records.study_membership import PublishedResult

# With two seeds an interval is so wide that it would hide the verdict of a smaller budget.
_SUFFICIENT_SEED_COUNT = 3


class ClaimStatus(StrEnum):
    """How a measured difference relates to the published one. The values are shown to users."""

    REPRODUCED = "reproduced"
    SMALLER = "smaller"
    LARGER = "larger"
    CONTRADICTED = "contradicted"
    NOT_RESOLVED = "not resolved"


@dataclass(frozen=True)
class ClaimResult:
    """A published claim, with the comparison that judges it and that comparison's context."""

    status: ClaimStatus
    comparison: Comparison
    study: StudyAnalysis
    leaderboard: Leaderboard


def judge_difference(measured: IntervalEstimate, published: PublishedResult) -> ClaimStatus:
    """Returns the status of the `published` difference, which has a size or only a direction."""
    if measured.verdict is None:
        return ClaimStatus.NOT_RESOLVED
    is_negligible = measured.verdict is Verdict.NEGLIGIBLE
    if published.f1 == 0:  # a tie has no direction
        if abs(measured.value) > measured.margin:
            return ClaimStatus.LARGER
        return ClaimStatus.REPRODUCED if is_negligible else ClaimStatus.NOT_RESOLVED

    # The bounds are oriented so that the published direction is positive.
    low, high = measured.low, measured.high
    if published.expect == "worse":
        low, high = -high, -low
    if high < 0:
        return ClaimStatus.CONTRADICTED
    if published.f1 is not None:
        if high < abs(published.f1):
            return ClaimStatus.SMALLER
        if low > abs(published.f1):
            return ClaimStatus.LARGER
    if low > 0:
        return ClaimStatus.REPRODUCED
    if published.f1 is None and is_negligible:  # a claimed direction implies a relevant size
        return ClaimStatus.SMALLER
    return ClaimStatus.NOT_RESOLVED


def judge_claim(comparison: Comparison) -> ClaimStatus | None:
    """Returns the status of the published difference of `comparison`, or None if it has none."""
    if comparison.published_difference is None:
        return None
    return judge_difference(comparison.difference, comparison.published_difference)


def select_claims(leaderboards: Iterable[Leaderboard]) -> list[ClaimResult]:
    """Returns one result for each claim, sorted by study.

    It is from the first of `leaderboards` that has sufficient seeds, or else from the first with
    the most. A study that was run with command-line overrides judges no claim.
    """
    results = [
        ClaimResult(status=status, comparison=comparison, study=study, leaderboard=leaderboard)
        for leaderboard in leaderboards
        for study in leaderboard.studies
        if not study.membership.override_label
        for comparison in study.comparisons
        if (status := judge_claim(comparison))
    ]
    results_by_claim = group_by(
        results,
        lambda result: (
            result.study.membership.study,
            result.comparison.treatment.key,
            result.comparison.is_across_readers,
        ),
    )

    def count_useful_seeds(result: ClaimResult) -> int:
        return min(result.comparison.difference.seed_count, _SUFFICIENT_SEED_COUNT)

    selected = [max(candidates, key=count_useful_seeds) for candidates in results_by_claim.values()]
    return sorted(selected, key=lambda result: result.study.membership.study)
