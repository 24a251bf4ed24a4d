"""Prediction files as other systems save them, read through the command line."""

import json

import pytest

from tests.helpers.files import write_text_file
from tests.helpers.layouts import create_question, write_questions, write_rows

CONTEXT = "Ida Prewitt fired the kiln in 1902 and made 3.5 tons of roof tiles."
GOLD_ANSWERS = {"1": "Ida Prewitt", "2": "roof tiles", "3": "1902"}
PREDICTIONS = {"1": "Ida Prewitt", "2": "tiles", "3": ""}
EXPECTED_SCORES = pytest.approx((100 / 3, 100 * (1 + 2 / 3) / 3))


@pytest.fixture
def score(run_cli, tmp_path):
    questions = [create_question(id_, CONTEXT, "What?", text) for id_, text in GOLD_ANSWERS.items()]
    gold_path = write_questions(tmp_path, "squad", "gold.json", questions)

    def run(predictions, *options):
        if isinstance(predictions, dict):
            predictions = write_text_file(tmp_path / "p.json", json.dumps(predictions))
        return run_cli("score", gold_path, predictions, *options, "--json")

    return run


def get_scores(result):
    return result.json["exact_match"], result.json["f1"]


def create_rows(id_column, prediction_column, gold_column=None, **constants):
    return [
        {id_column: int(id_), **constants}
        | ({gold_column: GOLD_ANSWERS[id_]} if gold_column else {})
        | {prediction_column: text}
        for id_, text in PREDICTIONS.items()
    ]


@pytest.mark.parametrize(
    ("container", "rows"),
    [
        ("records.json", create_rows("id", "pred_answer", "answer")),
        ("a.parquet", create_rows("example_id", "Predicted Answer", "answers", context=CONTEXT)),
        ("a.xlsx", create_rows("Question ID", "Guess")),
        ("a.tsv.gz", create_rows("qid", "answer", "gold_answer", model="mine", score=0.5)),
        ("columns.json", create_rows("id", "prediction")),
    ],
)
def test_prediction_column_is_found(container, rows, score, tmp_path):
    assert get_scores(score(write_rows(tmp_path, container, rows))) == EXPECTED_SCORES


@pytest.mark.parametrize(
    "format_candidates",
    [
        lambda text: [text, "1902"],
        lambda text: [{"answer": text, "score": 0.9}, {"answer": "1902", "score": 0.1}],
        lambda text: [[text, 0.9], ["1902", 0.1]],
        lambda text: {"answer": text, "score": 0.9, "start": 0, "end": 1},
    ],
)
def test_first_candidate_counts(format_candidates, score):
    predictions = {id_: format_candidates(text) for id_, text in PREDICTIONS.items()}
    assert get_scores(score(predictions)) == EXPECTED_SCORES


def test_output_of_predict_is_scored(score):
    records = create_rows("id", "answer", start=0, end=1, confidence=0.5, alternatives=[])
    assert get_scores(score({"predictions": records})) == EXPECTED_SCORES


@pytest.mark.parametrize(
    "rows",
    [
        create_rows("id", "output", "answer"),
        create_rows("id", "output", "answer", context=CONTEXT, question="What?"),
        create_rows("id", "output", prediction="a", predicted_answer="b"),
    ],
)
def test_ambiguous_prediction_column_must_be_named(rows, score, tmp_path):
    path = write_rows(tmp_path, "a.jsonl", rows)
    result = score(path)
    assert result.status == 2
    assert "--column prediction=" in result.err
    assert get_scores(score(path, "--column", "prediction=output")) == EXPECTED_SCORES


def test_gold_file_is_not_scored_as_predictions(score, tmp_path):
    rows = create_rows("id", "answer", context=CONTEXT, question="What?")
    assert "layout of a gold file" in score(write_rows(tmp_path, "a.jsonl", rows)).err
    assert score(tmp_path / "gold.json").status == 2


@pytest.mark.parametrize("container", ["a.csv", "a.jsonl"])
def test_scores_are_not_predictions(container, score, tmp_path):
    rows = [{"id": id_, "answer": odds} for id_, odds in [("1", -2.5), ("2", 1e-9), ("3", 3.5)]]
    result = score(write_rows(tmp_path, container, rows))
    assert result.status == 2
    assert "scores, not answers" in result.err


def test_numbers_from_the_context_are_predictions(score):
    assert score({"1": 3.5, "2": 3.5, "3": 1902}).json["exact_match"] == pytest.approx(100 / 3)
