"""Simulates studies, to measure how often all of their intervals hold together.

`python -m tests.evaluation.study_simulation` prints the tables of docs/statistics.md. A run is one
normal score. There is no passage variance, whose margin would hide errors in the seeds' margin.
"""

from typing import NamedTuple

import numpy as np

from harness.evaluation.confidence_intervals import compute_margins, correct_confidence_level
from harness.evaluation.seed_allocation import MarginModel, allocate_seeds
from harness.evaluation.seed_variance import moderate_variances

SEED_STD = 0.3
SEED_COUNT = 3
MAX_SEED_COUNT = 10
FAILED_SEED_LOSS = 25.0


class Scenario(NamedTuple):
    """Variant 0 is the reference, and every true difference is 0."""

    noisy_indices: tuple[int, ...] = ()
    noise_ratio: float = 7
    log_spread: float = 0  # the standard deviation of the logarithms of the deviations
    has_failed_seeds: bool = False  # every third seed of the last variant


SCENARIOS = {
    "Equal": Scenario(),
    "Spread by exp N(0, 0.3)": Scenario(log_spread=0.3),
    "Spread by exp N(0, 1)": Scenario(log_spread=1),
    "One is 3 times the rest": Scenario((-1,), noise_ratio=3),
    "One is 7 times the rest": Scenario((-1,)),
    "The reference is 7 times the rest": Scenario((0,)),
    "Two are 7 times the rest": Scenario((-1, -2)),
    "One seed in three of one variant fails": Scenario(has_failed_seeds=True),
}


class Outcome(NamedTuple):
    coverage: float  # the fraction of studies in which every interval holds
    median_margin: float
    mean_seed_count: float


def keep_variances(variances, degrees_of_freedom):
    return variances, degrees_of_freedom


def pool_variances(variances, degrees_of_freedom):
    """Each side has half of the pool's degrees of freedom, so a difference has all of them."""
    pooled_variances = variances.mean(-1, keepdims=True) * np.ones_like(variances)
    return pooled_variances, degrees_of_freedom * variances.shape[-1] / 2


METHODS = {"Unshared": keep_variances, "Pooled": pool_variances, "Moderated": moderate_variances}


def simulate_scores(scenario, study_count, variant_count):
    """Returns [studies, variants, MAX_SEED_COUNT]."""
    rng = np.random.default_rng(1)
    deviations = SEED_STD * rng.lognormal(0, scenario.log_spread, (study_count, variant_count, 1))
    deviations[:, list(scenario.noisy_indices)] *= scenario.noise_ratio
    scores = deviations * rng.normal(size=(study_count, variant_count, MAX_SEED_COUNT))
    if scenario.has_failed_seeds:
        scores[:, -1] += FAILED_SEED_LOSS / 3
        scores[:, -1, ::3] -= FAILED_SEED_LOSS
    return scores


def list_compared_indices(variant_count):
    return np.array([(index, 0) for index in range(1, variant_count)])


def estimate_variances(scores, seed_counts, method):
    is_trained = np.arange(MAX_SEED_COUNT) < seed_counts[..., None]
    return method(scores.var(-1, ddof=1, where=is_trained), seed_counts - 1)


def add_seeds(scores, target_margin):
    """Returns the seed counts [variants] at which `--margin` stops, for one study's `scores`."""
    indices = list_compared_indices(len(scores))
    seed_counts = np.full(len(scores), SEED_COUNT)
    while True:
        variances, degrees_of_freedom = estimate_variances(scores, seed_counts, moderate_variances)
        model = MarginModel(
            seed_counts=seed_counts,
            training_indices=indices,
            variances=variances[indices],
            degrees_of_freedom=degrees_of_freedom[indices],
            passage_margins=np.zeros(len(indices)),
            confidence_level=correct_confidence_level(len(indices)),
        )
        seed_counts = allocate_seeds(
            model, target_margin=target_margin, max_seed_count=MAX_SEED_COUNT
        )
        if (seed_counts == model.seed_counts).all():
            return seed_counts


def simulate_studies(
    scenario, *, study_count, variant_count, method=moderate_variances, target_margin=None
):
    scores = simulate_scores(scenario, study_count, variant_count)
    seed_counts = np.full((study_count, variant_count), SEED_COUNT)
    if target_margin:
        seed_counts = np.array([add_seeds(study_scores, target_margin) for study_scores in scores])
    indices = list_compared_indices(variant_count)
    variances, degrees_of_freedom = estimate_variances(scores, seed_counts, method)
    margins = compute_margins(
        (variances / seed_counts)[:, indices],
        degrees_of_freedom[:, indices],
        passage_margins=0,
        confidence_level=correct_confidence_level(len(indices)),
    )
    means = scores.mean(-1, where=np.arange(MAX_SEED_COUNT) < seed_counts[..., None])
    is_covered = abs(means[:, 1:] - means[:, :1]) <= margins
    return Outcome(is_covered.all(1).mean(), np.median(margins), seed_counts.mean())


def print_table(columns, scenario_names, **shared_arguments):
    print("\n| Deviations |", " | ".join(columns), "|")
    print("| --- |" + " --- |" * len(columns))
    for name in scenario_names:
        cells = []
        for arguments in columns.values():
            outcome = simulate_studies(SCENARIOS[name], **shared_arguments, **arguments)
            cell = f"{outcome.coverage:.1%}, ±{outcome.median_margin:.2f}"
            if "target_margin" in arguments:
                cell += f", {outcome.mean_seed_count:.1f}"
            cells.append(cell)
        print(f"| {name} |", " | ".join(cells), "|")


def main():
    columns = {name: {"variant_count": 8, "method": method} for name, method in METHODS.items()}
    columns |= {f"{count} variants": {"variant_count": count} for count in (2, 4, 12)}
    print_table(columns, SCENARIOS, study_count=20_000)
    columns = {
        f"{count} variants, `--margin {margin}`": {"variant_count": count, "target_margin": margin}
        for count, margin in [(8, 0.5), (8, 0.8), (4, 0.5), (2, 0.5)]
    }
    names = ["Equal", "Spread by exp N(0, 0.3)", "One is 7 times the rest"]
    print_table(columns, names, study_count=4_000)


if __name__ == "__main__":
    main()
