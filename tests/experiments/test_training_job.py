import pytest

from harness.execution.backend import JobResources
from harness.execution.local import LocalBackend
from tests.helpers.plugins import find_line_number, write_plugin


class ThreeThreadBackend(LocalBackend):
    def get_job_resources(self, job_count):
        return JobResources(thread_count=3)


class OneThreadBackend(LocalBackend):
    def get_job_resources(self, job_count):
        return JobResources(thread_count=1)


def test_sample_is_solved_only_after_training(run_tiny_study):
    settings = {"hidden": 24, "word_width": 32, "hops": 1, "pipeline": ..., "learning_rate": 0.01}
    (untrained_run,) = run_tiny_study(set=settings | {"passes": 0}, dataset="sample").runs
    (trained_run,) = run_tiny_study(set=settings | {"passes": 1}, dataset="sample").runs
    assert untrained_run.scores["f1"] < 25
    assert trained_run.scores["f1"] > 70


@pytest.mark.parametrize("precision", ["bfloat16", "int16"])
def test_loss_in_16_bits_is_close_to_the_loss_in_float32(run_tiny_study, precision):
    settings = {"learning_rate": 0.02, "batch_size": 12, "passes": 2}
    (run,) = run_tiny_study(set=settings | {"precision": precision}).runs
    (reference_run,) = run_tiny_study(set=settings | {"precision": "float32"}).runs
    assert (run.machine.precision, reference_run.machine.precision) == (precision, "float32")
    assert run.curve[-1].loss < 0.8 * run.curve[0].loss
    assert run.curve[-1].loss == pytest.approx(reference_run.curve[-1].loss, rel=0.1)


def test_new_decoding_reuses_the_weights_cost_and_hardware_of_its_training(run_tiny_study):
    (source_run,) = run_tiny_study(device="cpu", backend_type=OneThreadBackend).runs
    runs = run_tiny_study("alpha", device="cpu", backend_type=ThreeThreadBackend).runs
    assert len({run.id for run in runs}) == 5
    for run in runs:
        assert run.training_id == source_run.training_id
        assert (run.cost, run.machine) == (source_run.cost, source_run.machine)


def test_mlflow_run_has_the_params_metrics_tags_and_artifacts(run_tiny_study, store):
    stored_run = store.get_finished_run(run_tiny_study("hops").runs[2].id)
    data = stored_run.run.data
    assert stored_run.run.info.run_name.startswith("smarnet hops=3")
    assert data.tags["study.hops"] == "hops=3"
    assert data.tags["hardware"]
    assert data.tags["version.torch"]
    assert {"hops": "3", "seed": "0"}.items() <= data.params.items()
    assert data.params["data_fingerprint"]
    assert {"f1", "exact_match", "train_qps", "infer_qps", "peak_megabytes"} <= data.metrics.keys()
    loss_history = store.client.get_metric_history(stored_run.mlflow_run_id, "loss")
    assert len(loss_history) == len(stored_run.run_record.curve) == 4
    artifacts = store.client.list_artifacts(stored_run.mlflow_run_id)
    assert {artifact.path for artifact in artifacts} == {
        "checkpoint",
        "predictions.json",
        "candidates.json.gz",
        "record.json",
        "questions.json",
    }


@pytest.mark.parametrize(
    ("statement", "expected_prefix"),
    [
        ("raise ValueError('long ' * 1000)", "ValueError: long"),
        ("raise SystemExit(3)", "SystemExit"),
    ],
)
def test_failed_run_stores_its_traceback_and_names_the_line_in_the_plugin(
    statement, expected_prefix, run_tiny_study, store, tmp_path
):
    plugin_path = write_plugin(tmp_path, init=statement)
    line_number = find_line_number(plugin_path, statement)
    (failure,) = run_tiny_study(reader=str(plugin_path)).failures
    assert failure.message.startswith(expected_prefix)
    assert failure.message.endswith(f"({plugin_path}:{line_number})")
    assert len(failure.message) < 600
    (failed_run,) = store.search_runs("FAILED")
    assert failed_run.tags["failure"] == failure.message
    with failed_run.open_artifact("traceback.txt") as path:
        assert f'File "{plugin_path}", line {line_number}, in __init__' in path.read_text()


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        (
            "return [Pointer(*nn.functional.pad(x, (0, 0, 0, 1)).unbind(-1))]",
            "not [batch, time]",
        ),
        ("return [Pointer(x[..., 0], x[..., 1])]", "use Pointer.masked"),
        ("return [Pointer(x[..., 0] * p.mask, x[..., 1] * p.mask)]", "use Pointer.masked"),
        ("return Pointer.masked(x[..., 0], x[..., 1], p.mask)", "a list of one or more Pointers"),
    ],
)
def test_run_fails_if_its_reader_violates_the_contract(
    statement, expected_message, run_tiny_study, tmp_path
):
    result = run_tiny_study(reader=str(write_plugin(tmp_path, forward=statement)))
    assert not result.runs
    assert expected_message in result.failures[0].message


def test_cpu_time_excludes_waiting_and_is_kept_when_a_run_resumes(
    run_tiny_study, store, tmp_path, monkeypatch
):
    def fail_evaluation(*arguments):
        raise OSError("No space left on device")

    plugin_path = write_plugin(tmp_path, forward="self.training and __import__('time').sleep(0.1)")
    with monkeypatch.context() as patch:
        patch.setattr("harness.experiments.job_evaluator.JobEvaluator.predict_dev", fail_evaluation)
        assert run_tiny_study(reader=str(plugin_path)).failures
    (failed_run,) = store.search_runs("FAILED")
    (run,) = run_tiny_study(reader=str(plugin_path)).runs
    assert 0 < run.cost.train_cpu_seconds < run.cost.train_seconds - 0.2
    assert run.cost.train_cpu_seconds == failed_run.state_cpu_seconds
