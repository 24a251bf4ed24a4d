"""Max-pool matching as a differentiable torch operation on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from readers.kernels.max_pool_matching.cpu_kernels import (
    MatchOperands,
    max_pool_backward_kernel,
    max_pool_forward_kernel,
)


def max_pool_match(
    passage: Tensor, question: Tensor, weight: Tensor, scale: Tensor, question_lengths: Tensor
) -> Tensor:
    """Returns the maximum similarities [batch, time, perspectives], in the dtype of `scale`.

    Args:
        passage: [batch, time, hidden].
        question: [batch, question tokens, hidden].
        weight: [perspectives, hidden].
        scale: [batch, question tokens, perspectives].
        question_lengths: [batch], in tokens.
    """
    inputs = [tensor.float().contiguous() for tensor in (passage, question, weight, scale)]
    maxima: Tensor = _MaxPoolMatchFunction.apply(question_lengths.contiguous(), *inputs)
    return maxima.to(scale.dtype)


class _MaxPoolMatchFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        question_lengths: Tensor,
        passage: Tensor,
        question: Tensor,
        weight: Tensor,
        scale: Tensor,
    ) -> Tensor:
        inputs = passage, question, weight, scale
        maxima = passage.new_empty(*passage.shape[:2], len(weight))
        argmax_indices = torch.zeros_like(maxima, dtype=torch.int32)
        max_pool_forward_kernel(
            inputs=MatchOperands._make(tensor.detach().numpy() for tensor in inputs),
            question_lengths=question_lengths.numpy(),
            maxima=maxima.numpy(),
            argmax_indices=argmax_indices.numpy(),
        )
        ctx.save_for_backward(*inputs, argmax_indices)
        return maxima

    @staticmethod
    def backward(ctx: Any, grad_maxima: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, argmax_indices = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        gradients = MatchOperands._make(np.zeros_like(array) for array in inputs)
        max_pool_backward_kernel(
            inputs=MatchOperands._make(inputs),
            argmax_indices=argmax_indices,
            grad_maxima=grad_maxima.contiguous().numpy(),
            gradients=gradients,
        )
        return None, *map(torch.from_numpy, gradients)
