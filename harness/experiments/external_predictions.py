"""Scores a prediction file from another system against a gold file, without importing torch."""

from dataclasses import dataclass
from pathlib import Path

from harness.data.examples import GoldAnswer
from harness.data.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from harness.data.formats.predictions import read_predictions
from harness.data.formats.registry import open_labeled_source
from harness.data.inspection import count_unaligned_answers
from harness.errors import UserError
from harness.evaluation.candidates import NBestPrediction, SpanCandidate
from harness.experiments.identity import compute_external_run_id
from harness.experiments.run_scoring import ScoredRun, score_answer_texts
from harness.records.base import DatasetInfo
from harness.records.run import RunRecord, RunSpec


def _create_single_candidate_prediction(text: str) -> NBestPrediction:
    """A prediction file has no offsets or probabilities, so they are 0 and 1."""
    return NBestPrediction([SpanCandidate(text, 0, 0, 1.0)])


@dataclass(frozen=True)
class ExternalPredictions:
    spec: RunSpec
    golds: list[GoldAnswer]
    answer_by_id: dict[str, str]
    unaligned_count: int  # gold answers that are not in their context

    @property
    def missing_count(self) -> int:
        """The number of questions that have no prediction."""
        return sum(gold.id not in self.answer_by_id for gold in self.golds)

    @property
    def extra_count(self) -> int:
        """The number of predictions whose id is not in the gold file."""
        return len(self.answer_by_id.keys() - {gold.id for gold in self.golds})

    def score(self) -> ScoredRun:
        """Returns the scored run, without storing it. A missing prediction scores 0."""
        scores, question_set = score_answer_texts(self.spec, self.golds, self.answer_by_id)
        answers = [self.answer_by_id.get(gold.id, "") for gold in self.golds]
        return ScoredRun(
            record=RunRecord.from_predictions(self.spec, scores),
            question_set=question_set,
            golds=self.golds,
            predictions=list(map(_create_single_candidate_prediction, answers)),
        )


def load_external_predictions(
    gold_path: Path, predictions_path: Path, name: str, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> ExternalPredictions:
    """Reads both files. `name` is the run's reader name."""
    source = open_labeled_source(gold_path, options)
    golds = []
    examples = []
    for example in source.read():
        golds.append(example.to_gold_answer())
        if not example.is_distantly_supervised:  # whose documents are too large to keep
            examples.append(example)
    answer_by_id = read_predictions(predictions_path, examples, options.columns)
    if not any(gold.id in answer_by_id for gold in golds):
        raise UserError(
            f"{predictions_path}: none of its ids is in {gold_path}, "
            f"whose ids are like {golds[0].id!r}"
        )
    run_id = compute_external_run_id(name, source.fingerprint, answer_by_id)
    data = DatasetInfo(
        name=source.name,
        fingerprint=source.fingerprint,
        scored_on=source.name,
        evaluation_set_id=source.fingerprint,
    )
    spec = RunSpec(id=run_id, configuration_id=run_id, origin="given", reader=name, data=data)
    return ExternalPredictions(spec, golds, answer_by_id, count_unaligned_answers(examples))
