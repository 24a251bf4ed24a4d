"""Allocates the scan's tensors on a GPU, and launches the Triton kernels."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from readers.kernels.rnn.cell_type import SAVED_BLOCK_COUNTS, CellType
from readers.kernels.rnn.triton_scan import scan_backward_kernel, scan_forward_kernel

_BLOCK_K = 16  # operand elements that a matmul reads at a time
_MIN_BLOCK_H = 32
_UNITS_PER_WARP = 16


def _tile_weight(weight: Tensor) -> Tensor:
    """Returns [directions, outputs, inputs] as [directions, tiles, outputs, _BLOCK_K]."""
    padded = pad(weight, (0, -weight.shape[2] % _BLOCK_K))
    return padded.unflatten(2, (-1, _BLOCK_K)).transpose(1, 2).contiguous()


class TritonScanBackend:
    """A `ScanBackend`."""

    def __init__(self, cell: CellType) -> None:
        self._cell = cell

    def _launch(
        self,
        kernel: Any,
        gates_shape: torch.Size,
        tiled_weight: Tensor,
        memory: Sequence[Tensor],
        **arguments: Any,
    ) -> None:
        """Adds the arguments that both kernels take. `arguments` has HIDDEN and the rest."""
        batch, time, directions, gate_size = gates_shape
        word_counts, keys, values, scorer, _ = memory
        operand_size = tiled_weight.shape[1] * _BLOCK_K
        block_h = max(_MIN_BLOCK_H, triton.next_power_of_2(arguments["HIDDEN"]))
        kernel[batch, directions](
            **arguments,
            weight_ptr=tiled_weight,
            word_counts_ptr=word_counts,
            keys_ptr=keys,
            values_ptr=values,
            scorer_ptr=scorer,
            operands_ptr=keys.new_zeros(batch, directions, 2, operand_size),
            scratch_ptr=keys.new_empty(batch, directions, keys.shape[2]),
            time=time,
            max_word_count=keys.shape[2],
            GATE_COUNT=gate_size // arguments["HIDDEN"],
            IS_GRU=self._cell == CellType.GRU,
            HAS_ATTENTION=self._cell == CellType.MATCH_LSTM,
            OPERAND_SIZE=operand_size,
            BLOCK_H=block_h,
            BLOCK_K=_BLOCK_K,
            num_warps=block_h // _UNITS_PER_WARP,
            num_stages=1,
        )

    def forward(
        self,
        gates: Tensor,
        lengths: Tensor,
        weight: Tensor,
        memory: Sequence[Tensor],
        saved: Tensor,
    ) -> tuple[Tensor, Tensor]:
        hidden = weight.shape[2] - 1
        tiled_weight = _tile_weight(weight)
        needs_backward = saved.shape[3] > 0
        states = gates.new_zeros(*gates.shape[:3], hidden)
        previous_size = tiled_weight.shape[1] * _BLOCK_K if needs_backward else 0
        previous = gates.new_zeros(*saved.shape[:3], previous_size)
        for_backward = {"attention_ptr": memory[-1], "previous_ptr": previous, "saved_ptr": saved}
        self._launch(
            scan_forward_kernel,
            gates.shape,
            tiled_weight,
            memory,
            gates_ptr=gates,
            states_ptr=states,
            lengths_ptr=lengths,
            HIDDEN=hidden,
            **(for_backward if needs_backward else dict.fromkeys(for_backward)),
        )
        return states, previous

    def backward(
        self,
        d_states: Tensor,
        lengths: Tensor,
        weight: Tensor,
        memory: Sequence[Tensor],
        previous: Tensor,
        saved: Tensor,
    ) -> tuple[Tensor, ...]:
        _, keys, _, scorer, attention = memory
        batch, time, directions, hidden = d_states.shape
        gate_size = weight.shape[1]
        d_from_input = d_states.new_zeros(batch, time, directions, gate_size)
        is_gru = self._cell == CellType.GRU
        d_from_state = torch.zeros_like(d_from_input) if is_gru else d_from_input
        d_keys = torch.zeros_like(keys)
        d_scorers = scorer.new_empty(batch, *scorer.shape)
        self._launch(
            scan_backward_kernel,
            d_from_input.shape,
            _tile_weight(weight[..., :hidden].mT),
            memory,
            d_states_ptr=d_states,
            d_from_input_ptr=d_from_input,
            d_from_state_ptr=d_from_state,
            d_keys_ptr=d_keys,
            d_scorers_ptr=d_scorers,
            attention_ptr=attention,
            previous_ptr=previous,
            saved_ptr=saved,
            lengths_ptr=lengths,
            HIDDEN=hidden,
            SAVED_COUNT=SAVED_BLOCK_COUNTS[self._cell],
            PREVIOUS_SIZE=previous.shape[-1],
        )
        # One matmul over complete rows, which are aligned, gives both directions' gradients as its
        # diagonal blocks.
        blocks = d_from_state.view(batch * time, -1).T @ previous.view(batch * time, -1)
        d_weight = blocks.view(directions, gate_size, directions, -1).diagonal(0, 0, 2)
        return d_from_input, d_weight.permute(2, 0, 1)[..., : hidden + 1], d_keys, d_scorers.sum(0)
