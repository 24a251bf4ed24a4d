from pathlib import Path

import optuna
import pytest

from harness.errors import UserError
from harness.tracking.run_writer import save_record
from tests.helpers.backends import InterruptedBackend
from tests.helpers.planning import plan_run_spec
from tests.helpers.plugins import write_plugin

SETTINGS = {"hidden": ..., "batch_size": 12}


def write_search_space(learning_rate):
    """`learning_rate` is that setting's dimension, in TOML."""
    path = Path("study.toml")
    path.write_text(f"[tune.space]\nlearning_rate = {learning_rate}\nhidden = [4, 8]\n")
    return path


def test_tuning_extends_prunes_and_retrains_its_best_settings(run_tiny_study, store, run_cli):
    study_path = write_search_space("{low = 1e-5, high = 0.1, log = true}")
    with pytest.raises(UserError, match="has not been tuned"):
        run_tiny_study(reader="mpm-plain", set=SETTINGS, tuned=True)
    (short_tuning,) = run_tiny_study(study_path, SETTINGS, reader="mpm-plain", trials=4).tunings
    result = run_tiny_study(study_path, SETTINGS, reader="mpm-plain", trials=12)
    (tuning,) = result.tunings
    assert tuning.trials[:4] == short_tuning.trials
    assert len({trial.settings["learning_rate"] for trial in tuning.trials}) == 12
    assert {trial.state for trial in tuning.trials} == {"complete", "pruned"}
    assert tuning.importance.keys() == {"learning_rate", "hidden"}
    optuna_study = optuna.load_study(study_name=tuning.name, storage="sqlite:///optuna.db")
    assert optuna_study.best_params == tuning.best

    trial_runs = store.search_runs(kind="trial")
    parent_run_id = store.get_finished_run(tuning.id).mlflow_run_id
    assert [run.tags["mlflow.parentRunId"] for run in trial_runs] == [parent_run_id] * 12
    assert not any("f1" in run.run_record.scores for run in trial_runs)  # none is scored on dev

    _, tuned_run = result.runs
    assert tuning.best.items() <= tuned_run.settings.items()
    assert tuned_run.seed not in {run.run_record.seed for run in trial_runs}
    assert run_tiny_study(reader="mpm-plain", set=SETTINGS, tuned=True).reused == {tuned_run.id}
    run_cli("report")
    assert "Search budget: 12 trials" in Path("reports/leaderboard.md").read_text()

    write_search_space("{low = 1e-5, high = 0.01, log = true}")
    (timed_tuning,) = run_tiny_study(study_path, SETTINGS, reader="mpm-plain", timeout=0.5).tunings
    assert len(timed_tuning.trials) < 12
    assert len(store.search_runs(kind="tuning")) == 2


def test_each_point_of_a_small_grid_is_tried_once(run_tiny_study, run_cli):
    study_path = write_search_space("[0.001, 0.01]")
    (tuning,) = run_tiny_study(study_path, SETTINGS, reader="mpm-plain", trials=4).tunings
    points = [tuple(trial.settings.values()) for trial in tuning.trials]
    assert points == [(0.001, 4), (0.001, 8), (0.01, 4), (0.01, 8)]
    run_cli("report")
    assert f"{tuning.trials[2].f1:.1f} |" in Path("reports/leaderboard.md").read_text()


def test_finished_tuning_survives_an_interrupted_extension(run_tiny_study, store, tmp_path):
    study_path = write_search_space("[0.001, 0.01]")
    reader = str(write_plugin(tmp_path))
    (tuning,) = run_tiny_study(study_path, SETTINGS, reader=reader, trials=1).tunings
    with pytest.raises(KeyboardInterrupt):
        run_tiny_study(
            study_path, SETTINGS, reader=reader, trials=2, backend_type=InterruptedBackend
        )
    assert [run.tuning_record for run in store.search_runs(kind="tuning")] == [tuning]

    write_plugin(tmp_path, forward="x = 2 * x")
    with pytest.raises(UserError, match=r"current version \(source hash changed"):
        run_tiny_study(reader=reader, set=SETTINGS, tuned=True)


def test_finished_tuning_is_not_replaced_by_a_shorter_one(run_tiny_study, store, tmp_path):
    study_path = write_search_space("[0.00001, 0.05]")
    reader = str(write_plugin(tmp_path))
    (tuning,) = run_tiny_study(study_path, SETTINGS, reader=reader, trials=3).tunings
    for limit in {"trials": 1}, {"timeout": 0.001}:
        assert run_tiny_study(study_path, SETTINGS, reader=reader, **limit).tunings == [tuning]
    imported = tuning.replace(trials=tuning.trials[:1], created_at=tuning.created_at + 1)
    assert not save_record(store, imported)
    assert [run.tuning_record for run in store.search_runs(kind="tuning")] == [tuning]


def test_tuned_refuses_a_tuning_of_another_recipe(
    run_tiny_study, store, sample_dataset_path, tmp_path
):
    study_path = write_search_space("[0.001]")
    reader = str(write_plugin(tmp_path, recipe={"optimizer": "adamw"}))
    (tuning,) = run_tiny_study(study_path, SETTINGS, reader=reader, trials=1).tunings

    def plan_tuned_run(budget="quick", **overrides):
        settings = {"pipeline": "blank:en", "min_steps": 0, "batch_size": 12} | overrides
        dataset = str(sample_dataset_path)
        return plan_run_spec(
            store, reader=reader, dataset=dataset, budget=budget, tuned=True, set=settings
        )

    assert tuning.best.items() <= plan_tuned_run().settings.items()
    with pytest.raises(UserError, match=r"tuned at budget quick.*--study tune --budget full"):
        plan_tuned_run("full")

    write_plugin(tmp_path, recipe={"optimizer": "soap"})  # a recipe is not part of the version
    for deleted_runs in [], store.search_runs(kind="trial"):  # an export has no trials
        for stored_run in deleted_runs:
            store.client.delete_run(stored_run.mlflow_run_id)
        with pytest.raises(UserError, match="was tuned with optimizer=adamw, which"):
            plan_tuned_run()
        assert tuning.best.items() <= plan_tuned_run(optimizer="adamw").settings.items()
