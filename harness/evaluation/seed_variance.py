"""Shares the seed variance among a study's variants. docs/statistics.md describes the method.

The estimate is a moderated variance (Smyth 2004) with fixed prior degrees of freedom, and two
F tests that protect it from unstable variants. The constants were selected with
`tests/evaluation/study_simulation.py`.
"""

import numpy as np
from scipy.special import fdtri

_PRIOR_DEGREES_OF_FREEDOM = 4
# A variance above this quantile of the F distribution, relative to the pool's, is not moderated.
_UNMODERATED_QUANTILE = 0.9
# A variance above this one also leaves the pool. A lower quantile would bias the pool downwards.
_OUTLIER_QUANTILE = 0.995


def _find_outliers(variances: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    """Returns a mask [..., variants] of at most half of the variants, with the largest variances.

    Each is tested against the smaller ones only, so that two outliers cannot mask each other.
    """
    order = variances.argsort(-1)
    sorted_variances = np.take_along_axis(variances, order, -1)
    sorted_degrees = np.take_along_axis(degrees_of_freedom, order, -1)
    pool_degrees = sorted_degrees.cumsum(-1)[..., :-1]
    pool_variances = (sorted_variances * sorted_degrees).cumsum(-1)[..., :-1] / pool_degrees
    critical_ratios = fdtri(sorted_degrees[..., 1:], pool_degrees, _OUTLIER_QUANTILE)
    is_significant = np.zeros(variances.shape, bool)
    is_significant[..., 1:] = sorted_variances[..., 1:] > critical_ratios * pool_variances
    is_significant[..., : (variances.shape[-1] + 1) // 2] = False
    is_outlier = np.logical_or.accumulate(is_significant, -1)
    return np.take_along_axis(is_outlier, order.argsort(-1), -1)


def moderate_variances(
    variances: np.ndarray, degrees_of_freedom: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each variant's variance averaged with the others', and its degrees of freedom.

    Args:
        variances: [..., variants], the positive sample variances of independent sets of runs.
        degrees_of_freedom: [..., variants], each variant's seed count minus 1, at least 1.
    """
    is_pooled = ~_find_outliers(variances, degrees_of_freedom)
    weights = degrees_of_freedom * is_pooled
    pool_degrees = weights.sum(-1, keepdims=True)
    other_degrees = pool_degrees - weights
    other_squares = (weights * variances).sum(-1, keepdims=True) - weights * variances
    nonzero_other_degrees = np.maximum(other_degrees, 1)
    other_variances = other_squares / nonzero_other_degrees
    critical_ratios = fdtri(degrees_of_freedom, nonzero_other_degrees, _UNMODERATED_QUANTILE)
    is_moderated = is_pooled & (variances <= critical_ratios * other_variances)

    prior_degrees = np.minimum(other_degrees, _PRIOR_DEGREES_OF_FREEDOM) * is_moderated
    total_degrees = degrees_of_freedom + prior_degrees
    moderated = (degrees_of_freedom * variances + prior_degrees * other_variances) / total_degrees
    # The two sides of a difference draw on one pool, so each may count only half of it.
    return moderated, np.maximum(degrees_of_freedom, np.minimum(total_degrees, pool_degrees / 2))
