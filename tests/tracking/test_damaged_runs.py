from pathlib import Path

import pytest

from harness.tracking.run_writer import save_record
from tests.helpers.records import make_question_set, make_run_record


def find_artifact(store, run, name):
    with store.get_finished_run(run.id).open_artifact(name) as path:
        return path


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("damage", [Path.unlink, truncate_file, lambda path: path.write_text("")])
def test_damaged_record_is_named_and_the_others_are_exported(damage, store, run_cli, caplog):
    damaged_run, *other_runs = (make_run_record(seed=seed) for seed in range(3))
    for run in damaged_run, *other_runs:
        save_record(store, run, make_question_set())
    damage(find_artifact(store, other_runs[0], "questions.json"))  # the last run has a copy
    damage(find_artifact(store, damaged_run, "record.json"))
    assert run_cli("export", "export", "--json").json == {"exported": 2}
    (message,) = caplog.messages
    assert damaged_run.id in message
    assert "record.json" in message


def test_runs_without_a_readable_question_set_are_skipped(store, caplog):
    damaged_run, other_run = make_run_record(), make_run_record(seed=1, question_count=10)
    save_record(store, damaged_run, make_question_set())
    save_record(store, other_run, make_question_set(10))
    truncate_file(find_artifact(store, damaged_run, "questions.json"))
    assert store.load_all_records()[0] == [other_run]
    assert "questions.json" in caplog.text


def test_corrupt_record_is_trained_again_and_a_newer_one_is_kept(run_tiny_study, store):
    (run,) = run_tiny_study().runs
    path = find_artifact(store, run, "record.json")
    path.write_text("")
    result = run_tiny_study()
    assert not result.reused
    assert result.runs[0].f1 == run.f1
    assert len(store.search_runs(None)) == 1

    newer_text = path.read_text().replace('"format":1', '"format":2')
    path.write_text(newer_text)
    (failure,) = run_tiny_study().failures
    assert "newer" in failure.message
    assert path.read_text() == newer_text


def test_truncated_candidates_are_named(store, run_cli):
    def write_candidates(directory):
        (directory / "candidates.json.gz").write_bytes(b"\x1f\x8b\x08\x00")

    runs = make_run_record("a"), make_run_record("b")
    for run in runs:
        save_record(store, run, make_question_set(), write_candidates)
    result = run_cli("compare", runs[0].id, runs[1].id)
    assert result.status == 2
    assert f"({runs[0].id}) has a truncated or corrupt candidates.json.gz" in result.err


def test_truncated_training_state_restarts_the_training(run_tiny_study, store, monkeypatch):
    def fail_evaluation(*arguments):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("harness.experiments.job_evaluator.JobEvaluator.predict_dev", fail_evaluation)
        assert run_tiny_study().failures
    (state_path,) = store.directory.glob("mlflow-artifacts/*/artifacts/state/*")
    truncate_file(state_path)
    (run,) = run_tiny_study().runs
    assert len(run.curve) == 4
