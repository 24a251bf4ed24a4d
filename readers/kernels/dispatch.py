"""Selects the kernels and the precision of a forward pass. The harness imports no other kernel."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from readers.kernels.rnn.function import use_triton_backend
lazy from readers.kernels.matmul.bfloat16 import Bfloat16MatmulMode
lazy from readers.kernels.matmul.int16 import Int16MatmulMode


def _select_matmul_mode(
    device: torch.device, precision: str, kernels: str
) -> AbstractContextManager[object]:
    if precision == "int16":
        return Int16MatmulMode()
    if (device.type, precision, kernels) == ("cpu", "bfloat16", "fused"):
        return Bfloat16MatmulMode()
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


@contextmanager
def select_kernels(device: torch.device, precision: str, kernels: str) -> Iterator[None]:
    """Applies the settings `precision` (resolved) and `kernels` to the current thread."""
    with (
        _select_matmul_mode(device, precision, kernels),
        use_triton_backend() if kernels == "compiled" else nullcontext(),
    ):
        yield
