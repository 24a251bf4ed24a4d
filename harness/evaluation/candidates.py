"""A reader's n-best spans for a question, and the choice between the best span and no answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.data.examples import GoldAnswer
from harness.evaluation.metrics import ScoringProtocol, score_answer

N_BEST_SIZE = 5  # candidates stored for each question

# The fixed logit of "no answer". It has the probability mass of 150 tokens of an untrained reader,
# whose logits are near 0. At 0, a reader would saturate its states to lower every other logit.
NO_ANSWER_LOGIT = 5.0

NEVER_ABSTAIN_THRESHOLD = 1.0
_GAIN_TOLERANCE = 1e-9  # sums of F1 scores that differ only by rounding are equal


class SpanCandidate(NamedTuple):
    """A possible answer. It is stored as a JSON array, so the order of the fields is fixed."""

    text: str  # always context[start:end]
    start: int
    end: int
    confidence: float


class NBestPrediction(NamedTuple):
    """The candidates for one question, best first. An empty question or context has none."""

    candidates: Sequence[SpanCandidate] = ()
    no_answer_probability: float = 0.0

    @property
    def no_answer_ratio(self) -> float:
        """P(no answer) / (P(no answer) + P(best candidate)), from 0 to 1."""
        if self.no_answer_probability == 0:
            return 0.0
        best_confidence = self.candidates[0].confidence if self.candidates else 0.0
        return self.no_answer_probability / (self.no_answer_probability + best_confidence)

    def get_best_candidate(
        self, threshold: float = NEVER_ABSTAIN_THRESHOLD
    ) -> SpanCandidate | None:
        """Returns the best candidate, or None if `no_answer_ratio` exceeds `threshold`."""
        if self.candidates and self.no_answer_ratio <= threshold:
            return self.candidates[0]
        return None

    def get_answer_text(self, threshold: float = NEVER_ABSTAIN_THRESHOLD) -> str:
        """Returns the text of `get_best_candidate(threshold)`, or "" if there is none."""
        candidate = self.get_best_candidate(threshold)
        return "" if candidate is None else candidate.text


def build_prediction_dict(
    gold_answers: Sequence[GoldAnswer], predictions: Sequence[NBestPrediction], threshold: float
) -> dict[str, str]:
    """Returns the answer text for each question id, as in an official prediction file.

    `predictions` is parallel to `gold_answers`, and `threshold` is the no-answer threshold.
    """
    return {
        gold.id: prediction.get_answer_text(threshold)
        for gold, prediction in zip(gold_answers, predictions, strict=True)
    }


def select_no_answer_threshold(
    gold_answers: Sequence[GoldAnswer], predictions: Sequence[NBestPrediction]
) -> float:
    """Returns the threshold on `no_answer_ratio` that maximizes the F1 of `predictions`.

    Of thresholds with equal F1 it returns the highest, which abstains least. If no gold answer is
    unanswerable, abstaining cannot raise the F1, so the threshold never abstains.
    """
    if all(gold.answers for gold in gold_answers):
        return NEVER_ABSTAIN_THRESHOLD
    if not any(prediction.no_answer_probability for prediction in predictions):
        return NEVER_ABSTAIN_THRESHOLD

    def compute_f1(text: str, gold: GoldAnswer) -> float:
        return score_answer(
            text, gold.answers or (), ScoringProtocol.SQUAD_2, gold.scoring_rules
        ).f1

    answering_gains = [
        compute_f1(prediction.get_answer_text(), gold) - compute_f1("", gold)
        for gold, prediction in zip(gold_answers, predictions, strict=True)
    ]
    ratios = [prediction.no_answer_ratio for prediction in predictions]
    distinct_ratios, ratio_indices = np.unique(ratios, return_inverse=True)
    # Element i is the gain from answering only the questions with the i smallest distinct ratios.
    cumulative_gains = np.append(0, np.bincount(ratio_indices, answering_gains).cumsum())
    best_index = np.flatnonzero(cumulative_gains >= cumulative_gains.max() - _GAIN_TOLERANCE)[-1]
    boundaries = np.concatenate([[0], distinct_ratios, [1]])
    return float(boundaries[best_index : best_index + 2].mean())
