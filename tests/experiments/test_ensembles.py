import json
from pathlib import Path

from harness.data.datasets.sample import generate_sample_examples
from tests.helpers.files import write_jsonl
from tests.helpers.plugins import write_plugin


def test_stored_predictions_equal_those_of_the_members_checkpoints(
    run_tiny_study, store, run_cli, tmp_path
):
    train_path = write_jsonl(tmp_path / "train.jsonl", generate_sample_examples(0, 9))
    dev_path = write_jsonl(tmp_path / "dev.jsonl", generate_sample_examples(1, 2))
    result = run_tiny_study("ensemble", dataset=str(train_path), dev=dev_path, seeds=2)
    *members, ensemble = result.runs
    assert ensemble.members == [member.id for member in members]
    assert run_cli("predict", ensemble.id, dev_path, "--out", "output.json").status == 0
    with store.get_finished_run(ensemble.id).open_artifact("predictions.json") as path:
        assert json.loads(path.read_text()) == json.loads(Path("output.json").read_text())


def test_ensembles_stay_disjoint_after_a_failed_seed_is_repeated(run_tiny_study, store, tmp_path):
    statement = "assert torch.initial_seed() != 1 or os.path.exists('repaired')"
    reader = str(write_plugin(tmp_path, init=statement))
    (failure,) = run_tiny_study("ensemble", reader=reader, seeds=4).failures
    assert failure.spec.seed == 1
    Path("repaired").touch()
    assert not run_tiny_study("ensemble", reader=reader, seeds=4).failures

    runs, _ = store.load_all_records()
    seed_by_id = {run.id: run.seed for run in runs}
    member_seeds = [[seed_by_id[member] for member in run.members] for run in runs if run.members]
    assert sorted(member_seeds) == [[0, 1], [0, 1, 2, 3], [2, 3]]
