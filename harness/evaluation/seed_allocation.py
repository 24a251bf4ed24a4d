"""Decides which variants get more seeds, from the widths of intervals and never their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harness.evaluation.confidence_intervals import IntervalEstimate, compute_margins

_SIDE_COUNT = 2
# A round adds at most this fraction of a variant's seeds, and the variances are estimated again.
_MAX_GROWTH = 0.5
# A margin that cannot reach the target gets only the seeds that narrow it by this fraction.
_MIN_RELATIVE_GAIN = 0.01


@dataclass(frozen=True, kw_only=True)
class MarginModel:
    """Projects a study's margins to other seed counts, assuming that its variances stay the same.

    A training index stands for the variants that share their trainings, and so their seeds.
    Arrays are [comparisons, 2 sides] unless noted. A paired comparison's second variance is 0.
    """

    seed_counts: np.ndarray  # [trainings]
    training_indices: np.ndarray
    variances: np.ndarray
    degrees_of_freedom: np.ndarray
    passage_margins: np.ndarray  # [comparisons]
    confidence_level: float

    @classmethod
    def from_estimates(
        cls,
        estimates: Sequence[IntervalEstimate],
        training_indices: Sequence[tuple[int, int]],
        seed_counts: Sequence[int],
    ) -> Self:
        """`training_indices` holds the treatment's and the baseline's for each of `estimates`."""
        variances = np.zeros((len(estimates), _SIDE_COUNT))
        degrees_of_freedom = np.ones_like(variances)
        for index, estimate in enumerate(estimates):
            for side, term in enumerate(estimate.seed_terms):
                variances[index, side] = term.variance
                degrees_of_freedom[index, side] = term.degrees_of_freedom
        return cls(
            seed_counts=np.array(seed_counts),
            training_indices=np.array(training_indices),
            variances=variances,
            degrees_of_freedom=degrees_of_freedom,
            passage_margins=np.array([estimate.passage_margin for estimate in estimates]),
            confidence_level=estimates[0].confidence_level,
        )

    def select_comparisons(self, mask: np.ndarray) -> Self:
        """Returns the model of the comparisons in the boolean `mask` [comparisons]."""
        return replace(
            self,
            training_indices=self.training_indices[mask],
            variances=self.variances[mask],
            degrees_of_freedom=self.degrees_of_freedom[mask],
            passage_margins=self.passage_margins[mask],
        )

    def project_margins(self, side_seed_counts: np.ndarray) -> np.ndarray:
        """Returns the margins [..., comparisons] at the seed counts [..., comparisons, 2 sides]."""
        added_counts = side_seed_counts - self.seed_counts[self.training_indices]
        return compute_margins(
            self.variances / side_seed_counts,
            self.degrees_of_freedom + added_counts,
            passage_margins=self.passage_margins,
            confidence_level=self.confidence_level,
        )

    def project_min_margins(self, max_seed_count: int) -> np.ndarray:
        """Returns the margins [comparisons] with `max_seed_count` seeds of every variant."""
        seed_counts = np.maximum(self.seed_counts, max_seed_count)
        return self.project_margins(seed_counts[self.training_indices])


def allocate_seeds(model: MarginModel, *, target_margin: float, max_seed_count: int) -> np.ndarray:
    """Returns the next round's seed counts [trainings]. They are unchanged if no seed is useful.

    Seeds are planned one at a time, where they most reduce the sum of the margins' excess over
    `target_margin`. A comparison whose passage variance alone exceeds the target gets none.
    """
    model = model.select_comparisons(model.passage_margins < target_margin)
    seed_counts = model.seed_counts.copy()
    is_reachable = model.project_min_margins(max_seed_count) <= target_margin
    # No further seed, one more of the treatment, and one more of the baseline.
    increments = np.array([[0, 0], [1, 0], [0, 1]])[:, None]
    while True:
        margins = model.project_margins(seed_counts[model.training_indices] + increments)
        margins = margins.clip(min=target_margin)
        gains = margins[0] - margins[1:]
        gains *= is_reachable | (gains >= _MIN_RELATIVE_GAIN * margins[0])
        total_gains = np.bincount(
            model.training_indices.ravel(), gains.T.ravel(), minlength=len(seed_counts)
        )
        total_gains[seed_counts >= max_seed_count] = 0
        if total_gains.max() <= 0:
            break
        seed_counts[total_gains.argmax()] += 1
    return np.minimum(seed_counts, np.ceil((1 + _MAX_GROWTH) * model.seed_counts).astype(int))
