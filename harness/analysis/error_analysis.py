"""Which questions each of two runs answers correctly. Correct means an exact match."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness.analysis.run_groups import RunGroup
from harness.data.examples import GoldAnswer
from harness.evaluation.candidates import NBestPrediction
from harness.evaluation.metrics import AnswerScore, detect_scoring_protocol, score_answer

# A run's gold answers and its predictions, in the same order.
StoredPredictions = tuple[Sequence[GoldAnswer], Sequence[NBestPrediction]]


class Outcome(StrEnum):
    """The runs that answer a question correctly. The values are part of `compare`'s output."""

    BOTH = "both"
    ONLY_A = "only_a"
    ONLY_B = "only_b"
    NEITHER = "neither"


@dataclass(frozen=True, kw_only=True)
class ScoredAnswer:
    text: str  # empty if the run abstains
    exact_match: float  # 0 or 1
    f1: float  # from 0 to 1


@dataclass(frozen=True, kw_only=True)
class QuestionComparison:
    gold: GoldAnswer
    passage: str
    answer_a: ScoredAnswer
    answer_b: ScoredAnswer

    @property
    def outcome(self) -> Outcome:
        return _classify_outcome(self.answer_a.exact_match, self.answer_b.exact_match)


def _classify_outcome(exact_match_a: float, exact_match_b: float) -> Outcome:
    if exact_match_a:
        return Outcome.BOTH if exact_match_b else Outcome.ONLY_A
    return Outcome.ONLY_B if exact_match_b else Outcome.NEITHER


def count_outcomes(group_a: RunGroup, group_b: RunGroup) -> dict[Outcome, int]:
    """Returns the number of questions with each outcome, for the first run of each group."""
    scores_a = group_a.get_score_matrix("exact_match")[0]
    scores_b = group_b.get_score_matrix("exact_match")[0]
    counts = Counter(map(_classify_outcome, scores_a, scores_b, strict=True))
    return {outcome: counts[outcome] for outcome in Outcome}


def _score_first_run(group: RunGroup, stored: StoredPredictions) -> dict[str, ScoredAnswer]:
    """Returns the answers of `group`'s first run, by question id."""
    gold_answers, predictions = stored
    texts = [prediction.get_answer_text(group.first_run.threshold) for prediction in predictions]
    if [gold.id for gold in gold_answers] == group.question_set.ids:
        exact_matches = group.get_score_matrix("exact_match")[0] / 100
        f1_scores = group.get_score_matrix("f1")[0] / 100
        scores = list(map(AnswerScore, exact_matches.tolist(), f1_scores.tolist(), strict=True))
    else:  # an adversarial set's record holds only the score of each question's worst variant
        protocol = detect_scoring_protocol(gold_answers)
        scores = [
            score_answer(text, gold.answers or (), protocol, gold.scoring_rules)
            for text, gold in zip(texts, gold_answers, strict=True)
        ]
    return {
        gold.id: ScoredAnswer(text=text, exact_match=score.exact_match, f1=score.f1)
        for gold, text, score in zip(gold_answers, texts, scores, strict=True)
    }


def compare_questions(
    group_a: RunGroup,
    group_b: RunGroup,
    *,
    predictions_a: StoredPredictions,
    predictions_b: StoredPredictions,
    passages: Mapping[str, str],
) -> list[QuestionComparison]:
    """Returns both first runs' answers to each question. `passages` is by question id."""
    answers_a = _score_first_run(group_a, predictions_a)
    answers_b = _score_first_run(group_b, predictions_b)
    gold_answers, _ = predictions_a
    return [
        QuestionComparison(
            gold=gold,
            passage=passages[gold.id],
            answer_a=answers_a[gold.id],
            answer_b=answers_b[gold.id],
        )
        for gold in gold_answers
    ]
