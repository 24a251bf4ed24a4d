"""`harness compare`: the difference between two run groups, and the questions that cause it."""

from dataclasses import dataclass

import numpy as np

from harness.analysis.error_analysis import Outcome, StoredPredictions, count_outcomes
from harness.analysis.pairing import compare_run_groups
from harness.analysis.question_slices import QuestionSlice, SliceDimension, build_question_slices
from harness.analysis.run_groups import RunGroup
from harness.errors import UserError
from harness.evaluation.confidence_intervals import IntervalEstimate

_EXAMPLES_PER_DIRECTION = 3


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    """A question on which the first runs of A and B score differently."""

    question_id: str
    question: str
    gold_answer: str
    answer_a: str
    answer_b: str


@dataclass(frozen=True, kw_only=True)
class PairwiseComparison:
    group_a: RunGroup
    group_b: RunGroup
    f1_difference: IntervalEstimate  # A minus B, in percentage points
    exact_match_difference: IntervalEstimate
    outcome_counts: dict[Outcome, int]  # of the first run of each group
    slices: dict[SliceDimension, list[QuestionSlice]]
    disagreements: list[Disagreement]  # A's largest gains, then its largest losses


def _select_disagreement_indices(group_a: RunGroup, group_b: RunGroup) -> list[int]:
    """Returns the questions where the first runs differ most. The seeds' means break ties."""
    scores_a = group_a.get_score_matrix("f1")
    scores_b = group_b.get_score_matrix("f1")
    differences = scores_a[0] - scores_b[0]
    order = np.lexsort((scores_a.mean(0) - scores_b.mean(0), differences))
    gains = [index for index in order[::-1][:_EXAMPLES_PER_DIRECTION] if differences[index] > 0]
    losses = [index for index in order[:_EXAMPLES_PER_DIRECTION] if differences[index] < 0]
    return gains + losses


def _find_disagreements(
    group_a: RunGroup, group_b: RunGroup, stored_a: StoredPredictions, stored_b: StoredPredictions
) -> list[Disagreement]:
    gold_answers, predictions_a = stored_a
    _, predictions_b = stored_b
    index_by_id = {gold.id: index for index, gold in enumerate(gold_answers)}
    disagreements = []
    for question_index in _select_disagreement_indices(group_a, group_b):
        index = index_by_id.get(group_a.question_set.ids[question_index])
        if index is None:
            continue
        gold = gold_answers[index]
        disagreements.append(
            Disagreement(
                question_id=gold.id,
                question=gold.question,
                gold_answer=gold.answers[0] if gold.answers else "",
                answer_a=predictions_a[index].get_answer_text(group_a.first_run.threshold),
                answer_b=predictions_b[index].get_answer_text(group_b.first_run.threshold),
            )
        )
    return disagreements


def compare_pair(
    group_a: RunGroup,
    group_b: RunGroup,
    *,
    predictions_a: StoredPredictions | None,
    predictions_b: StoredPredictions | None,
) -> PairwiseComparison:
    """Compares two groups that were scored on the same questions.

    `predictions_a` and `predictions_b` are those of each group's first run. An imported run has
    none, and the comparison then lists no disagreements.
    """
    data_a = group_a.first_run.data
    data_b = group_b.first_run.data
    if data_a.evaluation_set_id != data_b.evaluation_set_id:
        raise UserError(
            "these runs were scored on different questions: "
            f"{data_a.scored_on} and {data_b.scored_on}"
        )
    disagreements = []
    if predictions_a and predictions_b:
        disagreements = _find_disagreements(group_a, group_b, predictions_a, predictions_b)
    return PairwiseComparison(
        group_a=group_a,
        group_b=group_b,
        f1_difference=compare_run_groups(group_a, group_b, metric="f1"),
        exact_match_difference=compare_run_groups(group_a, group_b, metric="exact_match"),
        outcome_counts=count_outcomes(group_a, group_b),
        slices=build_question_slices(group_a.question_set),
        disagreements=disagreements,
    )
