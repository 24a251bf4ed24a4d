from functools import partial

import pytest
import torch

from harness.training.eigenbasis import refine_eigenbasis
from harness.training.soap import SOAP

OPTIONS = {"lr": 0.01, "betas": (0.9, 0.98), "weight_decay": 0.1}
both_modes = pytest.mark.parametrize("batched", [False, True])


def optimize(optimizer_type, initial, compute_gradient, step_count):
    weight = initial.clone()
    optimizer = optimizer_type([weight], **OPTIONS)
    for step in range(step_count):
        weight.grad = compute_gradient(weight, step)
        optimizer.step()
    return weight


@pytest.mark.parametrize("shape, step_count", [((9,), 40), ((), 40), ((4, 0), 40), ((2, 4, 5), 3)])
def test_equals_adamw_for_vectors_and_before_the_first_refresh(shape, step_count):
    initial = torch.randn(shape)
    gradients = torch.randn(step_count, *shape)
    actual, expected = (
        optimize(optimizer_type, initial, lambda _, step: gradients[step], step_count)
        for optimizer_type in (SOAP, torch.optim.AdamW)
    )
    torch.testing.assert_close(actual, expected)


@both_modes
@pytest.mark.parametrize("matmul_dtype", [torch.float32, torch.bfloat16])
def test_fits_correlated_inputs_faster_than_adamw(matmul_dtype, batched):
    torch.manual_seed(0)
    x = 5 * torch.randn(400, 1) + torch.randn(400, 30) / 5
    y = x @ torch.randn(30, 20) / 10

    def compute_error(optimizer_type):
        weight = optimize(
            optimizer_type, torch.zeros(20, 30), lambda w, _: (x @ w.T - y).T @ x, 400
        )
        return (x @ weight.T - y).square().mean()

    soap = partial(SOAP, matmul_dtype=matmul_dtype, batched=batched)
    assert compute_error(soap) < compute_error(torch.optim.AdamW) / 3


def test_each_matrix_of_a_stacked_parameter_is_independent():
    torch.manual_seed(0)
    gradients = torch.randn(40, 2, 4, 5) * torch.tensor([1, 100])[:, None, None]
    stacked = optimize(SOAP, torch.zeros(2, 4, 5), lambda _, step: gradients[step], 40)
    alone = optimize(SOAP, torch.zeros(4, 5), lambda _, step: gradients[step, 0], 40)
    torch.testing.assert_close(stacked[0], alone, atol=1e-4, rtol=0)


def test_batched_parameters_are_independent_and_resume_from_a_state_dict():
    torch.manual_seed(0)
    shapes = (4, 5), (3,), (4, 5), (5, 4), (3,)
    gradients = [torch.randn(40, *shape) for shape in shapes]
    weights = [torch.ones(shape) for shape in shapes]
    soap = partial(SOAP, batched=True)
    optimizer = soap(weights, **OPTIONS)
    for step in range(40):
        if step == 21:
            state = optimizer.state_dict()
            optimizer = soap(weights, **OPTIONS)
            optimizer.load_state_dict(state)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient[step]
        optimizer.step()
    for weight, gradient in zip(weights, gradients, strict=True):
        alone = optimize(soap, torch.ones_like(weight), lambda _, s, g=gradient: g[s], 40)
        torch.testing.assert_close(weight, alone, atol=1e-4, rtol=0)


@both_modes
@pytest.mark.parametrize("value", [0.0, torch.nan, torch.inf])
def test_zero_gradient_changes_nothing_and_non_finite_gradient_propagates(value, batched):
    soap = partial(SOAP, batched=batched)
    weight = optimize(soap, torch.zeros(3, 2000), lambda w, _: torch.full_like(w, value), 5)
    assert (weight == 0).all() if value == 0 else weight.isnan().all()


@pytest.mark.parametrize("rank", [1, 6, 200])
def test_orthogonal_iteration_converges_to_the_leading_eigenvectors(rank):
    torch.manual_seed(0)
    eigenvectors = torch.linalg.qr(torch.randn(200, rank)).Q
    covariance = eigenvectors * 0.5 ** torch.arange(rank) @ eigenvectors.T
    basis = torch.eye(200)
    for _ in range(30):
        basis = refine_eigenbasis(covariance, basis)
        torch.testing.assert_close(basis.T @ basis, torch.eye(200), atol=1e-4, rtol=0)
    cosines = (basis.T @ eigenvectors[:, :6]).abs().amax(0)
    assert (cosines > 0.999).all()
