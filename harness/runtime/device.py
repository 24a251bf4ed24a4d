"""Device selection, and copies to a device that do not synchronize with it."""

import torch
from torch import Tensor

from harness.errors import UserError, create_unknown_name_error
from harness.utils.memory_limit import measure_memory_limit

CPU = torch.device("cpu")
_DEVICE_NAMES = "auto", "cpu", "cuda"


def resolve_device(name: str = "auto") -> str:
    """Returns "cpu" or "cuda" for the value of `--device`."""
    if name not in _DEVICE_NAMES:
        raise create_unknown_name_error("device", name, _DEVICE_NAMES)
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda: torch finds no GPU")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


def get_total_memory_bytes(device: torch.device) -> int:
    """Returns a GPU's memory, or this process's limit for any other device."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return measure_memory_limit().total_bytes


def pin_for_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Returns a host tensor in memory from which a copy to `device` is asynchronous."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Returns a host tensor on `device`. On a CPU it is the same tensor."""
    return pin_for_device(tensor, device).to(device, non_blocking=True)
