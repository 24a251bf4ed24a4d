import pytest
from scipy import stats

from harness.analysis.claims import judge_difference
from harness.evaluation.confidence_intervals import IntervalEstimate, SeedTerm
from harness.records.study_membership import PublishedResult


def make_estimate(value, margin, seed_count=3):
    passage_variance = (margin / stats.t.ppf(0.975, 99)) ** 2
    return IntervalEstimate(value, (SeedTerm(0, 2, seed_count),), passage_variance, 100)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("value", "margin", "published_size", "expected"),
    [
        (1.3, 0.8, 1.6, "reproduced"),
        (26.4, 13.1, 1.6, "larger"),
        (0.2, 1.6, 2.9, "smaller"),
        (1.0, 0.5, 2.9, "smaller"),
        (-3.1, 2.0, 3.1, "contradicted"),
        (0.7, 0.9, 0.5, "not resolved"),
        (0.0, 0.3, 0.2, "not resolved"),
        (1.0, 0.6, None, "reproduced"),
        (-1.0, 0.6, None, "contradicted"),
        (0.4, 0.6, None, "not resolved"),
        (0.0, 0.2, None, "smaller"),
        (0.0, 0.2, 0, "reproduced"),
        (0.0, 2.0, 0, "not resolved"),
        (3.0, 2.0, 0, "larger"),
    ],
)
def test_claim_is_judged_by_size_and_direction(value, margin, published_size, expected, sign):
    published = PublishedResult(
        f1=published_size and sign * published_size, expect="better" if sign > 0 else "worse"
    )
    assert judge_difference(make_estimate(sign * value, margin), published) == expected


def test_one_seed_resolves_no_claim():
    published = PublishedResult(f1=1, expect="better")
    assert judge_difference(make_estimate(20, 1, seed_count=1), published) == "not resolved"
