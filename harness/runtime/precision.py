"""Selects the precision of matrix multiplications."""

import torch

from harness.config.settings import Settings


def supports_bfloat16(device: torch.device) -> bool:
    """Returns whether the device multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has_instructions = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return has_instructions and torch.backends.cpu.get_cpu_capability() == "AVX512"


def resolve_precision(device: torch.device, settings: Settings) -> str:
    """Returns "float32", "bfloat16" or "int16". Only a CPU has int16 kernels."""
    on_cpu = device.type == "cpu"
    if settings.precision == "int16" and not on_cpu:
        return "float32"
    if settings.precision != "auto":
        return settings.precision
    if supports_bfloat16(device):
        return "bfloat16"
    has_avx2_only = on_cpu and torch.backends.cpu.get_cpu_capability() == "AVX2"
    return "int16" if has_avx2_only and settings.kernels == "fused" else "float32"
