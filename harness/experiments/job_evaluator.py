"""Evaluates a job's reader on the held-out questions and on the dev set."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.config.resolution import ResolvedConfig
from harness.data.examples import GoldAnswer
from harness.evaluation.candidates import (
    NBestPrediction,
    build_prediction_dict,
    select_no_answer_threshold,
)
from harness.evaluation.metrics import score_predictions
from harness.experiments.job_context import JobContext
from harness.inference.decoding import DecodingConfig
from harness.inference.engine import InferenceEngine
from harness.records.run import RunScores
from readers import Reader

_MAX_CURVE_QUESTION_COUNT = 500


@dataclass(frozen=True)
class DevPredictions:
    golds: list[GoldAnswer]
    predictions_by_decoding: list[list[NBestPrediction]]
    questions_per_second: float


def _score_held_out_predictions(
    golds: Sequence[GoldAnswer], predictions: Sequence[NBestPrediction]
) -> RunScores:
    threshold = select_no_answer_threshold(golds, predictions)
    totals = score_predictions(golds, build_prediction_dict(golds, predictions, threshold)).totals
    return RunScores(
        totals={"held_out_exact_match": totals["exact_match"], "held_out_f1": totals["f1"]},
        threshold=threshold,
    )


class JobEvaluator:
    """Each method takes a reader in evaluation mode. All decodings share one forward pass."""

    def __init__(self, context: JobContext, *, allows_no_answer: bool) -> None:
        self._context = context
        self._allows_no_answer = allows_no_answer
        train_corpus = context.train_collator.corpus
        self._held_out_golds = train_corpus.load_gold_answers(context.held_out_indices)

    def create_decoding_config(self, reader: Reader, config: ResolvedConfig) -> DecodingConfig:
        """Returns the decoding of `config`, which differs from the job's only in decoding."""
        if config.reader_config != self._context.config.reader_config:
            # A reader reports its pointer weights in its output, whatever its parameters are.
            reader = self._context.build_reader(config)
        engine = self._create_held_out_engine(reader)
        return engine.create_decoding_config(config.settings, self._allows_no_answer)

    def score_curve_point(self, reader: Reader) -> tuple[float, float]:
        """Returns the exact match and the F1, in percent, on a sample of the held-out questions."""
        indices = self._context.held_out_indices
        stride = math.ceil(len(indices) / _MAX_CURVE_QUESTION_COUNT)
        decoding = self.create_decoding_config(reader, self._context.config)
        (predictions,) = self._create_held_out_engine(reader).predict(indices[::stride], [decoding])
        totals = _score_held_out_predictions(self._held_out_golds[::stride], predictions).totals
        return totals["held_out_exact_match"], totals["held_out_f1"]

    def score_held_out(
        self, reader: Reader, decodings: Sequence[DecodingConfig]
    ) -> list[RunScores]:
        """Returns the `held_out_` totals and the best no-answer threshold of each decoding."""
        engine = self._create_held_out_engine(reader)
        return [
            _score_held_out_predictions(self._held_out_golds, predictions)
            for predictions in engine.predict(self._context.held_out_indices, decodings)
        ]

    def predict_dev(
        self,
        reader: Reader,
        decodings: Sequence[DecodingConfig],
        on_progress: Callable[[float], None],
    ) -> DevPredictions:
        """Predicts the dev set, and calls `on_progress` with the completed fraction."""
        context = self._context
        start_time = time.perf_counter()
        golds = context.dev_collator.corpus.load_gold_answers(context.dev_indices)
        engine = InferenceEngine(reader, context.dev_collator, context.compute)
        predictions = engine.predict(context.dev_indices, decodings, on_progress)
        elapsed_seconds = time.perf_counter() - start_time
        return DevPredictions(golds, predictions, len(golds) / elapsed_seconds)

    def _create_held_out_engine(self, reader: Reader) -> InferenceEngine:
        return InferenceEngine(reader, self._context.train_collator, self._context.compute)
