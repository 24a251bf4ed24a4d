import pytest
from scipy import stats

from harness.analysis.studies import analyze_studies, list_study_entries
from harness.records.run import LearningCurvePoint
from harness.records.study_membership import PublishedResult
from tests.helpers.records import make_question_sets, make_variant_runs

REFERENCE_SCORES = [70.0, 70.3, 70.6]  # a standard deviation of 0.3


def analyze(*variants):
    runs = [run for variant_runs in variants for run in variant_runs]
    (study,) = analyze_studies(list_study_entries(runs), make_question_sets())
    return study


def compute_pooled_margin(degrees_of_freedom, comparison_count):
    return stats.t.ppf(1 - 0.025 / comparison_count, degrees_of_freedom) * 0.3 * (2 / 3) ** 0.5


def test_equal_variances_give_the_pooled_t_interval():
    study = analyze(*(make_variant_runs(name, REFERENCE_SCORES) for name in "abcd"))
    margins = [comparison.difference.margin for comparison in study.comparisons]
    assert margins == pytest.approx([compute_pooled_margin(8, 3)] * 3)


def test_failed_seed_is_named_and_widens_only_its_own_interval():
    stable_variants = [make_variant_runs(name, REFERENCE_SCORES) for name in "abc"]
    study = analyze(*stable_variants, make_variant_runs("d", [70, 20, 69]))
    stable, _, unstable = (comparison.difference for comparison in study.comparisons)
    assert [variant.failed_seeds for variant in study.variants] == [[], [], [], [1]]
    assert stable.margin == pytest.approx(compute_pooled_margin(6, 3))
    assert (unstable.value, unstable.verdict) == (pytest.approx(53 - 70.3), "not resolved")


def test_decodings_of_one_training_count_once_in_the_pool():
    reference_runs = make_variant_runs("a", REFERENCE_SCORES)
    decoded_runs = [
        run.replace(training_id=reference.training_id)
        for run, reference in zip(
            make_variant_runs("b", REFERENCE_SCORES), reference_runs, strict=True
        )
    ]
    study = analyze(reference_runs, decoded_runs, make_variant_runs("c", REFERENCE_SCORES))
    paired, independent = (comparison.difference for comparison in study.comparisons)
    assert (paired.margin, paired.verdict) == (0, "negligible")
    assert independent.margin == pytest.approx(compute_pooled_margin(4, 2))


def test_identical_runs_and_other_readers_stay_out_of_the_pool():
    study = analyze(
        *(make_variant_runs(name, REFERENCE_SCORES) for name in "ab"),
        make_variant_runs("c", [60, 60, 60]),
        make_variant_runs("a", REFERENCE_SCORES, reader="xnet"),
    )
    assert study.comparisons[0].difference.margin == pytest.approx(compute_pooled_margin(4, 2))


@pytest.mark.parametrize(("threshold", "expected"), [(None, "not resolved"), (1, "negligible")])
def test_study_has_its_own_negligible_threshold(threshold, expected):
    study = analyze(
        *(
            make_variant_runs(name, REFERENCE_SCORES, negligible_threshold=threshold)
            for name in "ab"
        )
    )
    assert study.comparisons[0].difference.verdict == expected


def test_published_score_without_the_reference_score_is_not_a_difference():
    claim = PublishedResult(f1=78, expect="worse")
    study = analyze(
        make_variant_runs("a", REFERENCE_SCORES), make_variant_runs("b", [1, 2, 3], claim=claim)
    )
    assert study.comparisons[0].published_difference == PublishedResult(expect="worse")


@pytest.mark.parametrize(
    ("f1_scores", "expected"),
    [([44, 47, 15], [2]), ([12, 45, 11], [0, 2]), ([22, 29, 23], []), ([2, 6, 5], []), ([3], [])],
)
def test_failed_seeds_are_far_below_the_best(f1_scores, expected):
    assert analyze(make_variant_runs("a", f1_scores)).variants[0].failed_seeds == expected


def test_seed_that_always_abstains_has_failed():
    runs = [
        run.replace(scores=run.scores | {"answerable_f1": answerable_f1})
        for run, answerable_f1 in zip(make_variant_runs("a", [62, 50]), [55, 0], strict=True)
    ]
    assert analyze(runs).variants[0].failed_seeds == [1]


@pytest.mark.parametrize(
    ("curve_scores", "expected"),
    [([24, 33, 38, 43], True), ([30, 59, 61, 62], False), ([1, 2, 3, 3.5], False), ([], False)],
)
def test_comparison_is_unconverged_if_either_curve_still_rises(curve_scores, expected):
    curve = [
        LearningCurvePoint(questions=100 * step, seconds=step, loss=1, exact_match=0, f1=f1)
        for step, f1 in enumerate(curve_scores, 1)
    ]
    study = analyze(
        [run.replace(curve=curve) for run in make_variant_runs("a", REFERENCE_SCORES)],
        [run.replace(curve=[]) for run in make_variant_runs("b", REFERENCE_SCORES)],
    )
    assert study.comparisons[0].is_unconverged == expected
