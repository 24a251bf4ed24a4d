import pytest
import torch

from readers.kernels.max_pool_matching import max_pool_match
from readers.kernels.max_pool_matching.reference import max_pool_match_reference
from tests.helpers.batches import compute_values_and_gradients


@pytest.mark.parametrize("hidden_size, perspective_count", [(1, 1), (10, 3), (37, 20)])
def test_kernel_matches_reference_in_values_and_gradients(hidden_size, perspective_count):
    torch.manual_seed(0)
    question_lengths = torch.tensor([4, 1, 2])
    question_mask = torch.arange(4) < question_lengths[:, None]
    inputs = [
        torch.randn(3, 7, hidden_size, requires_grad=True),
        torch.randn(3, 4, hidden_size, requires_grad=True),
        torch.rand(perspective_count, hidden_size, requires_grad=True),
        torch.rand(3, 4, perspective_count, requires_grad=True),
    ]
    actual = max_pool_match(*inputs, question_lengths)
    expected = max_pool_match_reference(*inputs, question_mask)
    torch.testing.assert_close(
        compute_values_and_gradients(actual, *inputs),
        compute_values_and_gradients(expected, *inputs),
        atol=1e-4,
        rtol=1e-4,
    )
