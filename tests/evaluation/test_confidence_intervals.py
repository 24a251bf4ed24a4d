"""The simulation that validates the method. `pytest -s` on this file prints its results."""

import numpy as np
import pytest
from scipy import stats

from harness.evaluation.confidence_intervals import IntervalEstimate, SeedTerm, estimate_difference

PASSAGE_COUNT = 60
PASSAGE_IDS = np.repeat(np.arange(PASSAGE_COUNT), np.tile([2, 5, 8], 20))
QUESTION_COUNT = len(PASSAGE_IDS)
RESAMPLE_COUNT = 200
# Standard deviations, in F1, of: a seed; a variant on a passage; a seed on a question.
SCENARIOS = {
    "seeds dominate": (4, 2, 10),
    "passages dominate": (0.2, 20, 10),
    "both": (2, 12, 30),
    "neither": (0, 0, 30),
}


def simulate_scores(rng, seed_count, scenario, effect=0.0):
    seed_std, passage_std, question_std = SCENARIOS[scenario]
    seed_noise = rng.normal(0, seed_std, (seed_count, 1))
    passage_noise = rng.normal(0, passage_std, PASSAGE_COUNT)[PASSAGE_IDS]
    question_noise = rng.normal(0, question_std, (seed_count, QUESTION_COUNT))
    return effect + seed_noise + passage_noise + question_noise


def compute_bootstrap_interval(rng, scores, reference_scores):
    """Returns the usual alternative: a percentile interval, resampling seeds and passages."""

    def resample_counts(size):
        return rng.multinomial(size, np.ones(size) / size, RESAMPLE_COUNT)

    weights = resample_counts(PASSAGE_COUNT)[:, PASSAGE_IDS]
    total, reference_total = (
        (resample_counts(len(sample)) @ sample / len(sample) * weights).sum(1)
        for sample in (scores, reference_scores)
    )
    return np.percentile((total - reference_total) / weights.sum(1), [2.5, 97.5])


@pytest.mark.parametrize("seed_count", [3, 5])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_interval_has_nominal_coverage(scenario, seed_count):
    rng = np.random.default_rng(0)
    true_difference = 1.5
    is_covered = []
    for _ in range(1000):
        difficulty = rng.normal(0, 25, QUESTION_COUNT)
        scores = difficulty + simulate_scores(rng, seed_count, scenario, true_difference)
        reference_scores = difficulty + simulate_scores(rng, seed_count, scenario)
        estimate = estimate_difference(scores, reference_scores, PASSAGE_IDS)
        is_covered.append(abs(estimate.value - true_difference) <= estimate.margin)
    print(f"\n{scenario}, {seed_count} seeds: {np.mean(is_covered):.1%} covered")
    assert 0.93 <= np.mean(is_covered) <= 0.99


def test_bootstrap_undercovers_with_three_seeds():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(400):
        scores = simulate_scores(rng, 3, "seeds dominate")
        reference_scores = simulate_scores(rng, 3, "seeds dominate")
        lower_bound, upper_bound = compute_bootstrap_interval(rng, scores, reference_scores)
        is_covered.append(lower_bound <= 0 <= upper_bound)
    print(f"\nbootstrap: {np.mean(is_covered):.1%} covered")
    assert np.mean(is_covered) < 0.9


@pytest.mark.parametrize("seed_count", [3, 5])
@pytest.mark.parametrize("scenario", ["seeds dominate", "neither"])
def test_familywise_error_rate_is_controlled(scenario, seed_count):
    rng = np.random.default_rng(1)
    has_false_positive = []
    for _ in range(400):
        reference, *variants = (simulate_scores(rng, seed_count, scenario) for _ in range(5))
        verdicts = {
            estimate_difference(variant, reference, PASSAGE_IDS, len(variants)).verdict
            for variant in variants
        }
        has_false_positive.append(verdicts != {"not resolved"})
    error_rate = np.mean(has_false_positive)
    print(f"\n{scenario}, {seed_count} seeds: {error_rate:.1%} of studies have a false positive")
    assert error_rate <= 0.07


@pytest.mark.parametrize("shared_training", [False, True])
def test_interval_equals_t_interval_without_passage_variance(shared_training):
    means = np.array([71.0, 73.5, 72.0])
    reference_means = np.array([70.0, 70.4, 69.9])
    estimate = estimate_difference(
        np.tile(means[:, None], QUESTION_COUNT),
        np.tile(reference_means[:, None], QUESTION_COUNT),
        PASSAGE_IDS,
        shared_training=shared_training,
    )
    if shared_training:
        t_test = stats.ttest_rel(means, reference_means)
    else:
        t_test = stats.ttest_ind(means, reference_means, equal_var=False)
    interval = estimate.value - estimate.margin, estimate.value + estimate.margin
    assert interval == pytest.approx(t_test.confidence_interval())


def test_single_seed_has_no_verdict():
    rng = np.random.default_rng(2)
    scores = simulate_scores(rng, 1, "both", effect=50)
    reference_scores = simulate_scores(rng, 1, "both")
    assert estimate_difference(scores, reference_scores, PASSAGE_IDS).verdict is None


def test_required_seed_count_matches_t_distribution():
    reference_scores = np.tile([[-1.0], [0], [1]], QUESTION_COUNT)
    estimate = estimate_difference(reference_scores + 1, reference_scores, PASSAGE_IDS)
    expected_seed_count = min(
        seed_count
        for seed_count in range(3, 20)
        if stats.t.ppf(0.975, 2 * seed_count - 2) * (2 / seed_count) ** 0.5 < 1
    )
    assert estimate.verdict == "not resolved"
    assert estimate.required_seed_count == expected_seed_count


@pytest.mark.parametrize(
    ("value", "threshold", "expected"),
    [
        (0.0, 0.5, "negligible"),
        (-0.25, 0.5, "negligible"),  # although the interval excludes 0
        (0.35, 0.5, "better"),
        (-0.35, 0.5, "worse"),
        (0.1, 0.25, "not resolved"),
        (0.7, 1.0, "negligible"),
    ],
)
def test_verdict_depends_on_the_negligible_threshold(value, threshold, expected):
    estimate = IntervalEstimate(
        value, (SeedTerm(0, 2, 3),), 0.1**2, 1000, negligible_threshold=threshold
    )
    assert estimate.margin == pytest.approx(0.196, abs=1e-3)
    assert estimate.verdict == expected


def test_required_seed_count_of_a_zero_difference_makes_it_negligible():
    scores = np.tile([[-1.0], [0], [1]], QUESTION_COUNT)
    expected_seed_count = min(
        seed_count
        for seed_count in range(3, 100)
        if stats.t.ppf(0.975, 2 * seed_count - 2) * (2 / seed_count) ** 0.5 <= 0.5
    )
    estimate = estimate_difference(scores, scores, PASSAGE_IDS)
    assert estimate.required_seed_count == expected_seed_count
