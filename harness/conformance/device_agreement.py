"""Compares a reader's outputs and gradients on one device with the reference path on the CPU."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from harness.conformance.context import CheckContext
from harness.plugins.contract import ContractViolationError
from harness.runtime.context import ComputeContext
from readers import Reader

_REFERENCE_COMPUTE = ComputeContext(torch.device("cpu"), precision="float32", kernels="stock")
# A GPU may multiply float32 matrices in TF32, which has 10 bits of mantissa.
_PROBABILITY_TOLERANCE = 5e-3
_RELATIVE_GRADIENT_TOLERANCE = 0.03
# Of the whole gradient's norm: a gradient whose terms cancel consists of rounding errors.
_GRADIENT_NOISE_FLOOR = 1e-3


def _compute_gradients_without_dropout(context: CheckContext, reader: Reader) -> dict[str, Tensor]:
    """Each device draws other dropout masks, and cuDNN has no backward pass in evaluation mode."""
    reader.eval()
    for module in reader.modules():
        if isinstance(module, nn.RNNBase):
            module.dropout = 0.0
            module.train()
    gradients = context.compute_gradients(reader)
    return {
        name: torch.zeros(()) if gradient is None else gradient
        for name, gradient in gradients.items()
    }


def check_device_agreement(context: CheckContext) -> None:
    """Raises `ContractViolationError` if `context.compute` and the reference path disagree."""
    reader = context.train_reader()
    reference_context = replace(context, compute=_REFERENCE_COMPUTE)
    reference_reader = reference_context.build_reader()
    reference_reader.load_state_dict(reader.state_dict())

    probabilities = context.compute_probabilities(reader, context.indices)
    expected = reference_context.compute_probabilities(reference_reader, context.indices)
    difference = (probabilities - expected).abs().max()
    if not difference <= _PROBABILITY_TOLERANCE:
        raise ContractViolationError(f"a probability differs from the CPU's by {difference:.2g}")

    gradients = _compute_gradients_without_dropout(context, reader)
    expected_gradients = _compute_gradients_without_dropout(reference_context, reference_reader)
    total_norm = nn.utils.get_total_norm(expected_gradients.values())
    for name, expected_gradient in expected_gradients.items():
        error_norm = (gradients[name] - expected_gradient).norm()
        expected_norm = expected_gradient.norm()
        limit = _RELATIVE_GRADIENT_TOLERANCE * expected_norm + _GRADIENT_NOISE_FLOOR * total_norm
        if not error_norm <= limit:
            raise ContractViolationError(
                f"the gradient of {name} differs from the CPU's by {error_norm:.2g}, "
                f"where its norm is {expected_norm:.2g}"
            )
