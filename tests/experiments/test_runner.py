from pathlib import Path

import pytest

from harness.data.datasets.sample import generate_sample_examples
from harness.experiments.study import list_builtin_studies
from harness.tracking.import_export import export_records, import_records
from tests.helpers.backends import InterruptedBackend
from tests.helpers.files import write_jsonl

RUN_COUNT_BY_STUDY = {
    "alpha": 5,
    "attention": 12,
    "components": 5,
    "ensemble": 4 + 2 + 1,
    "fair": 8,
    "features": 8,
    "hops": 4,
    "leaderboard": 1,
    "matching": 7,
    "similarity": 6,
    "tune": 2,
}
OPTIONS_BY_STUDY = {"ensemble": {"seeds": 4}, "tune": {"trials": 2}}


def list_study_names(store, run):
    memberships = store.get_finished_run(run.id).run_record.study_memberships
    return sorted(membership.study for membership in memberships)


@pytest.mark.parametrize("name", list_builtin_studies())
def test_builtin_study_runs(name, run_tiny_study):
    settings = {"questions": 24, "hidden": 4}
    result = run_tiny_study(name, settings, **OPTIONS_BY_STUDY.get(name, {}))
    assert not result.failures
    assert len({run.id for run in result.runs}) == RUN_COUNT_BY_STUDY[name]
    assert all(0 <= run.scores["exact_match"] <= run.scores["f1"] for run in result.runs)


def test_interrupted_study_has_attached_the_runs_that_it_reuses(run_tiny_study, store):
    (run,) = run_tiny_study().runs
    with pytest.raises(KeyboardInterrupt):
        run_tiny_study("hops", backend_type=InterruptedBackend)
    assert list_study_names(store, run) == ["hops", "leaderboard"]


def test_run_shared_by_two_studies_is_trained_once(run_tiny_study, store):
    (shared_run,) = run_tiny_study().runs
    assert run_tiny_study("hops").reused == {shared_run.id}
    assert len(store.search_runs()) == 4
    assert list_study_names(store, shared_run) == ["hops", "leaderboard"]
    assert len(run_tiny_study("hops").reused) == 4


def test_decoding_study_skips_a_seed_that_was_imported_without_weights(
    run_tiny_study, store, tmp_path
):
    (imported_run,) = run_tiny_study().runs
    export_records(store, tmp_path / "export")
    store.client.delete_run(store.get_finished_run(imported_run.id).mlflow_run_id)
    import_records(store, tmp_path / "export")
    runs = run_tiny_study("alpha").runs
    assert len(runs) == 5
    assert len({(run.seed, run.cost.train_seconds) for run in runs}) == 1
    assert runs[0].training_id != imported_run.training_id
    assert run_tiny_study("alpha").reused == {run.id for run in runs}
    assert run_tiny_study().reused == {imported_run.id}


def test_deleted_run_or_experiment_is_retrained_to_the_same_scores(run_tiny_study, store):
    (original_run,) = run_tiny_study().runs
    deletions = [
        lambda info: store.client.delete_run(info.run_id),
        lambda info: store.client.delete_experiment(info.experiment_id),
    ]
    for delete in deletions:
        delete(store.get_finished_run(original_run.id).run.info)
        assert store.load_all_records() == ([], {})
        result = run_tiny_study()
        assert not result.reused
        assert result.runs[0].f1 == original_run.f1
        assert result.runs[0].curve[-1].loss == original_run.curve[-1].loss


def test_changed_dev_file_creates_new_runs_and_its_overlap_is_reported(
    run_tiny_study, run_cli, caplog, tmp_path
):
    train_path = write_jsonl(tmp_path / "train.jsonl", generate_sample_examples(0, 9))
    dev_path = write_jsonl(tmp_path / "dev.jsonl", generate_sample_examples(1, 2))
    run_tiny_study(dataset=str(train_path), dev=dev_path)
    write_jsonl(dev_path, generate_sample_examples(0, 2))
    assert not run_tiny_study(dataset=str(train_path), dev=dev_path).reused
    assert "12 dev questions also occur in the training file" in caplog.text
    run_cli("report")
    report_text = Path("reports/leaderboard.md").read_text()
    assert report_text.count("12 dev questions also occur") == 1
    assert report_text.count("\n## train (") == 2
