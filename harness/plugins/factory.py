"""Builds a reader's model."""

import torch

from harness.config.settings import Settings
from readers import Inputs, Reader, ReaderConfig, ReaderSpec
from readers.layers.recurrent import disable_fused_kernels


def build_reader(
    spec: ReaderSpec, config: ReaderConfig, settings: Settings, inputs: Inputs, seed: int
) -> Reader:
    """Returns the model of `spec` on the CPU. It seeds torch's global generators with `seed`."""
    torch.manual_seed(seed)
    reader = spec.model(config, inputs)
    if settings.kernels == "stock":
        disable_fused_kernels(reader)
    return reader
