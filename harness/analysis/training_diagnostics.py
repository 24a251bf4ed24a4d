"""Detects seeds that failed to learn, and learning curves that are still rising."""

from statistics import fmean

import numpy as np

from harness.analysis.run_groups import RunGroup
from harness.evaluation.confidence_intervals import estimate_difference
from harness.records.run import RunRecord

_FAILED_SCORE_RATIO = 2 / 3  # of the best seed's score
_MIN_FAILED_GAP_F1 = 5.0
_MAX_CONVERGED_GAIN_RATIO = 0.1  # of the final validation F1
_MIN_UNCONVERGED_GAIN_F1 = 2.0  # a smaller gain is within the noise of a curve's points


def _get_learned_score(run: RunRecord) -> float:
    """Returns F1 without the unanswerable questions, which a reader gets by always abstaining."""
    return run.scores.get("answerable_f1", run.scores["f1"])


def find_failed_seeds(group: RunGroup) -> list[int]:
    """Returns the seeds of `group` that score less than two thirds of its best seed's F1.

    The gap must also exceed 5 F1 and the sampling error of the evaluation set.
    """
    scores = group.get_score_matrix()
    best_index = int(scores.mean(1).argmax())
    min_score = _FAILED_SCORE_RATIO * _get_learned_score(group.runs[best_index])
    failed_seeds = []
    for index, run in enumerate(group.runs):
        if _get_learned_score(run) >= min_score:
            continue
        gap = estimate_difference(scores[[best_index]], scores[[index]], group.passage_indices)
        if gap.value > max(_MIN_FAILED_GAP_F1, gap.margin):
            failed_seeds.append(run.seed)
    return failed_seeds


def _compute_late_gain(run: RunRecord) -> float:
    question_counts = [point.questions for point in run.curve]
    scores = [point.f1 for point in run.curve]
    return scores[-1] - float(np.interp(question_counts[-1] / 2, question_counts, scores))


def is_unconverged(group: RunGroup) -> bool:
    """Returns whether the second half of training gave over a tenth of the final validation F1.

    The gain is the mean over the seeds, and must exceed 2 F1. It is false without learning curves.
    """
    runs = [run for run in group.runs if run.curve]
    if not runs:
        return False
    final_f1 = fmean(run.curve[-1].f1 for run in runs)
    gain = fmean(map(_compute_late_gain, runs))
    return gain > max(_MIN_UNCONVERGED_GAIN_F1, _MAX_CONVERGED_GAIN_RATIO * final_f1)
