import torch

from readers.layers.attention import attend
from readers.layers.fusion import concat_linear
from tests.helpers.batches import compute_values_and_gradients


def test_concat_linear_equals_the_materialized_concatenation_of_equation_7():
    torch.manual_seed(0)
    h = torch.randn(2, 5, 4, requires_grad=True)
    u = torch.randn(2, 3, 4, requires_grad=True)
    weight = torch.randn(6, 16, requires_grad=True)
    bias = torch.randn(6)
    mask = torch.tensor([[True, True, False], [True, True, True]])

    attended = attend(h @ u.mT, u, mask)
    actual = concat_linear((h, attended, h * attended, h + attended), weight, bias)
    q = (h @ u.mT).masked_fill(~mask[:, None], -torch.inf).softmax(-1) @ u
    expected = torch.cat([h, q, h * q, h + q], -1) @ weight.T + bias
    torch.testing.assert_close(
        compute_values_and_gradients(actual, h, u, weight),
        compute_values_and_gradients(expected, h, u, weight),
        atol=1e-4,
        rtol=1e-4,
    )
