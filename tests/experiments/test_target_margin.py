from pathlib import Path

import pytest

from harness import Request
from harness.analysis.studies import analyze_studies, list_study_entries
from harness.errors import UserError
from harness.experiments.target_margin import SeedPlanner
from harness.experiments.validation import validate_study
from tests.helpers.files import write_text_file
from tests.helpers.plugins import write_plugin
from tests.helpers.records import make_question_sets, make_run_record, make_variant_runs


def plan_round(runs, target_margin, max_seed_count=10):
    """Returns the status, and the next seed count of each variant by name."""
    studies = analyze_studies(list_study_entries(runs), make_question_sets())
    status, seed_counts = SeedPlanner(target_margin, max_seed_count).plan_round(studies)
    names = {run.study_memberships[0].key: run.study_memberships[0].variant for run in runs}
    return status, {names[key]: seed_count for key, seed_count in seed_counts.items()}


@pytest.mark.parametrize("difference", [0, 20])
def test_seeds_depend_on_width_and_not_on_significance(difference):
    runs = make_variant_runs("a", [70, 70.01, 70.02])
    runs += make_variant_runs("b", [f1 + difference for f1 in (69.7, 70, 70.3)])
    assert plan_round(runs, 0.5)[1] == {"a": 3, "b": 4}
    status, seed_counts = plan_round(runs, 1)
    assert (status.is_reached, seed_counts) == (True, {})


def test_decodings_of_one_training_get_the_same_seeds():
    runs = make_variant_runs("a", [70, 70, 70])
    for variant, f1_scores in ("b", [69, 70, 71]), ("c", [70, 70, 70]):
        decoded_runs = make_variant_runs(variant, f1_scores)
        runs += [run.replace(training_id=runs[run.seed].training_id) for run in decoded_runs]
    assert plan_round(runs, 1.5)[1] == {"a": 5, "b": 5, "c": 5}


def test_insufficient_maximum_is_reported_before_seeds_are_added(caplog):
    runs = make_variant_runs("a", [68, 70, 72]) + make_variant_runs("b", [68, 70, 72])
    assert plan_round(runs, 0.5)[1] == {"a": 5, "b": 5}
    # t(18) * 2 * sqrt(2 / 10) = 1.88
    assert "smarnet b vs smarnet a is at ±4.53: --max-seeds 10 gives about ±1.88" in caplog.text


def test_passage_variance_above_the_target_stops_at_once():
    runs = [
        make_run_record(variant, seed).replace(f1=make_run_record(variant).f1)
        for variant in "ab"
        for seed in range(3)
    ]
    status, seed_counts = plan_round(runs, 0.5)
    assert (status.is_reached, seed_counts) == (False, {})
    assert "more seeds cannot reach ±0.5" in status.format_summary()[1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"study": "hops", "max_seeds": 5}, "--max-seeds needs --margin"),
        ({"study": "hops", "margin": 0}, "positive number"),
        ({"study": "hops", "margin": float("nan")}, "positive number"),
        ({"study": "hops", "margin": 1, "seeds": 5, "max_seeds": 4}, "initial seed count, 5"),
        ({"study": "hops", "margin": 1, "max_seeds": 9000}, "limit of 10,000 runs"),
        ({"study": "ensemble", "margin": 1}, "ensembles"),
        ({"study": "leaderboard", "margin": 1}, "applies to differences"),
    ],
)
def test_invalid_request_is_refused(fields, message):
    with pytest.raises(UserError, match=message):
        validate_study(Request(**fields))


def test_run_adds_seeds_and_a_second_command_reuses_them(
    run_tiny_study, run_cli, sample_dataset_path, tmp_path
):
    path = write_text_file(Path("study.toml"), "variants = {a = {}, b = {clip = 4}}")
    reader = str(write_plugin(tmp_path))
    # The two variants are untrained and so score the same, which leaves no passage variance.
    result = run_tiny_study(path, {"passes": 0}, reader=reader, margin=0.001, max_seeds=4)
    assert [run.seed for run in result.runs] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert not result.reused

    options = ["--study", path, "--reader", reader, "--dataset", sample_dataset_path]
    for setting in "hidden=8", "pipeline=blank:en", "min_steps=0", "word_width=8", "passes=0":
        options += ["--set", setting]
    output = run_cli("run", *options, "--margin", 0.001, "--max-seeds", 4, "--json").json
    assert [run["reused"] for run in output["runs"]] == [True] * 8
    assert (output["margin"]["reached"], output["margin"]["shortfalls"][0]["limit"]) == (
        False,
        "max_seeds",
    )
