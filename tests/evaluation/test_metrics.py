import json
import subprocess
import sys

import pytest

from harness.data.examples import GoldAnswer
from harness.evaluation.metrics import ScoringProtocol, score_answer, score_predictions
from tests.helpers.batches import make_example
from tests.helpers.files import write_jsonl, write_text_file


@pytest.mark.parametrize(
    ("predictions_name", "gold_name", "expected"),
    [
        ("squad-v1.1-bert-ensemble", "squad/dev-v1.1", {"exact_match": 86.206244, "f1": 92.195580}),
        (
            "squad-v1.1-match-lstm-ensemble",
            "squad/dev-v1.1",
            {"exact_match": 67.634816, "f1": 76.755562},
        ),
        (
            "squad-v1.1-logistic-regression",
            "squad/dev-v1.1",
            {"exact_match": 40.141911, "f1": 50.981536, "missing": 13, "extra": 28},
        ),
        (
            "squad-v2.0-bert",
            "squad/dev-v2.0",
            {
                "exact_match": 78.741683,
                "f1": 81.775281,
                "answerable_f1": 80.181833,
                "unanswerable_f1": 83.364172,
            },
        ),
        (
            "triviaqa-wikipedia-roberta",
            "triviaqa/verified-wikipedia-dev",
            {"exact_match": 56.902357, "f1": 64.574871},
        ),
    ],
)
def test_scores_match_official_scorers(predictions_name, gold_name, expected, public_data, run_cli):
    files = (
        public_data / f"{gold_name}.json.gz",
        public_data / f"predictions/{predictions_name}.json.gz",
    )
    actual = run_cli("score", *files, "--json").json
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("prediction", "answers", "protocol", "expected"),
    [
        ("The  Red-Fox!", ["redfox"], ScoringProtocol.SQUAD, (1, 1)),
        ("The  Red-Fox!", ["red fox"], ScoringProtocol.TRIVIAQA, (1, 1)),
        ("red red fox", ["red hen", "a fox"], ScoringProtocol.SQUAD, (0, 0.5)),
        ("the", ["."], ScoringProtocol.SQUAD, (1, 0)),
        ("the", ["."], ScoringProtocol.SQUAD_2, (1, 1)),
        ("", [".", "fox"], ScoringProtocol.SQUAD_2, (0, 0)),
        (None, [], ScoringProtocol.SQUAD_2, (0, 0)),
    ],
)
def test_answer_score_follows_protocol(prediction, answers, protocol, expected):
    assert score_answer(prediction, answers, protocol) == pytest.approx(expected)


def test_adversarial_question_scores_as_worst_variant():
    predictions = {
        "a": "no",
        "a-high-conf-turk0": "red fox",
        "a-high-conf-turk1": "red",
        "b": "red fox",
    }
    totals = score_predictions(
        [GoldAnswer(id_, "Q?", ("red fox",), None, False, 0, 1) for id_ in predictions], predictions
    ).totals
    assert (totals["f1"], totals["original_f1"]) == pytest.approx((100 * (2 / 3 + 1) / 2, 50))


def test_score_rejects_unrelated_predictions_and_unlabeled_files(tmp_path, run_cli):
    gold_path = write_jsonl(tmp_path / "gold.jsonl", [make_example("Q?", "a fox", "fox", "q1")])
    unlabeled_path = write_text_file(tmp_path / "unlabeled.csv", "context,question\na,b")
    predictions_path = write_text_file(tmp_path / "p.json", '{"other": "fox"}')
    assert "none of its ids" in run_cli("score", gold_path, predictions_path).err
    assert "has no answers" in run_cli("score", unlabeled_path, predictions_path).err


def test_score_imports_neither_torch_nor_mlflow(tmp_path):
    gold_path = write_jsonl(tmp_path / "gold.jsonl", [make_example("Q?", "a fox", "fox", "q1")])
    records = '[{"id": "q1", "prediction_text": "Fox"}]'
    predictions_path = write_text_file(tmp_path / "p.json", records)
    interpreter = [sys.executable, "-X", "importtime"]
    command = [*interpreter, "-m", "harness", "score", gold_path, predictions_path, "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["f1"] == 100
    assert "torch" not in process.stderr
    assert "mlflow" not in process.stderr
