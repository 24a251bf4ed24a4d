import pytest
import torch
from torch.nn.functional import cosine_similarity

from readers.layers.matching import MultiPerspectiveMatching
from tests.helpers.batches import (
    collate_all,
    compute_values_and_gradients,
    make_collator,
    make_example,
)


def compute_reference_matching(h_p, h_q, weights):
    """Returns the paper's matching vectors for one passage and one unpadded question."""
    cosines = []
    for direction, strategy_weights in enumerate(weights):
        p = h_p.chunk(2, -1)[direction]
        q = h_q.chunk(2, -1)[direction]
        full_cosines, max_cosines, mean_cosines = (
            cosine_similarity(p[:, None, None] * w, q[:, None] * w, -1) for w in strategy_weights
        )
        final_index = -1 if direction == 0 else 0
        cosines += [full_cosines[:, final_index], max_cosines.amax(1), mean_cosines.mean(1)]
    return torch.cat(cosines, -1)


@pytest.mark.parametrize("is_fused", [True, False])
def test_matching_equals_the_weighted_cosines_of_the_paper(is_fused):
    collator = make_collator([make_example("a b c d", "x"), make_example("a b", "y")])
    question = collate_all(collator).question
    torch.manual_seed(0)
    layer = MultiPerspectiveMatching(10, 3, ["full", "max", "mean"])
    layer.fused = is_fused
    h_p = torch.randn(2, 5, 20, requires_grad=True)
    h_q = torch.randn(2, 4, 20, requires_grad=True)
    expected_rows = [
        compute_reference_matching(h_p[row], h_q[row, :length], layer.weight)
        for row, length in enumerate(question.lengths)
    ]
    torch.testing.assert_close(
        compute_values_and_gradients(layer(h_p, h_q, question), h_p, h_q, layer.weight),
        compute_values_and_gradients(torch.stack(expected_rows), h_p, h_q, layer.weight),
        atol=5e-4,
        rtol=1e-3,
    )
