"""A linear map over a concatenation that is never materialized.

In [h, Q̃, h ∘ Q̃, h + Q̃], the weights of the sum fold into those of its terms. Q̃ W is computed as
the attention weights times Q W, a matmul over the question's few tokens. The result is the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import linear


@dataclass(frozen=True, eq=False)
class LazyAttentionOutput:
    """`weights @ memory`, evaluated on demand. It supports `tensor * self` and `tensor + self`."""

    weights: Tensor  # [batch, time, words]
    memory: Tensor  # [batch, words, width]

    @cached_property
    def value(self) -> Tensor:
        """The product, [batch, time, width]."""
        return self.weights @ self.memory

    def __rmul__(self, other: Tensor) -> Tensor:
        return other * self.value

    def __radd__(self, other: Tensor) -> LazySum:
        return LazySum(other, self)


@dataclass(frozen=True, eq=False)
class LazySum:
    """`tensor + attended`, evaluated on demand."""

    tensor: Tensor  # [batch, time, width]
    attended: LazyAttentionOutput

    @property
    def value(self) -> Tensor:
        """The sum, [batch, time, width]."""
        return self.tensor + self.attended.value


ConcatTerm = Tensor | LazyAttentionOutput | LazySum
ConcatInputs = Tensor | Sequence[ConcatTerm]


def concatenate(inputs: ConcatInputs) -> Tensor:
    """Returns `inputs` evaluated and concatenated on the last axis, [batch, time, total width]."""
    if isinstance(inputs, Tensor):
        return inputs
    return torch.cat([term if isinstance(term, Tensor) else term.value for term in inputs], -1)


def _get_feature_size(term: ConcatTerm) -> int:
    if isinstance(term, LazySum):
        return term.tensor.shape[-1]
    if isinstance(term, LazyAttentionOutput):
        return term.memory.shape[-1]
    return term.shape[-1]


def _fold_weights(
    terms: Sequence[ConcatTerm], weight: Tensor
) -> dict[Tensor | LazyAttentionOutput, Tensor]:
    """Returns the sum of the column blocks of `weight` that multiply each distinct operand."""
    blocks = weight.split([_get_feature_size(term) for term in terms], 1)
    folded: dict[Tensor | LazyAttentionOutput, Tensor] = {}
    for term, block in zip(terms, blocks, strict=True):
        operands = (term.tensor, term.attended) if isinstance(term, LazySum) else (term,)
        for operand in operands:
            folded[operand] = folded[operand] + block if operand in folded else block
    return folded


def concat_linear(inputs: ConcatInputs, weight: Tensor, bias: Tensor) -> Tensor:
    """Returns `linear(concatenate(inputs), weight, bias)`, [batch, time, outputs].

    `weight` is [outputs, total width], and `bias` is [outputs].
    """
    if isinstance(inputs, Tensor):
        return linear(inputs, weight, bias)
    folded = _fold_weights(inputs, weight)
    tensors = [operand for operand in folded if isinstance(operand, Tensor)]
    tensor_weight = torch.cat([folded[tensor] for tensor in tensors], 1)
    output = linear(concatenate(tensors), tensor_weight, bias)
    for operand, block in folded.items():
        if isinstance(operand, LazyAttentionOutput):
            output = torch.baddbmm(output, operand.weights, linear(operand.memory, block))
    return output
