"""Median pruning of trials whose learning curves may have different numbers of points."""

from collections.abc import Sequence

import numpy as np

from harness.records.run import LearningCurvePoint

STARTUP_TRIAL_COUNT = 4  # these are sampled at random, and nothing is pruned until they complete
_WARMUP_FRACTION = 0.5


def _interpolate_score(scores: Sequence[float], fraction: float) -> float:
    """The training loop spaces `scores` evenly, with the last at the end of training."""
    fractions = np.arange(1, len(scores) + 1) / len(scores)
    return float(np.interp(fraction, fractions, scores))


def should_prune(
    complete_curves: Sequence[Sequence[float]], curve: Sequence[LearningCurvePoint], fraction: float
) -> bool:
    """Returns whether to stop a trial that has `curve` after `fraction` of its steps.

    `complete_curves` holds the F1 at each curve point of each complete trial. From halfway, a trial
    stops if its best F1 is below their median at the same fraction of training.
    """
    if len(complete_curves) < STARTUP_TRIAL_COUNT or fraction < _WARMUP_FRACTION:
        return False
    median = np.median([_interpolate_score(scores, fraction) for scores in complete_curves])
    return bool(max(point.f1 for point in curve) < median)
