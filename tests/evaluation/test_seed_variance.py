import numpy as np
import pytest

from harness.evaluation.seed_variance import moderate_variances
from tests.evaluation.study_simulation import (
    SCENARIOS,
    keep_variances,
    pool_variances,
    simulate_studies,
)

STUDY_COUNT = 4000


def moderate_three_seed_variances(*variances):
    return moderate_variances(np.array(variances), np.full(len(variances), 2))


def test_variance_is_averaged_with_the_others_by_degrees_of_freedom():
    variances, degrees_of_freedom = moderate_three_seed_variances(1.0, 2, 2, 2, 2, 2, 2, 2)
    assert variances[0] == pytest.approx((2 * 1 + 4 * 2) / 6)
    assert degrees_of_freedom[0] == 6


def test_two_variants_have_no_more_degrees_of_freedom_than_their_runs():
    variances, degrees_of_freedom = moderate_three_seed_variances(1.0, 3)
    assert (variances.tolist(), degrees_of_freedom.sum()) == ([2, 2], 4)


def test_two_outliers_keep_their_variances_and_leave_the_pool():
    variances, degrees_of_freedom = moderate_three_seed_variances(1.0, 50, 1, 1, 60, 1, 1, 1)
    assert variances == pytest.approx([1, 50, 1, 1, 60, 1, 1, 1])
    assert degrees_of_freedom.tolist() == [6, 2, 6, 6, 2, 6, 6, 6]


@pytest.mark.parametrize("variant_count", [2, 4, 8])
@pytest.mark.parametrize(
    ("scenario", "min_coverage"),
    [
        ("Equal", 0.93),
        ("Spread by exp N(0, 0.3)", 0.93),
        ("One is 7 times the rest", 0.9),
        ("The reference is 7 times the rest", 0.9),
        ("One seed in three of one variant fails", 0.93),
    ],
)
def test_intervals_hold_together(scenario, min_coverage, variant_count):
    outcome = simulate_studies(
        SCENARIOS[scenario], study_count=STUDY_COUNT, variant_count=variant_count
    )
    assert outcome.coverage >= min_coverage


def test_moderation_is_narrower_than_no_sharing_and_safer_than_pooling():
    scenario = SCENARIOS["One is 7 times the rest"]
    moderated, unshared, pooled = (
        simulate_studies(scenario, study_count=STUDY_COUNT, variant_count=8, method=method)
        for method in (moderate_variances, keep_variances, pool_variances)
    )
    assert moderated.median_margin < 0.6 * unshared.median_margin
    assert pooled.coverage < 0.85
