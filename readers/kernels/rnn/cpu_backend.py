"""The scan's CPU backend: allocates outputs and buffers, and launches the Numba kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from readers.kernels.matmul.int16 import is_int16_mode_active, matmul_transposed_left
from readers.kernels.matmul.microkernel import TILE_ROWS, pack_weight
from readers.kernels.matmul.quantization import allocate_quantized_rows
from readers.kernels.rnn.cell_type import CellType
from readers.kernels.rnn.cpu_cells import STATE_BLOCK_COUNT
from readers.kernels.rnn.cpu_scan import (
    AttentionArrays,
    TileBuffers,
    scan_backward_kernel,
    scan_forward_kernel,
)
from readers.kernels.simd import LANES, round_up, to_numpy
lazy from readers.kernels.matmul import bfloat16


def _allocate_tile_rows(size: int, dtype: torch.dtype = torch.float32) -> Any:
    """Returns zeros [TILE_ROWS, at least `size`], padded to full vectors of 16-bit pairs."""
    return to_numpy(torch.zeros(TILE_ROWS, round_up(size, 2 * LANES), dtype=dtype))


class CpuScanBackend:
    """One call of the scan. The backward pass uses the precision that was active at creation."""

    def __init__(self, cell_type: CellType) -> None:
        self.cell_type = cell_type
        self.use_int16 = is_int16_mode_active()

    def forward(
        self,
        input_projection: Tensor,
        lengths: Tensor,
        weight: Tensor,
        attention: Sequence[Tensor],
        saved: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Returns the states [batch, time, directions, hidden], and the previous states.

        A previous state is a step's input to `weight`: h, then a 1 for the bias. In inference,
        the previous states have no features.

        Args:
            input_projection: [batch, time, directions, gates].
            lengths: [batch], in tokens.
            weight: [directions, gates, hidden + 1], with the bias as its last column.
            attention: the fields of `AttentionArrays`, in order.
            saved: receives the activations for `backward`. It has no features in inference.
        """
        hidden_size = weight.shape[-1] - 1
        is_training = saved.shape[3] > 0
        states = input_projection.new_empty(*input_projection.shape[:3], hidden_size)
        previous_size = hidden_size + 1 if is_training else 0
        previous_states = input_projection.new_empty(*saved.shape[:3], previous_size)
        buffers = self._allocate_buffers(
            dtype=input_projection.dtype,
            input_size=hidden_size + 1,
            output_size=input_projection.shape[3],
            hidden_size=hidden_size,
        )
        buffers.matmul_input[:, hidden_size] = to_numpy(input_projection.new_ones(1))
        scan_forward_kernel(
            cell_type=int(self.cell_type),
            input_projection=to_numpy(input_projection),
            lengths=to_numpy(lengths),
            packed_weight=to_numpy(pack_weight(weight, quantize=self.use_int16)),
            attention=AttentionArrays._make(map(to_numpy, attention)),
            states=to_numpy(states),
            previous_states=to_numpy(previous_states),
            saved=to_numpy(saved),
            buffers=buffers,
        )
        return states, previous_states

    def backward(
        self,
        grad_states: Tensor,
        lengths: Tensor,
        weight: Tensor,
        attention: Sequence[Tensor],
        previous_states: Tensor,
        saved: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns the gradients of the input projection, `weight`, the keys and the score weight.

        `grad_states` is [batch, time, directions, hidden]. The rest are as `forward` left them.
        """
        _, keys, _, score_weight, _ = attention
        hidden_size = grad_states.shape[3]
        projection_size = weight.shape[1]
        grad_input_projection = grad_states.new_empty(*grad_states.shape[:3], projection_size)
        if self.cell_type == CellType.GRU:
            grad_hidden_projection = torch.empty_like(grad_input_projection)
        else:
            grad_hidden_projection = grad_input_projection
        grad_keys = torch.zeros_like(keys)
        grad_score_weight = torch.zeros_like(score_weight)
        packed_weight = pack_weight(weight[..., :hidden_size].mT, quantize=self.use_int16)
        scan_backward_kernel(
            cell_type=int(self.cell_type),
            grad_states=to_numpy(grad_states),
            lengths=to_numpy(lengths),
            packed_transposed_weight=to_numpy(packed_weight),
            attention=AttentionArrays._make(map(to_numpy, attention)),
            previous_states=to_numpy(previous_states),
            saved=to_numpy(saved),
            grad_input_projection=to_numpy(grad_input_projection),
            grad_hidden_projection=to_numpy(grad_hidden_projection),
            grad_keys=to_numpy(grad_keys),
            grad_score_weight=to_numpy(grad_score_weight),
            grad_scores=to_numpy(torch.empty(keys.shape[2])),
            buffers=self._allocate_buffers(
                dtype=grad_states.dtype,
                input_size=projection_size,
                output_size=hidden_size,
                hidden_size=hidden_size,
            ),
        )
        grad_weight = self._compute_weight_gradient(grad_hidden_projection, previous_states)
        return grad_input_projection, grad_weight, grad_keys, grad_score_weight

    def _allocate_buffers(
        self, *, dtype: torch.dtype, input_size: int, output_size: int, hidden_size: int
    ) -> TileBuffers:
        matmul_input = _allocate_tile_rows(input_size, dtype)
        quantized_input = allocate_quantized_rows(*matmul_input.shape) if self.use_int16 else None
        return TileBuffers(
            matmul_input=matmul_input,
            quantized_input=quantized_input,
            matmul_output=_allocate_tile_rows(output_size),
            state=_allocate_tile_rows(STATE_BLOCK_COUNT * hidden_size),
        )

    def _compute_weight_gradient(self, grad_projection: Tensor, previous_states: Tensor) -> Tensor:
        """Returns [directions, gates, hidden + 1]: the outer products, summed over all tokens."""
        # Each is [directions, batch * time, features].
        gradients = grad_projection.flatten(0, 1).transpose(0, 1)
        inputs = previous_states.flatten(0, 1).transpose(0, 1)
        directions = list(zip(gradients, inputs, strict=True))
        if self.use_int16:
            return torch.stack([matmul_transposed_left(left, right) for left, right in directions])
        if gradients.dtype == torch.bfloat16 and bfloat16.IS_SUPPORTED:
            return bfloat16.matmul_bfloat16(gradients.mT, inputs)
        return torch.stack([torch.mm(left.T, right) for left, right in directions])
