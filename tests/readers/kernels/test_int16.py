import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from readers.kernels.matmul.int16 import Int16MatmulMode, matmul_int16, matmul_transposed_left
from readers.kernels.matmul.reference import matmul_reference


def compute_relative_error(actual, expected):
    return (actual - expected).norm() / expected.norm()


@given(row_count=st.integers(1, 40), depth=st.integers(1, 1100), column_count=st.integers(1, 300))
def test_matmuls_match_reference_for_any_shape_and_magnitude(row_count, depth, column_count):
    torch.manual_seed(0)
    left = torch.randn(row_count, depth + 3)[:, 3:] * torch.logspace(-8, 8, row_count)[:, None]
    right = torch.randn(depth, column_count) * torch.logspace(-4, 4, column_count)
    expected = matmul_reference(left, right)
    upper_bounds = left.norm(dim=1)[:, None] * right.norm(dim=0)
    for actual in matmul_int16(left, right), matmul_transposed_left(left.T, right):
        assert ((actual - expected).abs() / upper_bounds).max() < 1e-4


@pytest.mark.parametrize("depth", [1, 2, 5000])
def test_largest_dot_products_do_not_overflow(depth):
    rows = torch.stack([torch.ones(depth), -torch.ones(depth), torch.zeros(depth)])
    torch.testing.assert_close(matmul_int16(rows, rows.T), rows @ rows.T, rtol=3e-3, atol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_non_finite_value_affects_only_its_row_or_column(value):
    left = torch.randn(7, 20)
    right = torch.randn(20, 18)
    left[2, 5] = value
    right[19, 17] = value
    for actual in matmul_int16(left, right), matmul_transposed_left(left.T, right):
        assert actual.isfinite().equal(matmul_reference(left, right).isfinite())


@pytest.mark.parametrize("has_bias", [True, False])
def test_linear_layer_has_less_rounding_error_than_in_bfloat16(has_bias):
    torch.manual_seed(0)
    layer = nn.Linear(70, 90, has_bias)
    inputs = torch.randn(5, 130, 70, requires_grad=True)

    def compute_output_and_gradients(mode):
        with mode:
            output = layer(inputs).float().tanh_()
        return output, *torch.autograd.grad(output.sum(), (inputs, layer.weight))

    for in_int16, in_bfloat16, in_float32 in zip(
        compute_output_and_gradients(Int16MatmulMode()),
        compute_output_and_gradients(torch.autocast("cpu")),
        compute_output_and_gradients(torch.autocast("cpu", enabled=False)),
        strict=True,
    ):
        int16_error = compute_relative_error(in_int16, in_float32)
        bfloat16_error = compute_relative_error(in_bfloat16, in_float32)
        assert 0 < int16_error < bfloat16_error / 5


@pytest.mark.parametrize(
    "run_transformed",
    [
        lambda model, inputs: checkpoint(model, inputs, use_reentrant=False),
        lambda model, inputs: torch.vmap(model)(inputs),
        lambda model, inputs: torch.compile(model, backend="eager", fullgraph=True)(inputs),
    ],
    ids=["checkpoint", "vmap", "compile"],
)
def test_mode_is_compatible_with_torch_transforms(run_transformed):
    model = nn.Sequential(nn.Linear(70, 90), nn.Tanh(), nn.Linear(90, 80))
    inputs = torch.randn(2, 130, 70, requires_grad=True)
    with Int16MatmulMode():
        output = run_transformed(model, inputs)
    (actual,) = torch.autograd.grad(output.sum(), inputs)
    (expected,) = torch.autograd.grad(model(inputs).sum(), inputs)
    assert compute_relative_error(actual, expected) < 1e-3
