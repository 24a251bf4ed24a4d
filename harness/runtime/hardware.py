"""Describes the hardware and the library versions that a record was measured with."""

import platform
from importlib.metadata import version

import torch

from harness.records.base import HardwareInfo
from harness.runtime.context import ComputeContext
from harness.runtime.precision import supports_bfloat16

_RECORDED_PACKAGES = "reader-harness", "torch", "numba", "numpy", "spacy"


def _get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
    features = [torch.backends.cpu.get_cpu_capability()]
    if supports_bfloat16(device):
        features.append("bfloat16")
    return f"{name.strip()} ({', '.join(features)})"


def get_hardware_info(compute: ComputeContext, runs_per_gpu: int = 1) -> HardwareInfo:
    """`runs_per_gpu` is recorded in the name, because runs that share a GPU each take longer."""
    name = _get_device_name(compute.device)
    if compute.device.type == "cuda" and runs_per_gpu > 1:
        name += f" (shared by up to {runs_per_gpu} runs)"
    versions = {package: version(package) for package in _RECORDED_PACKAGES}
    return HardwareInfo(
        hardware=name,
        precision=compute.precision,
        threads=compute.threads,
        versions={"python": platform.python_version()} | versions,
    )
