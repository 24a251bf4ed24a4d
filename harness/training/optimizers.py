"""Builds the optimizer that the settings name, and presents any optimizer's step as stages."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from harness.config.settings import Settings
from harness.runtime.context import ComputeContext
from harness.training.executors.protocol import Stage
from harness.training.soap import SOAP

_BETAS = 0.9, 0.98
_ORIGINAL_ADAM_BETAS = 0.9, 0.999
_ADADELTA_RHO = 0.95


def build_optimizer(
    parameters: list[Tensor], settings: Settings, compute: ComputeContext
) -> Optimizer:
    """Returns an optimizer whose weight decay applies to matrices, and not to vectors."""
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "soap":
        return SOAP(
            groups,
            lr=settings.learning_rate,
            betas=_BETAS,
            refresh_interval=settings.basis_steps,
            matmul_dtype=torch.bfloat16 if compute.precision == "bfloat16" else torch.float32,
            batched=compute.device.type != "cpu",
        )
    options: dict[str, Any] = {"lr": settings.learning_rate}
    if compute.kernels == "compiled":  # a CUDA graph reads the learning rate from the device
        # The first step is eager on purpose: it allocates the state.
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        learning_rate = torch.full((), settings.learning_rate, device=compute.device)
        options = {"lr": learning_rate, "capturable": True}
    if settings.optimizer == "adadelta":
        return torch.optim.Adadelta(groups, rho=_ADADELTA_RHO, **options)
    if settings.optimizer == "adam":
        return torch.optim.Adam(groups, betas=_ORIGINAL_ADAM_BETAS, fused=True, **options)
    return torch.optim.AdamW(groups, betas=_BETAS, fused=True, **options)


def set_learning_rate(optimizer: Optimizer, learning_rate: float) -> None:
    """Sets the learning rate of every parameter group, in place where it is a tensor."""
    for group in optimizer.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(learning_rate)
        else:
            group["lr"] = learning_rate


def build_step_stages(optimizer: Optimizer) -> list[Stage]:
    """Returns stages that, run in order, are `optimizer.step()`."""
    if isinstance(optimizer, SOAP):
        return optimizer.build_step_stages()
    return [Stage("step", [optimizer.step], optimizer.defaults["capturable"])]
