"""Multi-perspective matching (Wang et al. 2016), as matmuls.

In perspective k, cos(w_k ∘ p, w_k ∘ q) = p · (w_k² ∘ q / ‖w_k ∘ q‖) / ‖w_k ∘ p‖. The question's
factor is small, so no tensor of [time, words, perspectives, hidden] is allocated.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from readers.batch import Text
from readers.kernels.max_pool_matching.reference import max_pool_match_reference
from readers.layers.recurrent import FusedModule, final_states
lazy from readers.kernels.max_pool_matching import max_pool_match

Strategy = Literal["full", "max", "mean"]

_DIRECTION_COUNT = 2
_INITIAL_WEIGHT_STD = 0.25
_NORM_EPSILON = 1e-6


def _compute_inverse_norms(states: Tensor, squared_weights: Tensor) -> Tensor:
    """Maps x [..., hidden] and w² [perspectives, hidden] to 1 / ‖w_k ∘ x‖ [..., perspectives]."""
    return (linear(states * states, squared_weights) + _NORM_EPSILON).rsqrt()


class MultiPerspectiveMatching(FusedModule):
    """Weighted cosines between passage and question states, with weights for each direction.

    Args:
        hidden: The size of each direction's state.
        perspectives: The number of weight vectors for each strategy and direction.
        strategies: "full" matches the question's final state. "max" and "mean" pool the cosines
            over the question's tokens.
    """

    def __init__(self, hidden: int, perspectives: int, strategies: Sequence[Strategy]) -> None:
        super().__init__()
        self.strategies = strategies
        shape = (_DIRECTION_COUNT, len(strategies), perspectives, hidden)
        self.weight = nn.Parameter(_INITIAL_WEIGHT_STD * torch.randn(shape))
        self.width = _DIRECTION_COUNT * len(strategies) * perspectives

    def forward(self, h_p: Tensor, h_q: Tensor, question: Text) -> Tensor:
        """Returns the matching vectors [batch, time, self.width].

        `h_p` [batch, time, 2 * hidden] and `h_q` [batch, words, 2 * hidden] are the passage's and
        the question's states from a bidirectional layer.
        """
        summary = final_states(h_q, question.lengths)[:, None]
        mean_weights = question.mask / question.mask.sum(1, keepdim=True)
        halves = [states.chunk(_DIRECTION_COUNT, -1) for states in (h_p, h_q, summary)]
        cosines = []
        for squared_weights, p, q, q_final in zip(self.weight.square(), *halves, strict=True):
            p = p.contiguous()
            dot_products = []
            for strategy, w in zip(self.strategies, squared_weights, strict=True):
                keys = q_final if strategy == "full" else q
                scale = _compute_inverse_norms(keys, w)
                if strategy == "mean":
                    scale = scale * mean_weights[..., None]
                if strategy == "max":
                    dot_products.append(self._match_max_pool(p, q, w, scale, question=question))
                else:
                    dot_products.append(p @ ((scale.mT @ keys) * w).mT)
            numerators = torch.cat(dot_products, -1)
            cosines.append(numerators * _compute_inverse_norms(p, squared_weights.flatten(0, 1)))
        return torch.cat(cosines, -1)

    def _match_max_pool(
        self, p: Tensor, q: Tensor, squared_weights: Tensor, scale: Tensor, *, question: Text
    ) -> Tensor:
        """Returns max_j p · (w_k² ∘ q_j) scale_jk, [batch, time, perspectives]."""
        if self.fused and p.is_cpu:
            return max_pool_match(p, q, squared_weights, scale, question.lengths)
        return max_pool_match_reference(p, q, squared_weights, scale, question.mask)
