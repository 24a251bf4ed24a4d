import pytest

from harness.analysis.leaderboards import build_leaderboards
from harness.analysis.result_filter import FilterOptions, ResultFilter
from tests.helpers.records import make_question_sets, make_run_record


@pytest.fixture(scope="module")
def leaderboards():
    runs = [
        make_run_record(variant, seed, reader=reader, study="ablation", baseline_reader="smarnet")
        for reader in ("smarnet", "mpm")
        for variant in "abc"
        for seed in range(2)
    ]
    runs.append(make_run_record(reader="x,y", study="ranking", show_on_leaderboard=True))
    runs.append(make_run_record(budget="full", dataset="other"))
    return build_leaderboards(runs, make_question_sets(), {})


def apply_filter(leaderboards, **options):
    result_filter = ResultFilter.from_options(FilterOptions(**options), leaderboards, [])
    selected, _ = result_filter.apply(leaderboards, [])
    return selected


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [
        ({}, 14),
        ({"reader": "all"}, 14),
        ({"reader": "mpm"}, 6),
        ({"reader": "x,y"}, 1),
        ({"reader": "mpm, smarnet"}, 13),
        ({"reader": ["mpm", "x,y"]}, 7),
        ({"study": "ablation", "reader": "smarnet"}, 6),
        ({"dataset": "other"}, 1),
        ({"budget": "quick"}, 13),
    ],
)
def test_filter_selects_the_runs_that_match_every_option(leaderboards, options, expected_count):
    assert sum(len(item.runs) for item in apply_filter(leaderboards, **options)) == expected_count


def test_reader_filter_changes_no_interval_and_keeps_comparisons_with_other_readers(leaderboards):
    (leaderboard,) = apply_filter(leaderboards, reader="mpm")
    (study,) = leaderboard.studies
    expected = [
        comparison.difference
        for comparison in leaderboards[0].studies[0].comparisons
        if comparison.treatment.membership.group == "mpm"
    ]
    assert [comparison.difference for comparison in study.comparisons] == expected
    assert (len(study.variant_comparisons), len(study.reader_comparisons)) == (2, 3)


def test_study_filter_keeps_only_the_rows_that_the_study_ranks(leaderboards):
    (ablation,) = apply_filter(leaderboards, study="ablation")
    (ranking,) = apply_filter(leaderboards, study="ranking")
    assert ablation.ranking == []
    assert [group.first_run.reader for group in ranking.ranking] == ["x,y"]
