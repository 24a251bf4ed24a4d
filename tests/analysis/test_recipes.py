"""Runs are planned by the real planner, under changed defaults, and get simulated scores."""

import csv
import io
import time

import pytest

from harness import Request
from harness.analysis.leaderboards import build_leaderboards
from harness.analysis.recipes import find_recipe_differences
from harness.config.settings import BUDGETS
from harness.experiments.finished_runs import FinishedRuns
from harness.experiments.runner import create_planner
from harness.experiments.validation import validate_study
from harness.records.run import RunRecord
from harness.records.tuning import TuningRecord
from harness.report.builder import build_report
from harness.report.contents import analyze_records
from harness.report.renderers.markdown import render_markdown
from harness.report.writer import render_csv_files
from tests.helpers.records import make_question_sets, make_run_record

EARLIER_SETTINGS = {"clip": 1.0}


@pytest.fixture
def plan_runs(store, monkeypatch):
    """Returns a function that gives a study's runs on the sample, without training them."""

    def plan(study, *, budget_changes=None, **options):
        with monkeypatch.context() as patch:
            patch.setitem(BUDGETS, "quick", BUDGETS["quick"] | (budget_changes or {}))
            request = Request(study=study, dataset="sample", seeds=2, **options)
            planner = create_planner(validate_study(request), store)
            planned_runs = planner.plan_runs(planner.study.groups, FinishedRuns(store))
        return [add_simulated_scores(planned.spec) for planned in planned_runs]

    return plan


def add_simulated_scores(spec):
    simulated = make_run_record(spec.id)
    names = "id", "configuration_id", "training_id", "reader", "seed", "overrides", "settings"
    fields = {name: getattr(spec, name) for name in (*names, "study_memberships")}
    data = simulated.data.model_copy(update={"name": spec.data.name})
    return simulated.model_copy(update=fields | {"data": data, "created_at": time.time()})


def split_leaderboards(records):
    """Returns the current and the earlier leaderboard of `records`, or None for each if absent."""
    runs = [record for record in records if isinstance(record, RunRecord)]
    leaderboards = build_leaderboards(records, make_question_sets(), find_recipe_differences(runs))
    leaderboards_by_recipe = {
        leaderboard.is_earlier_recipe: leaderboard for leaderboard in leaderboards
    }
    return leaderboards_by_recipe.get(False), leaderboards_by_recipe.get(True)


def collect_run_ids(groups):
    return {run.id for group in groups for run in group.runs}


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("overrides", [{}, {"passes": 2}, {"passes": 1}, {"batch_size": 7}])
def test_newly_planned_runs_have_no_recipe_differences(plan_runs, budget, overrides):
    runs = plan_runs("leaderboard", reader="smarnet,mpm", budget=budget, set=overrides)
    runs = [run.model_copy(update={"budget": budget}) for run in runs]
    assert len(runs) == 4
    assert find_recipe_differences(runs) == {}


def test_earlier_recipe_is_not_pooled_ranked_or_compared_with_the_current_one(plan_runs):
    current_runs = plan_runs("leaderboard", reader="smarnet")
    # These are the more recently used, and the only runs of mpm.
    earlier_runs = plan_runs("leaderboard", reader="smarnet,mpm", budget_changes=EARLIER_SETTINGS)
    assert {run.label for run in current_runs} < {run.label for run in earlier_runs}

    current, earlier = split_leaderboards(current_runs + earlier_runs)
    for leaderboard, runs in (current, current_runs), (earlier, earlier_runs):
        (study,) = leaderboard.studies
        expected_ids = {run.id for run in runs}
        assert collect_run_ids(leaderboard.ranking) == expected_ids
        assert collect_run_ids(variant.group for variant in study.variants) == expected_ids
    assert earlier.earlier_settings == [("mpm", EARLIER_SETTINGS), ("smarnet", EARLIER_SETTINGS)]


def test_report_names_an_earlier_recipe_even_without_current_runs(plan_runs):
    runs = plan_runs("hops", budget_changes=EARLIER_SETTINGS)
    differences = find_recipe_differences(runs)
    text = render_markdown(build_report(runs, make_question_sets(), differences))
    assert "## sample, quick budget, earlier recipe\n" in text
    assert "## sample, quick budget\n" not in text
    assert "| smarnet | clip=1 |" in text
    files = render_csv_files(analyze_records(runs, make_question_sets(), differences))
    rows = csv.DictReader(io.StringIO(files["results.csv"]))
    assert {(row["recipe"], row["earlier_recipe"]) for row in rows} == {("earlier", "clip=1")}


def test_restoring_an_earlier_recipe_does_not_make_its_original_study_current(plan_runs):
    original_runs = plan_runs("hops", budget_changes=EARLIER_SETTINGS)
    restored_runs = plan_runs("hops", set=EARLIER_SETTINGS)
    assert [run.id for run in restored_runs] == [run.id for run in original_runs]
    # The store keeps one record, with the new overrides and both memberships.
    stored_runs = [
        restored.model_copy(
            update={"study_memberships": original.study_memberships + restored.study_memberships}
        )
        for original, restored in zip(original_runs, restored_runs, strict=True)
    ]
    current, _ = split_leaderboards(stored_runs)
    assert [study.membership.override_label for study in current.studies] == ["clip=1"]


def test_tuning_follows_the_recipe_of_its_confirmation_run(plan_runs):
    best = {"hidden": 12}
    earlier_runs = plan_runs("leaderboard", set=best, budget_changes=EARLIER_SETTINGS)
    tuning = TuningRecord(
        id="0" * 16,
        name="search",
        reader="smarnet",
        reader_version="1",
        budget="quick",
        override_label="",
        data=earlier_runs[0].data,
        tuning_budget="2 trials",
        best=best,
    )
    current, earlier = split_leaderboards([*earlier_runs, *plan_runs("leaderboard"), tuning])
    assert (current.tunings, earlier.tunings) == ([], [tuning])


def test_run_of_an_uninstalled_reader_is_earlier_if_it_predates_a_budget_setting():
    earlier_run = make_run_record(reader="uninstalled")
    current_run = make_run_record(seed=1, reader="uninstalled").model_copy(
        update={"settings": BUDGETS["quick"] | {"optimizer": "adam"}}  # its own recipe may differ
    )
    assert find_recipe_differences([earlier_run, current_run]) == {earlier_run.id: {"min_steps": 0}}


def test_reader_name_in_a_record_is_never_loaded_as_a_file(tmp_path):
    marker_path = tmp_path / "executed"
    source_path = tmp_path / "reader.py"
    source_path.write_text(f"open({str(marker_path)!r}, 'w').close()")
    find_recipe_differences([make_run_record(reader=str(source_path))])
    assert not marker_path.exists()
