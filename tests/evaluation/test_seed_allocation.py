import math

import pytest
from scipy import stats

from harness.evaluation.confidence_intervals import IntervalEstimate, SeedTerm
from harness.evaluation.seed_allocation import MarginModel, allocate_seeds
from tests.evaluation.study_simulation import SCENARIOS, simulate_studies


def allocate(deviations, *, target_margin, seed_count=3, max_seed_count=100, passage_variance=0):
    """Returns the next seed counts of variants that are each compared with the first."""
    reference, *terms = (SeedTerm(std**2, seed_count - 1, seed_count) for std in deviations)
    model = MarginModel.from_estimates(
        [IntervalEstimate(0, (term, reference), passage_variance, 100) for term in terms],
        [(index, 0) for index in range(1, len(deviations))],
        [seed_count] * len(deviations),
    )
    return allocate_seeds(
        model, target_margin=target_margin, max_seed_count=max_seed_count
    ).tolist()


def test_equal_variances_get_the_sample_size_of_a_t_interval():
    target_margin = 1.0001 * stats.t.ppf(0.975, 2 * 14 - 2) * (2 / 14) ** 0.5
    assert allocate([1, 1], target_margin=target_margin, seed_count=10) == [14, 14]


def test_seeds_go_to_the_noisy_variant_and_grow_by_half_in_a_round():
    assert allocate([0.01, 0.01, 1], target_margin=0.5) == [3, 3, 5]


def test_seed_count_stops_at_the_maximum_without_useless_reference_seeds():
    assert allocate([0.1, 5], target_margin=0.5, max_seed_count=4) == [3, 4]


@pytest.mark.parametrize(
    ("target_margin", "passage_variance"), [(5, 0), (0.5, 0.3**2), (0.5, math.inf)]
)
def test_no_seed_is_added_if_the_target_is_reached_or_passages_limit_it(
    target_margin, passage_variance
):
    seed_counts = allocate([1, 1], target_margin=target_margin, passage_variance=passage_variance)
    assert seed_counts == [3, 3]


@pytest.mark.parametrize(
    ("scenario", "min_coverage"), [("Equal", 0.93), ("One is 7 times the rest", 0.9)]
)
def test_intervals_hold_together_after_stopping_on_width(scenario, min_coverage):
    outcome = simulate_studies(
        SCENARIOS[scenario], study_count=400, variant_count=8, target_margin=0.6
    )
    assert outcome.coverage >= min_coverage
    assert outcome.median_margin <= 0.6
