"""Confidence intervals over both seeds and passages. docs/statistics.md describes the method.

Scores are arrays [seeds, questions]. Seeds and passages are two crossed random samples, and each
variance is scaled by its own Student's t quantile before they are added (Banerjee 1961).
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE_LEVEL = 0.95
DEFAULT_NEGLIGIBLE_THRESHOLD = 0.5  # in percentage points
_MAX_SEED_COUNT = 1000


class Verdict(StrEnum):
    """The conclusion from a difference's interval. The values are shown to users."""

    BETTER = "better"
    WORSE = "worse"
    NEGLIGIBLE = "negligible"
    NOT_RESOLVED = "not resolved"


class SeedTerm(NamedTuple):
    """One independent sample of seeds in an estimate."""

    variance: float  # of one run's mean score
    degrees_of_freedom: float
    seed_count: int


def correct_confidence_level(comparison_count: int) -> float:
    """Returns the level at which that many intervals hold together 95% of the time (Bonferroni)."""
    return 1 - (1 - CONFIDENCE_LEVEL) / comparison_count


def compute_margins(
    mean_variances: np.ndarray,
    degrees_of_freedom: np.ndarray,
    *,
    passage_margins: np.ndarray | float,
    confidence_level: float,
) -> np.ndarray:
    """Returns the half-widths [...] of intervals of sums of independent means over seeds.

    Args:
        mean_variances, degrees_of_freedom: [..., terms], of each mean.
        passage_margins: [...], the half-widths from the sampling of passages alone.
    """
    variances = mean_variances.sum(-1)
    with np.errstate(divide="ignore", invalid="ignore"):  # the Welch-Satterthwaite equation
        total_degrees = variances**2 / (mean_variances**2 / degrees_of_freedom).sum(-1)
    quantiles = stdtrit(total_degrees, (1 + confidence_level) / 2)
    return np.hypot(np.where(variances > 0, quantiles * np.sqrt(variances), 0), passage_margins)


@dataclass(frozen=True)
class IntervalEstimate:
    """A mean or a difference of means, and its variance components, in the units of the scores."""

    value: float
    seed_terms: tuple[SeedTerm, ...]  # two for a difference of independent samples, or else one
    passage_variance: float
    passage_count: int
    confidence_level: float = CONFIDENCE_LEVEL
    negligible_threshold: float = DEFAULT_NEGLIGIBLE_THRESHOLD

    @property
    def seed_count(self) -> int:
        """The minimum over the samples. With 1, the interval covers only the passage variance."""
        return min(term.seed_count for term in self.seed_terms)

    @cached_property
    def passage_margin(self) -> float:
        """The margin with unlimited seeds. It is infinite with fewer than two passages."""
        if self.passage_count < 2:
            return math.inf
        quantile = float(stdtrit(self.passage_count - 1, (1 + self.confidence_level) / 2))
        return quantile * math.sqrt(self.passage_variance)

    @cached_property
    def margin(self) -> float:
        """The half-width of the interval."""
        return self._project_margin(self.seed_count)

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin

    @property
    def verdict(self) -> Verdict | None:
        """None with one seed, whose variance is unknown. `NEGLIGIBLE` precedes the sign."""
        if self.seed_count < 2:
            return None
        return self._get_verdict(self.margin)

    @property
    def required_seed_count(self) -> int | None:
        """The seed count at which `value` would be resolved. None if no seed count suffices."""

        def is_resolved(seed_count: int) -> bool:
            return self._get_verdict(self._project_margin(seed_count)) is not Verdict.NOT_RESOLVED

        seed_counts = range(self.seed_count + 1, _MAX_SEED_COUNT)
        index = bisect_left(seed_counts, True, key=is_resolved)
        return seed_counts[index] if index < len(seed_counts) else None

    def _get_verdict(self, margin: float) -> Verdict:
        if abs(self.value) + margin <= self.negligible_threshold:
            return Verdict.NEGLIGIBLE
        if abs(self.value) <= margin:
            return Verdict.NOT_RESOLVED
        return Verdict.BETTER if self.value > 0 else Verdict.WORSE

    def _project_margin(self, min_seed_count: int) -> float:
        """Returns the margin from the same variances, with at least `min_seed_count` seeds."""
        variances, degrees_of_freedom, seed_counts = np.array(self.seed_terms).T
        added_counts = np.maximum(min_seed_count - seed_counts, 0)
        margin = compute_margins(
            variances / (seed_counts + added_counts),
            degrees_of_freedom + added_counts,
            passage_margins=self.passage_margin,
            confidence_level=self.confidence_level,
        )
        return float(margin)


def estimate_seed_term(scores: np.ndarray) -> SeedTerm:
    """Returns the sample variance of the runs in `scores` [seeds, questions]: 0 for one seed."""
    seed_count = len(scores)
    variance = float(scores.mean(1).var(ddof=1)) if seed_count > 1 else 0.0
    return SeedTerm(variance, seed_count - 1, seed_count)


def _compute_cluster_variance(scores: np.ndarray, passage_indices: np.ndarray) -> float:
    """Returns the variance of the mean of `scores` [questions], with passages as the clusters."""
    residual_sums = np.bincount(passage_indices, scores - scores.mean())
    cluster_count = len(residual_sums)
    sum_of_squares = float(residual_sums @ residual_sums)
    return sum_of_squares * cluster_count / max(cluster_count - 1, 1) / len(scores) ** 2


def _estimate_sum_of_means(
    samples: list[np.ndarray],
    passage_ids: np.ndarray,
    confidence_level: float,
    seed_terms: tuple[SeedTerm, ...] = (),
) -> IntervalEstimate:
    """Each of `samples` is [seeds, questions], and their seeds are independent."""
    distinct_passage_ids, passage_indices = np.unique(passage_ids, return_inverse=True)
    question_means = np.sum([sample.mean(0) for sample in samples], 0)
    passage_variance = _compute_cluster_variance(question_means, passage_indices)
    if min(map(len, samples)) == 1:
        seed_terms = (SeedTerm(variance=0, degrees_of_freedom=0, seed_count=1),)
    else:
        seed_terms = seed_terms or tuple(map(estimate_seed_term, samples))
        # The interaction of seed and passage is part of both variances, so subtract it once.
        for sample in samples:
            interaction_variance = sum(
                _compute_cluster_variance(residuals, passage_indices)
                for residuals in sample - sample.mean(0)
            )
            passage_variance -= interaction_variance / (len(sample) - 1) / len(sample)
    return IntervalEstimate(
        value=float(question_means.mean()),
        seed_terms=seed_terms,
        passage_variance=max(passage_variance, 0),
        passage_count=len(distinct_passage_ids),
        confidence_level=confidence_level,
    )


def estimate_mean(scores: np.ndarray, passage_ids: np.ndarray) -> IntervalEstimate:
    """Returns the mean of `scores` [seeds, questions], clustered by `passage_ids` [questions]."""
    return _estimate_sum_of_means([scores], passage_ids, CONFIDENCE_LEVEL)


def estimate_difference(
    scores: np.ndarray,
    reference_scores: np.ndarray,
    passage_ids: np.ndarray,
    comparison_count: int = 1,
    shared_training: bool = False,
    seed_terms: tuple[SeedTerm, ...] = (),
) -> IntervalEstimate:
    """Returns the mean of `scores` minus that of `reference_scores`, paired by question.

    Args:
        scores, reference_scores: [seeds, questions].
        passage_ids: [questions].
        comparison_count: the number of comparisons in the study, for the Bonferroni correction.
        shared_training: whether each row of both arrays comes from one training run. If so, the
            scores are paired by seed too.
        seed_terms: the seed variances of `scores` and `reference_scores`, to use in place of their
            sample variances. A difference that is paired by seed always uses its own.
    """
    confidence_level = correct_confidence_level(comparison_count)
    if shared_training:
        return _estimate_sum_of_means([scores - reference_scores], passage_ids, confidence_level)
    samples = [scores, -reference_scores]
    return _estimate_sum_of_means(samples, passage_ids, confidence_level, seed_terms=seed_terms)
