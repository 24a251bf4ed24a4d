import re

import pytest

from harness.report.builder import build_report
from harness.report.renderers.markdown import render_markdown
from tests.helpers.records import make_question_sets, make_run_record


def make_runs(variant="a", accuracy=0.6, *, seed_count=3, **fields):
    runs = [make_run_record(variant, seed, accuracy, **fields) for seed in range(seed_count)]
    return [run.replace(curve=[]) for run in runs]


def make_ranking(**fields):
    fields |= {"study": "leaderboard", "show_on_leaderboard": True}
    return make_runs(accuracy=0.9, reader="strong", **fields) + make_runs(accuracy=0.3, **fields)


def render_summary(runs, earlier_runs=()):
    differences = {run.id: {"clip": 1.0} for run in earlier_runs}
    text = render_markdown(build_report([*runs, *earlier_runs], make_question_sets(), differences))
    return text.split("\n## ")[1]


def test_summary_names_the_best_reader_its_lead_and_its_cost():
    runs = make_ranking(baseline_reader="smarnet")
    f1 = sum(run.scores["f1"] for run in runs[:3]) / 3
    lead = f1 - sum(run.scores["f1"] for run in runs[3:]) / 3
    tuned_runs = make_runs("tuned", 1.0, study="tune", show_on_leaderboard=True)
    summary = render_summary(runs + tuned_runs)
    assert f"**Best reader**: strong, {f1:.1f} ± " in summary
    assert re.search(rf"It leads smarnet, the second of 2, by {lead:.1f} ± [\d.]+\.\n", summary)
    assert "1.00k parameters, 10 s a run on a processor" in summary
    assert "9 trainings took 90 s" in summary


@pytest.mark.parametrize(
    ("seed_count", "expected"), [(1, "no verdict from one seed"), (3, "which is not resolved")]
)
def test_lead_without_a_verdict_is_qualified(seed_count, expected):
    runs = make_runs(seed_count=seed_count) + make_runs(reader="other", seed_count=seed_count)
    assert expected in render_summary(runs)


def test_summary_without_default_recipes_names_the_best_other_recipe():
    summary = render_summary(make_runs("b", show_on_leaderboard=True))
    assert "smarnet setting=b, " in summary
    assert "No reader was run at its own recipe" in summary


def test_main_leaderboard_prefers_several_readers_then_current_recipes_then_seeds():
    def get_title(runs, earlier_runs=()):
        return render_summary(runs, earlier_runs).splitlines()[0].removeprefix("Summary: mine, ")

    quick = make_ranking()
    standard = make_ranking(budget="standard")
    assert get_title(quick + standard) == "standard budget"
    assert get_title(standard + make_ranking(budget="full", seed_count=1)) == "standard budget"
    assert get_title(quick, standard) == "quick budget"
    assert get_title(make_runs(), standard) == "standard budget, earlier recipe"
    assert "(quick budget, current recipe)" in render_summary(make_runs(), standard)


def test_finding_names_the_largest_significant_differences_and_counts_the_rest():
    accuracies = {"a": 0.9, "same": 0.9, "poor": 0.4, "worst": 0.05}
    runs = [run for item in accuracies.items() for run in make_runs(*item)]
    pattern = (
        r"\*\*mine\*\*: worst: -8\d\.\d ± \S+; poor: -\S+ ± \S+ vs a\. Others: 1 not resolved\."
    )
    assert re.search(pattern, render_summary(runs))
    assert "no verdict with one seed. The largest is worst: -" in render_summary(runs[::3])


def test_finding_says_when_every_difference_is_negligible():
    runs = make_runs(accuracy=1) + make_runs("b", accuracy=1)
    assert "negligible: every difference is within ±0.5." in render_summary(runs)


def test_each_study_is_summarized_once_and_an_earlier_recipe_is_marked():
    def make_study(study, **fields):
        return make_runs(study=study, **fields) + make_runs("b", 0.1, study=study, **fields)

    earlier_runs = make_study("both", budget="full") + make_study("old", budget="full")
    summary = render_summary(make_ranking() + make_study("both"), earlier_runs)
    current, _, earlier = summary.partition("With full budget, earlier recipe:")
    assert (current.count("**both**"), current.count("**old**")) == (1, 0)
    assert (earlier.count("**both**"), earlier.count("**old**")) == (0, 1)


def test_summary_names_an_earlier_winner_only_if_the_main_leaderboard_lacks_it():
    earlier_runs = make_ranking(budget="full") + make_ranking(budget="standard")
    summary = render_summary(make_runs() + make_runs(reader="other"), earlier_runs)
    assert "(full budget, earlier recipe), which is not on this leaderboard." in summary
    assert summary.count("strong") == 1
    assert "Best elsewhere" not in render_summary(make_ranking(), earlier_runs)
