from pathlib import Path

import pytest

from harness.tracking.run_writer import save_record
from harness.tracking.store import RunStore
from tests.helpers.records import make_question_set, make_run_record


def test_export_round_trips_without_text_and_import_is_idempotent(
    run_tiny_study, store, run_cli, tmp_path, monkeypatch
):
    run_tiny_study("hops", seeds=2)
    export_directory = tmp_path / "export"
    assert run_cli("export", export_directory, "--json").json == {"exported": 8}
    exported_text = "".join(path.read_text() for path in export_directory.iterdir())
    assert "families" not in exported_text
    assert "founded" not in exported_text
    assert len(exported_text) < 50_000

    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert run_cli("import", export_directory, "--json").json == {"imported": 8, "already_there": 0}
    assert run_cli("import", export_directory, "--json").json == {"imported": 0, "already_there": 8}
    assert RunStore().load_all_records() == store.load_all_records()
    assert len(run_tiny_study("hops", seeds=2).reused) == 8
    assert "no checkpoint" in run_cli("predict", "hops=1", "--question", "a", "--context", "b").err


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [('"format": 1', '"format": 2', "newer"), ('"f1": "', '"f1": "1 ', "each question")],
)
def test_invalid_export_is_rejected_before_any_record_is_imported(
    original, replacement, expected_message, store, run_cli
):
    for seed in range(2):
        save_record(store, make_run_record(seed=seed), make_question_set())
    run_cli("export", "export")
    for stored_run in store.search_runs():
        store.client.delete_run(stored_run.mlflow_run_id)
    last_path = max(Path("export").glob("run-*"))
    last_path.write_text(last_path.read_text().replace(original, replacement))
    assert expected_message in run_cli("import", "export").err
    assert not store.search_runs(None)
