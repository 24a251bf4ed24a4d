"""Counts a reader's floating-point operations (FLOPs), and measures the device's peak rate."""

import copy
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from harness.data.collation import BatchCollator
from harness.runtime.context import ComputeContext
from readers import Batch, Reader
from readers.layers.recurrent import FusedModule

_TRAINING_TO_FORWARD_RATIO = 3  # the backward pass has two matmuls for each forward one
_CPU_MATRIX_SIZE = 1024
_GPU_MATRIX_SIZE = 8192
_MATMULS_PER_THREAD = 2
_PEAK_REPEATS = 5


def _get_state_weight(layer: torch.nn.Module) -> torch.Tensor | None:
    """Returns one direction's recurrent weight [gates * hidden, hidden], if `layer` has one."""
    return next((value for name, value in layer.named_parameters() if "weight_hh" in name), None)


def count_batch_flops(reader: Reader, batch: Batch) -> int:
    """Returns the FLOPs of the matmuls of a forward and a backward pass over `batch`, on a CPU.

    They include each recurrent step's, and those of a concatenated input after it is folded.
    It freezes `reader` and changes which of its layers are fused, so give it a copy.
    """
    reader.requires_grad_(False)
    recurrent_flops = []

    def count_recurrent_flops(
        weight: torch.Tensor, _layer: object, _inputs: object, states: torch.Tensor
    ) -> None:
        recurrent_flops.append(2 * len(weight) * states.numel())

    with ExitStack() as stack:
        # The counter cannot see inside a fused kernel: ours, oneDNN's LSTM or CPU flash attention.
        for layer in reader.modules():
            if isinstance(layer, FusedModule):
                weight = _get_state_weight(layer)
                layer.fused = weight is not None
                if weight is not None:
                    hook = partial(count_recurrent_flops, weight)
                    stack.enter_context(layer.register_forward_hook(hook))
        stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            reader(batch)
    return _TRAINING_TO_FORWARD_RATIO * (counter.get_total_flops() + sum(recurrent_flops))


def count_training_flops(
    reader: Reader, collator: BatchCollator, question_indices: np.ndarray
) -> float:
    """Returns the mean of `count_batch_flops` for one of these questions, without excerpts."""
    reader = copy.deepcopy(reader).cpu()
    flops = 0
    for question in question_indices[:, None]:
        windows = collator.corpus.get_window_indices(question)
        batch = collator.collate(windows[: collator.settings.training_windows])
        flops += count_batch_flops(reader, batch)
    return flops / len(question_indices)


def measure_peak_flops(compute: ComputeContext) -> float:
    """Returns the FLOPs per second of large matmuls on all threads: the best of a few repeats."""
    size = _CPU_MATRIX_SIZE if compute.device.type == "cpu" else _GPU_MATRIX_SIZE
    matrix = torch.randn(size, size, device=compute.device)
    if compute.precision == "bfloat16":
        matrix = matrix.bfloat16()
    matmul_count = _MATMULS_PER_THREAD * compute.threads

    def multiply(_: int) -> None:
        with compute.forward_context():
            torch.nn.functional.linear(matrix, matrix)

    def measure_once() -> float:
        start_time = time.perf_counter()
        compute.parallel_map(multiply, range(matmul_count))
        compute.synchronize()
        return matmul_count * 2 * size**3 / (time.perf_counter() - start_time)

    return max(measure_once() for _ in range(_PEAK_REPEATS))
