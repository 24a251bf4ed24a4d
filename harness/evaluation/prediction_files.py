"""A run's predictions as files: the official format, and every question's n-best candidates."""

import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from harness.data.examples import GoldAnswer
from harness.evaluation.candidates import NBestPrediction, SpanCandidate, build_prediction_dict

PREDICTIONS_FILE = "predictions.json"
CANDIDATES_FILE = "candidates.json.gz"
_CANDIDATES_FORMAT_VERSION = 1
_CONFIDENCE_SIGNIFICANT_DIGITS = 4
_COMPRESSION_LEVEL = 4


def _round_confidences(prediction: NBestPrediction) -> NBestPrediction:
    candidates = [
        SpanCandidate(text, start, end, float(f"{confidence:.{_CONFIDENCE_SIGNIFICANT_DIGITS}g}"))
        for text, start, end, confidence in prediction.candidates
    ]
    return prediction._replace(candidates=candidates)


def write_prediction_files(
    directory: Path,
    gold_answers: Sequence[GoldAnswer],
    predictions: Sequence[NBestPrediction],
    threshold: float,
) -> None:
    """Writes `PREDICTIONS_FILE` and `CANDIDATES_FILE` in `directory`.

    `predictions` is parallel to `gold_answers`, and `threshold` is the no-answer threshold.
    """
    answer_texts = build_prediction_dict(gold_answers, predictions, threshold)
    (directory / PREDICTIONS_FILE).write_text(json.dumps(answer_texts))
    payload = {
        "format": _CANDIDATES_FORMAT_VERSION,
        "questions": [gold.to_json_array() for gold in gold_answers],
        "answers": [_round_confidences(prediction) for prediction in predictions],
    }
    compressed = gzip.compress(json.dumps(payload).encode(), _COMPRESSION_LEVEL)
    (directory / CANDIDATES_FILE).write_bytes(compressed)


def read_candidates(path: Path) -> tuple[list[GoldAnswer], list[NBestPrediction]]:
    """Returns the gold answers and the predictions in the `CANDIDATES_FILE` at `path`."""
    payload = json.loads(gzip.decompress(path.read_bytes()))
    predictions = [
        NBestPrediction([SpanCandidate(*fields) for fields in candidates], probability)
        for candidates, probability in payload["answers"]
    ]
    return [GoldAnswer(*fields) for fields in payload["questions"]], predictions
