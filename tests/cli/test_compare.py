"""The error analysis of `harness compare`."""

import csv
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from harness.analysis.passages import find_passages
from harness.data.corpus_writer import write_corpus
from harness.data.datasets.registry import open_dataset
from harness.data.formats.registry import read_examples
from harness.experiments.planner import create_dataset_info
from harness.tracking.run_writer import save_record
from harness.utils.cache import get_or_build_cache_entry
from tests.helpers.batches import make_example
from tests.helpers.files import write_jsonl, write_text_file
from tests.helpers.records import make_question_set, make_run_record

CONTEXT = '=1+1, said "Ana"\r\nto Bo Li 雪.'
# By question id: A's prediction, B's, and the expected outcome. The gold answer is "Bo Li".
CASES = {
    "q0": ("Bo Li", "bo li.", "both"),
    "q1": ("Bo Li", "Bo", "only_a"),
    "q2": ("Bo Li", "", "only_a"),
    "q3": ("Ana", "Bo Li", "only_b"),
    "q4": ("=1+1", "Li", "neither"),
}


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def dev_path(store, run_cli):
    """A dev file on which the external predictions a and b are stored."""
    examples = [make_example(f"Who is {id_}?", CONTEXT, "Bo Li", id_) for id_ in CASES]
    path = write_jsonl(Path("dev.jsonl"), examples)
    for index, name in enumerate("ab"):
        predictions = {id_: case[index] for id_, case in CASES.items()}
        write_text_file(Path("predictions.json"), json.dumps(predictions))
        assert run_cli("score", path, "predictions.json", "--name", name).status == 0
    return path


def cache_corpus(examples, max_windows=8):
    get_or_build_cache_entry(
        "corpora/dev",
        lambda directory: write_corpus(
            directory, examples, pipeline_name="blank:en", max_windows=max_windows
        ),
    )


def test_counts_and_file_agree_with_each_question(dev_path, run_cli):
    output = run_cli("compare", "a", "b", "--out", "out.jsonl", "--data", dev_path, "--json").json
    assert output["correct"] == Counter(outcome for *_, outcome in CASES.values())
    rows = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert {
        row["id"]: (row["prediction_a"], row["prediction_b"], row["correct"]) for row in rows
    } == CASES
    assert {(row["passage"], *row["gold_answers"]) for row in rows} == {(CONTEXT, "Bo Li")}
    assert (rows[1]["question"], rows[1]["f1_a"], rows[1]["f1_b"]) == ("Who is q1?", 100, 66.67)


def test_csv_takes_passages_from_the_cache_and_quotes_formulas(dev_path, run_cli):
    assert "name its file with --data" in run_cli("compare", "a", "b", "--out", "out.csv").err
    cache_corpus(read_examples(dev_path))
    dev_path.unlink()
    output = run_cli("compare", "a", "b", "--out", "out.csv").out
    assert ["Only", "A", "2", "40.0%"] in map(str.split, output.splitlines())
    with Path("out.csv").open(newline="") as file:
        *_, row = csv.DictReader(file)
    assert (row["passage"], row["prediction_a"]) == (f"'{CONTEXT}", "'=1+1")
    assert json.loads(row["gold_answers"]) == ["Bo Li"]


def test_invalid_options_write_nothing(dev_path, store, run_cli):
    other_path = write_jsonl(Path("other.jsonl"), [make_example("Who?", "Bo Li", "Bo Li", "q0")])
    save_record(store, make_run_record(reader="imported"), make_question_set())
    errors = {
        ("a", "b", "--out", "out.txt"): "expected one of the suffixes",
        ("a", "b", "--out", "missing/out.csv"): "does not exist",
        ("a", "b", "--out", dev_path, "--data", dev_path): "overwrite the input",
        ("a", "b", "--data", dev_path): "needs --out",
        ("a", "b", "--out", "out.csv", "--data", other_path): "lacks 5 of their questions",
        ("imported", "imported", "--out", "out.csv"): "an imported run has only its scores",
    }
    for arguments, expected in errors.items():
        result = run_cli("compare", *arguments)
        assert (result.status, expected in result.err) == (2, True), result.err
    assert not list(Path().glob("out.*"))


def test_passages_of_a_registered_data_set_need_no_cache():
    dataset = open_dataset("sample")
    examples = list(dataset.dev.read())
    gold_answers = [example.to_gold_answer() for example in examples]
    passages = find_passages([create_dataset_info(dataset)], gold_answers)
    assert passages == {example.id: example.context for example in examples}


@pytest.mark.parametrize("max_windows", [8, 1])
def test_long_passage_is_joined_from_its_cached_windows(max_windows):
    context = " ".join(f"Sentence {index} is here." for index in range(300)) + " Ana ran."
    example = replace(make_example("Who ran?", context, "Ana"), is_distantly_supervised=True)
    cache_corpus([example], max_windows)
    (passage,) = find_passages([], [example.to_gold_answer()]).values()
    if max_windows == 1:
        assert passage.startswith(" […] ")
        assert context.endswith(passage.removeprefix(" […] "))
    else:
        assert passage == context
