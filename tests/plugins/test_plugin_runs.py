"""Studies of a plugin that changes its recipe or fails."""

import json
from itertools import permutations
from pathlib import Path

from harness.tracking.import_export import export_records, import_records
from harness.tracking.store import RunStore
from tests.helpers.plugins import find_line_number, write_plugin


def load_labels(store):
    """Returns each run's `clip`, whether its label shows it, and its member count."""
    runs, _ = store.load_all_records()
    return sorted((run.settings["clip"], "clip=5" in run.label, len(run.members)) for run in runs)


def test_run_of_an_earlier_recipe_is_labelled_against_the_current_recipe(
    run_tiny_study, store, tmp_path, empty_database
):
    """Otherwise it would take the new recipe's row of the leaderboard."""
    run_tiny_study("ensemble", reader=str(write_plugin(tmp_path)), seeds=2)
    export_records(store, tmp_path / "before")
    reader = str(write_plugin(tmp_path, recipe={"clip": 1.0}))
    assert not run_tiny_study(reader=reader).reused
    assert run_tiny_study(reader=reader, set={"clip": 5}).reused
    expected = [(1, False, 0), (5, True, 0), (5, True, 0), (5, True, 2)]
    assert load_labels(store) == expected
    run_names = [stored_run.run.info.run_name for stored_run in store.search_runs()]
    assert sum("clip=5" in name for name in run_names) == 2

    export_records(store, tmp_path / "after")
    for export_names in permutations(["before", "after"]):
        database = tmp_path / f"{export_names[0]}.db"
        database.write_bytes(empty_database)
        other_store = RunStore(f"sqlite:///{database.name}")
        for name in export_names:
            import_records(other_store, tmp_path / name)
        assert load_labels(other_store) == expected


def test_nan_loss_fails_only_its_own_run(run_tiny_study, store, tmp_path):
    Path("study.toml").write_text("[grid]\npoison = [true, false]")
    result = run_tiny_study("study.toml", reader=str(write_plugin(tmp_path)))
    assert [run.study_memberships[0].variant for run in result.runs] == ["poison=false"]
    assert "NaN" in result.failures[0][1]
    assert "NaN" in store.search_runs("FAILED")[0].tags["failure"]


def test_failed_run_names_the_file_and_line_and_does_not_pin_the_version(run_tiny_study, tmp_path):
    fault = "x = self.out(x) if self.training else x"
    path = write_plugin(tmp_path, forward=fault, version=1)
    (failure,) = run_tiny_study(reader=str(path)).failures
    assert f"({path}:{find_line_number(path, fault)})" in failure[1]
    write_plugin(tmp_path, forward="x = 2 * x", version=1)
    assert len(run_tiny_study(reader=str(path)).runs) == 1


def test_dead_worker_fails_only_its_own_run_and_sets_the_exit_status(
    run_cli, store, sample_dataset_path, tmp_path
):
    Path("study.toml").write_text("[grid]\nhidden = [3, 4]")
    reader = write_plugin(tmp_path, init="print('noise'); config.hidden == 3 and os._exit(1)")
    study_options = "--reader", reader, "--study", "study.toml", "--seeds", 1
    data_options = "--dataset", sample_dataset_path, "--set", "pipeline=blank:en"
    result = run_cli("run", *study_options, *data_options, "--set", "passes=1", "--json")
    output = json.loads(result.out)
    assert result.status == 1
    assert [run["variant"] for run in output["runs"]] == ["hidden=4"]
    assert "died" in output["failures"][0]["reason"]
    assert not store.search_runs("RUNNING")
