"""Makes a matmul kernel differentiable."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class DifferentiableMatmul(NamedTuple):
    """The two kernels that a matmul and its gradients need."""

    matmul: Callable[[Tensor, Tensor, Tensor | None], Tensor]  # left @ right + addend
    matmul_transposed_left: Callable[[Tensor, Tensor], Tensor]  # left.mT @ right

    def __call__(self, left: Tensor, right: Tensor, addend: Tensor | None) -> Tensor:
        """Returns `left @ right + addend`, recorded for autograd."""
        result: Tensor = _MatmulFunction.apply(self, left, right, addend)
        return result


class _MatmulFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: DifferentiableMatmul, left: Tensor, right: Tensor, addend: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.kernels = kernels
        ctx.addend_shape = None if addend is None else addend.shape
        return kernels.matmul(left, right, addend)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        left, right = ctx.saved_tensors
        _, needs_left_grad, needs_right_grad, needs_addend_grad = ctx.needs_input_grad
        return (
            None,
            ctx.kernels.matmul(grad_output, right.mT, None) if needs_left_grad else None,
            ctx.kernels.matmul_transposed_left(left, grad_output) if needs_right_grad else None,
            grad_output.sum_to_size(ctx.addend_shape) if needs_addend_grad else None,
        )


def is_tracing_or_checkpointing() -> bool:
    """Returns whether `torch.compile`, a functorch transform or activation checkpointing is active.

    Each of them requires torch's own operators.
    """
    return (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
    )
