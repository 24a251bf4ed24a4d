"""What 0.7.0 stored opens completely. `generate.py` made the archive with that release."""

import json
import tarfile
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness.config.resolution import resolve_stored_config
from harness.data.datasets.sample import generate_sample_examples
from harness.records.serialization import load_record
from harness.tracking.store import RunStore
from harness.training.trainer import Trainer
from readers import registry

DIRECTORY = Path(__file__).parent
PLUGIN_FILE = str(DIRECTORY / "fastqa_reader.py")  # examples/fastqa as released
BUILT_IN_READERS = ["smarnet", "smarnet-alike", "match-lstm", "mpm", "mpm-attention", "bidaf"]
RECORD_COUNT = 15


@pytest.fixture
def expected(store, tmp_path):
    """Extracts the released store over the empty one, and returns its expected values."""
    with tarfile.open(DIRECTORY / "harness-0.7.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.fixture
def rerun_study(run_tiny_study, expected):
    """Requests a study with the settings of a run that 0.7.0 stored, but for `varied_names`."""

    def rerun(reader, stored_settings, study="leaderboard", varied_names=(), **options):
        config = resolve_stored_config(registry.load_reader_spec(reader), stored_settings)
        settings = {
            name: value for name, value in config.to_dict().items() if name not in varied_names
        }
        data = {"dataset": "train.jsonl", "dev": Path("dev.jsonl")}
        return run_tiny_study(study, settings, reader=reader, **data, **options)

    return rerun


def load_exported_run(expected, reader):
    return load_record(Path(f"export/run-{expected['checkpoints'][reader]['id']}.json"))


@pytest.mark.parametrize("reader", [*BUILT_IN_READERS, "transformer", "fastqa"])
def test_checkpoint_predicts_as_it_did(reader, expected):
    checkpoint = expected["checkpoints"][reader]
    reader_file = PLUGIN_FILE if reader == "fastqa" else None
    predictor = harness.load(checkpoint["directory"], reader=reader_file, device="cpu")
    answers = predictor.answer_batch(generate_sample_examples(2, 2))
    for answer, released in zip(answers, checkpoint["answers"], strict=True):
        assert (answer.text, answer.start, answer.end) == tuple(
            released[key] for key in ("text", "start", "end")
        )
        confidences = [candidate.confidence for candidate in (answer, *answer.alternatives)]
        released_confidences = [confidence for *_, confidence in released["alternatives"]]
        assert confidences == pytest.approx([released["confidence"], *released_confidences], 1e-4)


def test_store_and_export_hold_the_same_records_and_no_stored_value_is_lost(expected, run_cli):
    records, question_sets = RunStore().load_all_records()
    assert Counter(getattr(record, "origin", record.kind) for record in records) == {
        "trained": 11,
        "ensemble": 1,
        "evaluation": 1,
        "given": 1,
        "tuning": 1,
    }
    assert run_cli("export", "new_export", "--json").json == {"exported": RECORD_COUNT}
    for path in Path("export").iterdir():
        released = json.loads(path.read_text())
        assert load_record(path) in [*records, *question_sets.values()]
        if released.get("reader") != "smarnet-alike":
            assert json.loads(Path("new_export", path.name).read_text()) == released


def test_export_imports_and_reports_as_the_store_does(
    expected, run_cli, empty_database, tmp_path, monkeypatch
):
    stored_records = RunStore().load_all_records()
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    Path("mlflow.db").write_bytes(empty_database)
    assert run_cli("import", tmp_path / "export", "--json").json["imported"] == RECORD_COUNT
    assert RunStore().load_all_records() == stored_records
    assert run_cli("report", "--out", "report").status == 0
    report = Path("report/leaderboard.md").read_text()
    assert all(checkpoint["id"] in report for checkpoint in expected["checkpoints"].values())


def test_stored_runs_are_reused(expected, rerun_study):
    for reader in BUILT_IN_READERS:
        run = load_exported_run(expected, reader)
        assert rerun_study(run.reader, run.settings).reused == {run.id}, reader


def test_stored_ensemble_is_reused_and_stored_candidates_make_a_new_one(expected, rerun_study):
    run = load_exported_run(expected, "mpm-attention")
    result = rerun_study(run.reader, run.settings, "ensemble", seeds=3)
    reused = Counter((run.origin, run.id in result.reused) for run in result.runs)
    assert reused == {
        ("trained", True): 2,
        ("trained", False): 1,
        ("ensemble", True): 1,
        ("ensemble", False): 1,
    }


def test_stored_training_is_decoded_with_new_settings(expected, rerun_study):
    run = load_exported_run(expected, "smarnet-alike")
    (decoded_run,) = rerun_study(run.reader, run.settings | {"alpha": 1.0}).runs
    assert decoded_run.id != run.id
    assert decoded_run.cost.train_seconds == run.cost.train_seconds


@pytest.mark.parametrize("reader", ["smarnet-alike", "fastqa"])
def test_stored_run_is_evaluated_to_its_stored_score(reader, expected, run_cli):
    run = load_exported_run(expected, reader)
    options = ["--reader", PLUGIN_FILE] if reader == "fastqa" else []
    (row,) = run_cli("evaluate", run.id, "dev.jsonl", *options, "--json").json["results"]
    assert row["f1"] == pytest.approx(run.scores["f1"])


def test_stored_tuning_resumes(expected, rerun_study):
    (tuning,) = map(load_record, Path("export").glob("tuning-*.json"))
    settings = load_exported_run(expected, "smarnet").settings
    with Path("search.toml").open("a") as study_file:
        study_file.write("[set]\nlearning_rate = 0.002\n")  # the default that it started from
    result = rerun_study("smarnet", settings, "search.toml", ["learning_rate", "hops"], trials=3)
    (resumed,) = result.tunings
    assert resumed.id == tuning.id
    assert resumed.trials[:2] == tuning.trials
    assert len(resumed.trials) == 3


@pytest.mark.parametrize("optimizer", ["adamw", "soap"])
def test_interrupted_training_resumes_to_the_released_losses(
    optimizer, expected, rerun_study, monkeypatch
):
    steps = []
    train_step = Trainer.train_step

    def record_step(trainer, question_indices, step, *arguments, **keywords):
        steps.append(step)
        return train_step(trainer, question_indices, step, *arguments, **keywords)

    monkeypatch.setattr(Trainer, "train_step", record_step)
    interrupted = expected["interrupted"][optimizer]
    (run,) = rerun_study("smarnet", interrupted["settings"], device="cpu").runs
    assert run.id == interrupted["id"]
    assert steps == list(range(5, 12))
    assert [point.loss for point in run.curve] == pytest.approx(interrupted["losses"], rel=1e-3)


def test_released_example_passes_check_and_trains(run_tiny_study, run_cli):
    assert run_cli("check", PLUGIN_FILE, "--set", "hidden=32").status == 0
    (run,) = run_tiny_study(reader=PLUGIN_FILE).runs
    assert run.reader == "fastqa"
    assert run.curve
