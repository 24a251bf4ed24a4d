"""Decides whether replaying a reader's kernels is the same as running its Python code."""

import random

import numpy as np
import torch
from torch import Tensor

from harness.runtime.host_access import HostAccessDetector
from harness.training.gradients import GradientComputer
from harness.training.loss import SpanTargets
from readers import Batch, Reader

# A change counts only if it recurs, since an import or another thread can also draw random numbers.
_CONFIRMING_PASSES = 4


def _snapshot_python_state(reader: Reader) -> dict[str, object]:
    """Returns, by name, the state that a forward pass can change and a replay would not."""
    state: dict[str, object] = {
        "Python's random generator": random.getstate(),
        "NumPy's random generator": repr(np.random.get_state()),
        "torch's CPU generator": torch.get_rng_state().tolist(),
    }
    for prefix, module in reader.named_modules():
        for name, value in (vars(module) | module._buffers).items():
            if isinstance(value, np.random.Generator):
                value = value.bit_generator.state
            elif isinstance(value, random.Random):
                value = value.getstate()
            elif isinstance(value, list | dict | set):
                value = len(value)
            elif not isinstance(value, int | float | str):
                value = id(value)
            state[f"the attribute {prefix}.{name}".replace(" .", " ")] = value
    return state


def _find_changed_state(
    gradients: GradientComputer, batch: Batch, targets: SpanTargets
) -> list[str]:
    """Runs a forward and a backward pass, and returns the names of the state that it changes."""
    before = _snapshot_python_state(gradients.reader)
    with HostAccessDetector():
        gradients.compute_gradients(batch, targets, batch_size=1)
    after = _snapshot_python_state(gradients.reader)
    return [name for name, value in after.items() if before.get(name) != value]


def find_capture_obstacle(
    gradients: GradientComputer, batch: Batch, targets: SpanTargets
) -> str | None:
    """Returns why the reader's step cannot be a CUDA graph, or None if it can.

    It runs the reader on `batch`, and leaves the buffers as they were.
    """
    reader = gradients.reader
    buffers: dict[str, Tensor] = {name: value.clone() for name, value in reader.named_buffers()}
    try:
        for _ in range(_CONFIRMING_PASSES):
            if not (changed := _find_changed_state(gradients, batch, targets)):
                break
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # an error that capture did not cause is raised again when eager
        return str(error).partition("\n")[0]
    finally:
        for name, value in buffers.items():
            reader.get_buffer(name).copy_(value)
    return f"its forward pass changes {changed[0]}" if changed else None
