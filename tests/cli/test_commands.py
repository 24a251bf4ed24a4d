import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import harness
from harness.config.formatting import format_setting_value
from harness.config.settings import BUDGETS
from harness.data.datasets.sample import generate_sample_examples
from harness.errors import UserError
from tests.helpers.batches import make_example
from tests.helpers.files import write_jsonl, write_text_file


@pytest.fixture
def trained_run(run_tiny_study, tmp_path):
    """A run of smarnet, whose dev set is `dev.jsonl` in the working directory."""
    train_path = write_jsonl(tmp_path / "train.jsonl", generate_sample_examples(0, 40))
    dev_path = write_jsonl(tmp_path / "dev.jsonl", generate_sample_examples(1, 5))
    overrides = {"batch_size": 12, "learning_rate": 0.02}
    return run_tiny_study(dataset=str(train_path), dev=dev_path, set=overrides).runs[0]


def test_dry_run_marks_finished_runs_and_run_reuses_them(
    run_tiny_study, store, run_cli, sample_dataset_path
):
    (finished_run,) = run_tiny_study().runs
    options = ["--dataset", sample_dataset_path, "--seeds", 1]
    for name, value in finished_run.overrides.items():
        options += ["--set", f"{name}={format_setting_value(value)}"]

    plan = run_cli("run", "--study", "hops", *options, "--dry-run", "--json").json
    assert [run["reused"] for run in plan["runs"]] == [False, True, False, False]
    assert plan["estimated_seconds"] > 0
    for name in "parameters", "train_flops":
        one_hop, two_hops, three_hops, _ = (run[name] for run in plan["runs"])
        assert two_hops == getattr(finished_run.cost, name)
        assert 0 < one_hop < three_hops
    assert len(store.search_runs(None)) == 1

    (run,) = run_cli("run", *options, "--json").json["runs"]
    expected = {
        "id": finished_run.id,
        "reader": "smarnet",
        "variant": "default",
        "seed": 0,
        "reused": True,
        "train_seconds": finished_run.cost.train_seconds,
        **finished_run.scores,
    }
    assert expected.items() <= run.items()
    assert f"{finished_run.scores['f1']:.1f} ±" in run_cli("run", *options).out


def test_evaluate_predict_and_score_reproduce_the_run_score(trained_run, run_cli):
    (evaluation,) = run_cli("evaluate", trained_run.id[:8], "dev.jsonl", "--json").json["results"]
    assert evaluation["f1"] == trained_run.scores["f1"] > 0
    run_cli("predict", "smarnet", "dev.jsonl", "--out", "predictions.json")
    scores = run_cli("score", "dev.jsonl", "predictions.json", "--name", "other", "--json").json
    assert scores["f1"] == evaluation["f1"]
    assert run_cli("compare", "other", trained_run.id, "--json").json["f1"]["difference"] == 0
    run_cli("report")
    text = Path("reports/leaderboard.md").read_text()
    assert "other (external predictions)" in text
    assert "Transfer to other evaluation sets" in text
    assert "earlier recipe" not in text


def test_compare_shows_slices_examples_and_an_earlier_recipe(trained_run, run_cli, monkeypatch):
    gold_answers = {example.id: example.answers[0] for example in generate_sample_examples(1, 5)}
    write_text_file(Path("predictions.json"), json.dumps(gold_answers))
    run_cli("score", "dev.jsonl", "predictions.json", "--name", "oracle")

    comparison = run_cli("compare", "oracle", "smarnet", "--json").json
    expected_difference = 100 - trained_run.scores["f1"]
    assert comparison["f1"]["difference"] == pytest.approx(expected_difference, abs=0.01)
    assert comparison["f1"]["verdict"] is None
    assert sum(row["questions"] for row in comparison["slices"]["Question type"]) == 30
    assert comparison["examples"]
    assert all(row["a"] == row["gold"] != row["b"] for row in comparison["examples"])
    assert "did you mean 'oracle'" in run_cli("compare", "oracel", "smarnet").err

    output = run_cli("compare", "oracle", "smarnet").out
    assert "Largest differences" in output
    assert "Earlier recipe" not in output
    monkeypatch.setitem(BUDGETS["quick"], "clip", 1.0)
    assert "clip=5" in run_cli("compare", "oracle", "smarnet").out


def test_predict_returns_exact_offsets_and_tolerates_empty_inputs(trained_run, run_cli):
    context = "  \ufeffBalby\u00a0was 🙂 founded\r\nby Dara Kelsen. " * 200
    examples = [
        make_example("Who founded Balby?", context),
        make_example(" ", "a", id_="1"),
        make_example("Who?", "", id_="2"),
    ]
    path = write_jsonl(Path("test.jsonl"), examples)
    output = run_cli("predict", trained_run.id, path, "--json").json
    prediction, *empty_predictions = output["predictions"]
    for span in prediction, *prediction["alternatives"]:
        assert span["answer"] == context[span["start"] : span["end"]] != ""
    assert [empty["answer"] for empty in empty_predictions] == ["", ""]

    empty_options = "--question", "", "--context", ""
    assert run_cli("predict", trained_run.id, *empty_options, "--json").json["answer"] == ""
    assert "(no answer)" in run_cli("predict", trained_run.id, *empty_options).out
    assert "has no answers" in run_cli("run", "--train", path, "--set", "pipeline=blank:en").err


def test_checkpoint_directory_predicts_and_executes_no_code(trained_run, store, run_cli, tmp_path):
    directory = tmp_path / "copy"
    with store.get_finished_run(trained_run.id).open_artifact("checkpoint") as artifact_path:
        shutil.copytree(artifact_path, directory)
    example = generate_sample_examples(1, 1)[0]
    answer = harness.load(directory).answer(example.question, example.context)
    options = "--question", example.question, "--context", example.context
    output = run_cli("predict", directory, *options, "--json").json
    assert (answer.text, answer.confidence) == (output["answer"], output["confidence"])

    script_path = write_text_file(tmp_path / "script.py", "open('executed', 'w')")
    metadata = json.loads((directory / "checkpoint.json").read_text())
    for changed_fields in (
        {"reader": str(script_path)},
        {"settings": metadata["settings"] | {"pipeline": "antigravity"}},
    ):
        write_text_file(directory / "checkpoint.json", json.dumps(metadata | changed_fields))
        with pytest.raises(UserError):
            harness.load(directory).answer("Who?", "Ana")
    assert not Path("executed").exists()
    assert {path.suffix for path in directory.iterdir()} == {".json", ".safetensors"}


def test_explain_shows_spans_attention_and_gates(trained_run, run_cli):
    example = make_example("Who <b>ran</b>?", "<script>Ana</script> ran home.", "Ana", "q")
    path = write_jsonl(Path("example.jsonl"), [example])
    assert run_cli("explain", trained_run.id, path, "--id", "q").status == 0
    page = Path("explanation.html").read_text()
    assert "<script" not in page
    assert 'gold">Ana<' in page
    assert 'class="predicted ' in page
    assert page.count("<h3>Hop ") == 2
    assert "The lexical gate" in page
    assert "no question with the id 'x'" in run_cli("explain", "smarnet", path, "--id", "x").err
    assert "overwrite the input" in run_cli("explain", "smarnet", path, "--out", path).err


def test_reader_learns_to_predict_no_answer(run_tiny_study, tmp_path):
    def make_unanswerable(example):
        question = "Who rules the moon?"
        return replace(example, id=f"{example.id}x", question=question, answers=(), mentions=())

    examples = generate_sample_examples(0, 40)
    examples += map(make_unanswerable, examples[::3])
    path = write_jsonl(tmp_path / "mixed.jsonl", examples)
    overrides = {"batch_size": 12, "learning_rate": 0.02, "passes": 8}
    (run,) = run_tiny_study(dataset=str(path), set=overrides).runs
    assert 0 < run.threshold < 1
    assert run.scores["unanswerable_f1"] > 90
    assert run.scores["answerable_f1"] > 40


def test_bench_measures_a_reader_and_reports_out_of_memory(store, run_cli):
    def run_bench(hidden_size):
        options = "--reader", "match-lstm", "--batch-size", 4, "--passage-length", 20, "--steps", 2
        output = run_cli("bench", *options, "--set", f"hidden={hidden_size}", "--json").json
        (result,) = output["results"]
        return result

    measured = run_bench(8)
    assert measured["train_qps_low"] <= measured["train_qps"] <= measured["train_qps_high"]
    assert measured["infer_qps"] > 0
    assert measured["latency_median_ms"] <= measured["latency_p95_ms"]
    assert 0 < measured["matrix_share"] < 1
    failed = run_bench(10**12)
    assert (failed["failure"], failed["train_qps"]) == ("out of memory", None)
    run_cli("report")
    assert measured["hardware"] in Path("reports/leaderboard.md").read_text()
