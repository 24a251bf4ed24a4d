from statistics import fmean, stdev

import pytest
from matplotlib.figure import Figure as MatplotlibFigure

from harness.records.base import HardwareInfo
from harness.records.study_membership import PublishedResult
from harness.report.builder import build_document, build_report
from harness.report.contents import analyze_records
from harness.report.document import Figure, Table
from harness.report.formatting import format_quantity
from harness.report.renderers.markdown import render_markdown
from harness.report.spread import Spread
from tests.helpers.records import make_question_sets, make_run_record


def render_report(records, recipe_differences=None):
    return render_markdown(build_report(records, make_question_sets(), recipe_differences))


def find_line(text, prefix):
    return next(line for line in text.splitlines() if line.startswith(prefix))


def make_timed_run(seed, *, hardware="a processor", threads=1, train_seconds=10):
    run = make_run_record(seed=seed)
    cost = run.cost.model_copy(update={"train_seconds": train_seconds})
    machine = HardwareInfo(hardware=hardware, precision="float32", threads=threads)
    return run.model_copy(update={"cost": cost, "machine": machine})


def make_claim_runs(**seed_counts_by_budget):
    """Returns runs in which variant b is worse than a, as published."""
    return [
        make_run_record(variant, seed, accuracy, budget=budget, claim=PublishedResult(f1=f1))
        for variant, accuracy, f1 in (("a", 0.9, 80), ("b", 0.1, 78))
        for budget, seed_count in seed_counts_by_budget.items()
        for seed in range(seed_count)
    ]


def test_leaderboards_are_ordered_by_run_count_and_descending_budget_with_demo_data_last():
    records = [
        *(make_run_record(dataset="sample", seed=seed) for seed in range(3)),
        make_run_record(dataset="web"),
        make_run_record(dataset="web", budget="full"),
        make_run_record(dataset="books"),
    ]
    headings = [line for line in render_report(records).splitlines() if line.startswith("## ")]
    assert headings == [
        "## Summary: web, full budget",
        "## web, full budget",
        "## Studies",
        "## web, quick budget",
        "## books, quick budget",
        "## sample, quick budget",
        "## Runs",
    ]


def test_training_time_shows_thread_counts_above_one():
    def get_time_cell(*thread_counts):
        runs = [make_timed_run(seed, threads=count) for seed, count in enumerate(thread_counts)]
        return find_line(render_report(runs), "| 1 | smarnet").split(" | ")[-2]

    assert get_time_cell(1, 1) == "10 s"
    assert get_time_cell(2) == "10 s on 2 threads"
    assert get_time_cell(4, 1, 2) == "10 s on 1 to 4 threads"


def test_training_time_is_not_averaged_across_hardware():
    runs = [
        make_timed_run(0, hardware="slow", train_seconds=40),
        make_timed_run(1, hardware="fast", train_seconds=10),
        make_timed_run(2, hardware="fast", train_seconds=20),
    ]
    text = render_report(runs)
    assert "| 15 s, 40 s |" in find_line(text, "| 1 | smarnet")
    assert "(1) fast in float32; (2) slow in float32" in text


def test_column_type_does_not_depend_on_cell_text():
    blocks = build_report([make_run_record(reader="2017")], make_question_sets())
    ranking_table = next(block for block in blocks if isinstance(block, Table))
    is_numeric = {column.name: column.is_numeric for column in ranking_table.columns}
    assert (is_numeric["Reader"], is_numeric["F1"]) == (False, True)


def test_plots_keep_default_recipes_when_there_are_too_many_rows():
    records = [
        make_run_record(f"recipe{index}", accuracy=0.3 + 0.07 * index, show_on_leaderboard=True)
        for index in range(10)
    ]
    records.append(make_run_record(reader="weak", accuracy=0.05))
    figures = [
        block
        for block in build_report(records, make_question_sets())
        if isinstance(block, Figure) and block.name.startswith(("curves", "speed"))
    ]
    assert len(figures) == 2
    for figure in figures:
        axes = MatplotlibFigure().subplots()
        figure.plot(axes)
        _, labels = axes.get_legend_handles_labels()
        assert (len(labels), labels[0], labels[1]) == (8, "weak", "smarnet setting=recipe9")


def test_study_table_shows_each_verdict_and_claim_status():
    variants = {"a": (0.6, 80), "worse": (0.2, 78), "better": (0.95, 78), "same": (0.6, 78)}
    records = [
        make_run_record(variant, seed, accuracy, claim=PublishedResult(f1=published_f1))
        for variant, (accuracy, published_f1) in variants.items()
        for seed in range(3)
    ]
    text = render_report(records)
    assert "| worse† | -2.0 | larger | 1.00k | 10 s |" in find_line(text, "| worse")
    assert "| better† | -2.0 | contradicted |" in find_line(text, "| better")
    assert ") | -2.0 | not resolved |" in find_line(text, "| same")
    assert text.count("single runs") == 1

    single_seed_text = render_report(records[::3])
    assert "seed variance is unknown" in single_seed_text
    assert "no verdict" in find_line(single_seed_text, "| worse")


def test_claim_is_judged_at_the_largest_budget_with_three_seeds():
    def render_claims(**seed_counts_by_budget):
        text = render_report(make_claim_runs(**seed_counts_by_budget))
        return text.partition("## The papers' claims")[2]

    assert "| mine | b | a | mine, quick budget | 3 |" in render_claims(standard=2, quick=3)
    assert "| mine | b | a | mine, quick budget | 2 |" in render_claims(standard=1, quick=2)
    assert "| mine | b | a | mine, standard budget | 2 |" in render_claims(standard=2, quick=2)
    assert "| mine | b | a | mine, standard budget | 3 |" in render_claims(standard=3, quick=4)
    assert "Of 1 claim: 1 larger." in render_claims(standard=1, quick=3)


def test_claims_of_earlier_recipes_have_a_separate_table():
    runs = make_claim_runs(standard=3, quick=2)
    differences = {run.id: {"clip": 1.0} for run in runs if run.budget == "standard"}
    claims = render_report(runs, differences).partition("## The papers' claims")[2]
    current_claims, _, earlier_claims = claims.partition("### With earlier recipes")
    assert "| mine | b | a | mine, quick budget | 2 |" in current_claims
    assert "standard" not in current_claims
    assert "| mine | b | a | mine, standard budget, earlier recipe | 3 |" in earlier_claims


def test_study_table_shows_display_names_failed_seeds_flops_and_equalized_sizes():
    def make_run(variant, seed, accuracy, **fields):
        run = make_run_record(variant, seed, accuracy, equalize="flops", **fields)
        return run.replace(cost=run.cost.replace(train_flops=1.5e12), curve=[])

    runs = [make_run("a", seed, 0.8, display_name="Full model") for seed in range(3)]
    runs += [
        make_run("b", seed, accuracy, display_name="No gate")
        for seed, accuracy in enumerate([0.8, 0.1, 0.8])
    ]
    text = render_report(runs)
    assert "| 1.00k | 1.50T | 10 s |" in find_line(text, "| No gate (seed 1 failed to learn) | 3 |")
    assert "relative to Full model" in text
    assert "fitted to the reference's training FLOPs" in text
    assert "†" not in text


def test_spread_can_be_the_standard_deviation_over_seeds():
    runs = [make_run_record(seed=seed) for seed in range(3)]
    single_run = make_run_record(reader="other", accuracy=0.1)
    contents = analyze_records([*runs, single_run], make_question_sets(), {})
    text = render_markdown(build_document(contents, Spread.STD))
    scores = [run.scores["f1"] for run in runs]
    assert f"| {fmean(scores):.1f} ± {stdev(scores):.1f} |" in find_line(text, "| 1 | smarnet")
    assert "±" not in find_line(text, "| 2 | other")
    assert "standard deviation over seeds" in text


def test_older_version_keeps_its_seeds_and_is_marked_in_every_table():
    old_runs = [make_run_record(seed=seed) for seed in range(4)]
    old_runs.append(make_run_record("b", study="old study"))
    text = render_report([*old_runs, make_run_record(version="2", accuracy=0.1)])
    assert "| 1 | smarnet | 1 |" in text
    assert "| smarnet (older version 1) | 4 |" in text.partition("### Other recipes")[2]
    assert text.count("These runs are of an older version of smarnet.") == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [(7, "7"), (999, "999"), (2_210_077, "2.21M"), (809_894, "810k"), (999_999, "1.00M")],
)
def test_quantity_has_three_significant_digits(value, expected):
    assert format_quantity(value) == expected
