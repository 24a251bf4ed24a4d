"""Smarnet's ensemble: the answer with the highest sum of confidence over the runs."""

from collections import defaultdict
from collections.abc import Sequence

from harness.evaluation.candidates import N_BEST_SIZE, NBestPrediction, SpanCandidate


def combine_predictions(predictions: Sequence[NBestPrediction]) -> NBestPrediction:
    """Returns the ensemble of `predictions`, which are each member's for one question.

    Confidences are averaged over the members, so that they remain probabilities.
    """
    member_count = len(predictions)
    confidences: dict[tuple[str, int, int], float] = defaultdict(float)
    for prediction in predictions:
        for text, start, end, confidence in prediction.candidates:
            confidences[text, start, end] += confidence / member_count
    best_spans = sorted(confidences, key=lambda span: -confidences[span])[:N_BEST_SIZE]
    return NBestPrediction(
        [SpanCandidate(*span, confidences[span]) for span in best_spans],
        sum(prediction.no_answer_probability for prediction in predictions) / member_count,
    )
