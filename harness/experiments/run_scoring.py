"""Scores a run's predictions, and stores and loads them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path

from harness.data.examples import QUESTION_TYPES, GoldAnswer, classify_question
from harness.evaluation.candidates import NBestPrediction, build_prediction_dict
from harness.evaluation.metrics import score_predictions
from harness.evaluation.prediction_files import (
    CANDIDATES_FILE,
    read_candidates,
    write_prediction_files,
)
from harness.records.question_set import QuestionSetRecord
from harness.records.run import DEFAULT_THRESHOLD, RunRecord, RunScores, RunSpec
from harness.records.serialization import encode_vector

# `harness score` needs MLflow only with `--name`.
lazy from harness.tracking.run_writer import save_record
lazy from harness.tracking.store import RunStore


@dataclass(frozen=True, kw_only=True)
class ScoredRun:
    """A record, and the data that is stored beside it."""

    record: RunRecord
    question_set: QuestionSetRecord
    golds: Sequence[GoldAnswer]
    predictions: Sequence[NBestPrediction]  # one for each of `golds`

    def write_prediction_files(self, output_directory: Path) -> None:
        """Writes the official prediction file and the n-best candidates."""
        write_prediction_files(
            output_directory, self.golds, self.predictions, self.record.threshold
        )


def build_question_set(
    evaluation_set_id: str, rules: str, golds: Sequence[GoldAnswer]
) -> QuestionSetRecord:
    """Returns the record of the evaluation set `golds`, which is scored by the protocol `rules`."""
    passage_ids = dict.fromkeys(gold.passage_id for gold in golds)
    index_by_passage_id = {passage_id: index for index, passage_id in enumerate(passage_ids)}
    type_indices = [QUESTION_TYPES.index(classify_question(gold.question)) for gold in golds]
    answer_lengths = [len(gold.answers[0].split()) if gold.answers else 0 for gold in golds]
    return QuestionSetRecord(
        id=evaluation_set_id,
        rules=rules,
        ids=[gold.id for gold in golds],
        passage=encode_vector([index_by_passage_id[gold.passage_id] for gold in golds]),
        type=encode_vector(type_indices),
        answer_words=encode_vector(answer_lengths),
        passage_words=encode_vector([gold.passage_word_count for gold in golds]),
    )


def score_answer_texts(
    spec: RunSpec,
    golds: Sequence[GoldAnswer],
    answer_by_id: Mapping[str, str],
    threshold: float = DEFAULT_THRESHOLD,
) -> tuple[RunScores, QuestionSetRecord]:
    """Returns the scores of `answer_by_id`, and the record of the evaluation set of `spec`.

    `threshold` is the no-answer threshold that selected the answers, and is only recorded.
    """
    result = score_predictions(golds, answer_by_id)
    scores = RunScores(
        totals=result.totals,
        threshold=threshold,
        exact_match=encode_vector(result.exact_match),
        f1=encode_vector(result.f1),
    )
    return scores, build_question_set(
        spec.data.evaluation_set_id, result.rules, result.gold_answers
    )


def score_nbest_predictions(
    spec: RunSpec,
    golds: Sequence[GoldAnswer],
    predictions: Sequence[NBestPrediction],
    threshold: float,
) -> tuple[RunScores, QuestionSetRecord]:
    """Applies the no-answer `threshold` to `predictions`, and calls `score_answer_texts`."""
    answer_by_id = build_prediction_dict(golds, predictions, threshold)
    return score_answer_texts(spec, golds, answer_by_id, threshold=threshold)


def save_scored_run(store: RunStore, run: ScoredRun) -> bool:
    """Stores `run` with its predictions unless it is stored, and returns whether it was new."""
    return save_record(store, run.record, run.question_set, run.write_prediction_files)


def load_run_predictions(
    store: RunStore, run: RunRecord
) -> tuple[list[GoldAnswer], list[NBestPrediction]] | None:
    """Returns the gold answers and predictions of `run`, or None if it was imported or deleted."""
    stored_run = store.get_finished_run(run.id)
    if stored_run is None:
        return None
    with stored_run.open_artifact(CANDIDATES_FILE) as path:
        try:
            return read_candidates(path) if path else None
        except (EOFError, BadGzipFile, zlib.error, ValueError) as error:
            raise stored_run.create_corruption_error(CANDIDATES_FILE) from error
