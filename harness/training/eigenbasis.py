"""Two ways to find the eigenvectors of a stack of covariance matrices [..., size, size].

Neither raises an error for a covariance that is not finite: such a gradient must reach the
parameters, and so the loss, where it is reported.
"""

import torch
from torch import Tensor

_EIGH_DAMPING = 1e-6  # of the largest element
# Of the trace. It bounds the condition number, which a Cholesky QR squares, at 1e5.
_POWER_DAMPING = 1e-5


def _normalize(covariance: Tensor, scale: Tensor, damping: float) -> Tensor:
    normalized = (covariance / scale).nan_to_num(0, 0, 0)
    normalized.diagonal(0, -1, -2).add_(damping)
    return normalized


def compute_eigenbasis(covariance: Tensor) -> Tensor:
    """Returns the exact eigenvectors, as columns. On a GPU this would synchronize."""
    scale = covariance.amax((-1, -2), keepdim=True)
    return torch.linalg.eigh(_normalize(covariance, scale, _EIGH_DAMPING)).eigenvectors


def refine_eigenbasis(covariance: Tensor, basis: Tensor) -> Tensor:
    """Returns `basis` after one step of orthogonal iteration, as in Vyas et al. 2024.

    The QR decomposition is a Cholesky QR in float64, which a GPU runs for a whole stack at once
    and without synchronizing.
    """
    trace = covariance.diagonal(0, -1, -2).sum(-1)[..., None, None]
    matrix = _normalize(covariance.double(), trace, _POWER_DAMPING)
    vectors = basis.double()
    product = matrix @ vectors
    eigenvalues = (vectors * product).sum(-2, keepdim=True)
    product = product.take_along_dim(eigenvalues.argsort(dim=-1, descending=True), -1)
    triangular = torch.linalg.cholesky_ex(product.mT @ product).L.mT
    orthonormal = torch.linalg.solve_triangular(triangular, product, upper=True, left=False)
    return orthonormal.to(basis.dtype)
