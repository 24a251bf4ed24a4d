"""The recurrent scan as one differentiable torch operation, on a CPU or on a GPU.

Activations are stored in the input's dtype, float32 or bfloat16. States and sums stay in float32.
`reference.py` computes the same in plain torch operations.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
lazy import triton

from readers.kernels.rnn.backend import ScanBackend
from readers.kernels.rnn.cell_type import SAVED_BLOCK_COUNTS, CellType
lazy from readers.kernels.rnn.cpu_backend import CpuScanBackend
lazy from readers.kernels.rnn.triton_backend import TritonScanBackend

logger = logging.getLogger(__name__)

_MAX_TRITON_HIDDEN_SIZE = 256  # each sequence's program reads all the weights at every step
_MIN_TRITON_CAPABILITY = 8, 0
_is_triton_enabled = ContextVar("is_triton_enabled", default=False)


class AttentionMemory(NamedTuple):
    """What a match-LSTM attends to."""

    lengths: Tensor  # [batch]
    keys: Tensor  # [batch, directions, words, hidden]
    values: Tensor  # [batch, directions, words, 4 * hidden]: each word's term of the gates
    scorer: Tensor  # [directions, hidden]


def _create_backend(cell: CellType, device: torch.device) -> ScanBackend:
    """Numba and Triton are each slow to import, and a CPU build of torch has no Triton."""
    return CpuScanBackend(cell) if device.type == "cpu" else TritonScanBackend(cell)


@cache
def _is_triton_usable() -> bool:
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # it is not installed, or finds no C compiler or Python headers
        logger.warning("Recurrent layers use cuDNN, because Triton is not usable: %s", error)
        return False
    return torch.cuda.get_device_capability() >= _MIN_TRITON_CAPABILITY


@contextmanager
def use_triton_backend() -> Iterator[None]:
    """Selects the Triton backend, in place of cuDNN, for CUDA tensors in the current thread."""
    token = _is_triton_enabled.set(True)
    try:
        yield
    finally:
        _is_triton_enabled.reset(token)


def is_scan_supported(x: Tensor, hidden: int) -> bool:
    """Returns whether `fused_rnn_scan` runs a layer of this hidden size on the device of `x`."""
    if x.is_cpu:
        return True
    return _is_triton_enabled.get() and hidden <= _MAX_TRITON_HIDDEN_SIZE and _is_triton_usable()


def fused_rnn_scan(
    cell: CellType,
    gates: Tensor,
    lengths: Tensor,
    weight: Tensor,
    bias: Tensor,
    memory: AttentionMemory | None = None,
) -> Tensor:
    """Returns the states [batch, time, directions, hidden], which are zero on padding.

    `gates` [batch, time, directions, gate size] is the input's term of the gates. `weight`
    [directions, gate size, hidden] and `bias` give the state's term. A match-LSTM needs `memory`.
    """
    lengths = lengths.to(gates.device, non_blocking=True).contiguous()
    if memory is None:
        empty = torch.empty(0, 0, 0, 0, device=gates.device)
        memory = AttentionMemory(lengths, empty, empty, empty.view(0, 0))
    word_counts = memory.lengths.to(gates.device, non_blocking=True).contiguous()
    float_memory = (tensor.float().contiguous() for tensor in memory[1:])
    # The bias is the weight of one more input that is always 1, so one matmul has both gradients.
    weight = torch.cat([weight, bias[..., None]], -1).to(gates.dtype)
    return FusedRNNScanFunction.apply(
        cell, torch.is_grad_enabled(), lengths, word_counts, gates, weight, *float_memory
    )


class FusedRNNScanFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        cell: CellType,
        needs_backward: bool,
        lengths: Tensor,
        word_counts: Tensor,
        gates: Tensor,
        weight: Tensor,
        keys: Tensor,
        values: Tensor,
        scorer: Tensor,
    ) -> Tensor:
        batch, time, directions, _ = gates.shape
        hidden = weight.shape[-1] - 1
        saved_steps = time if needs_backward else 1
        saved_size = SAVED_BLOCK_COUNTS[cell] * hidden if needs_backward else 0
        saved = gates.new_empty(batch, saved_steps, directions, saved_size)
        attention = keys.new_zeros(batch, directions, saved_steps, keys.shape[2])
        memory = word_counts, keys, values, scorer, attention
        backend = _create_backend(cell, gates.device)
        states, previous = backend.forward(gates.contiguous(), lengths, weight, memory, saved)
        ctx.cell = cell
        ctx.backend = backend
        ctx.save_for_backward(lengths, weight, previous, saved, *memory)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        lengths, weight, previous, saved, *memory = ctx.saved_tensors
        d_gates, d_weight, d_keys, d_scorer = ctx.backend.backward(
            d_states.contiguous(), lengths, weight, memory, previous, saved
        )
        d_values = None
        if ctx.cell == CellType.MATCH_LSTM:
            _, _, values, _, attention = memory
            d_lstm_gates = d_gates[..., : values.shape[-1]].transpose(1, 2)
            # In bfloat16, torch would cache a CPU kernel for each pair of lengths.
            d_values = attention.transpose(2, 3) @ d_lstm_gates.float()
        return None, None, None, None, d_gates, d_weight, d_keys, d_values, d_scorer
