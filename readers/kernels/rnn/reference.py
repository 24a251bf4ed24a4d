"""The recurrent scan in plain PyTorch, one sequence and one time step at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from readers.kernels.rnn.cell_type import CellType


def _step_gru(input_projection: Tensor, hidden_projection: Tensor, hidden: Tensor) -> Tensor:
    input_reset, input_update, input_candidate = input_projection.chunk(3)
    hidden_reset, hidden_update, hidden_candidate = hidden_projection.chunk(3)
    reset_gate = torch.sigmoid(input_reset + hidden_reset)
    update_gate = torch.sigmoid(input_update + hidden_update)
    candidate = torch.tanh(input_candidate + reset_gate * hidden_candidate)
    return (1 - update_gate) * candidate + update_gate * hidden


def _step_lstm(preactivations: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    input_gate, forget_gate, candidate, output_gate = preactivations.chunk(4)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


def _add_attention(
    preactivations: Tensor, memory: Sequence[Tensor], index: int, direction: int
) -> Tensor:
    """Returns the four gates' pre-activations, plus the values that the fifth block attends to."""
    question_lengths, keys, values, score_weight = memory
    gates, query = preactivations.split([values.shape[-1], keys.shape[-1]])
    question_length = int(question_lengths[index])
    scores = torch.tanh(keys[index, direction, :question_length] + query) @ score_weight[direction]
    return gates + scores.softmax(0) @ values[index, direction, :question_length]


def rnn_scan_reference(
    cell_type: CellType,
    input_projection: Tensor,
    lengths: Tensor,
    weight: Tensor,
    bias: Tensor,
    memory: Sequence[Tensor] = (),
) -> Tensor:
    """Returns the states [batch, time, directions, hidden], which are zero on padding.

    The parameters are those of `fused_rnn_scan`. Only a match-LSTM has an attention `memory`.
    """
    _, time_steps, direction_count, _ = input_projection.shape

    def scan_sequence(index: int, direction: int) -> Tensor:
        length = int(lengths[index])
        hidden = weight.new_zeros(weight.shape[-1])
        cell = torch.zeros_like(hidden)
        states = {}
        for t in reversed(range(length)) if direction else range(length):
            step_input = input_projection[index, t, direction]
            hidden_projection = linear(hidden, weight[direction], bias[direction])
            if cell_type == CellType.GRU:
                hidden = _step_gru(step_input, hidden_projection, hidden)
            else:
                preactivations = step_input + hidden_projection
                if cell_type == CellType.MATCH_LSTM:
                    preactivations = _add_attention(preactivations, memory, index, direction)
                hidden, cell = _step_lstm(preactivations, cell)
            states[t] = hidden
        return pad(torch.stack([states[t] for t in range(length)]), (0, 0, 0, time_steps - length))

    sequences = [
        torch.stack([scan_sequence(index, direction) for direction in range(direction_count)], 1)
        for index in range(len(lengths))
    ]
    return torch.stack(sequences)
