"""The time loops that all cell types share. They process `TILE_ROWS` sequences at a time.

Arrays are [batch, time, directions, features] unless noted, and are indexed by `b`, `t` and `d`.
Direction 1 starts at a sequence's last token.
"""

from typing import Any, NamedTuple

from readers.kernels.matmul.microkernel import TILE_ROWS, matmul_tile
from readers.kernels.matmul.quantization import quantize_row
from readers.kernels.rnn import cpu_cells
from readers.kernels.rnn.cell_type import CellType
from readers.kernels.rnn.cpu_cells import STATE_BLOCK_COUNT, StepAttention
from readers.kernels.simd import (
    LANES,
    copy_elements,
    fill_zeros,
    jit_inline,
    jit_kernel,
    load,
    prefetch,
    store,
)


class AttentionArrays(NamedTuple):
    """A match-LSTM's attention over the question. Other cell types do not read it."""

    question_lengths: Any  # [batch]
    keys: Any  # [batch, directions, question tokens, hidden]
    values: Any  # [batch, directions, question tokens, 4 * hidden]
    score_weight: Any  # [directions, hidden]
    probabilities: Any  # [batch, directions, time, question tokens]; written by the forward pass


class TileBuffers(NamedTuple):
    """Scratch buffers with one row for each sequence of a tile."""

    matmul_input: Any
    quantized_input: Any  # None unless the weight is in int16
    matmul_output: Any
    state: Any  # h and c in the forward pass, and their gradients in the backward pass


@jit_inline
def _get_max_length(lengths: Any, start: int, end: int) -> int:
    max_length = 0
    for b in range(start, end):
        max_length = max(max_length, lengths[b])
    return max_length


@jit_inline
def _get_time_index(step: int, length: int, direction: int) -> int:
    return length - 1 - step if direction else step


@jit_inline
def _recurrent_matmul(inputs: Any, quantized_inputs: Any, weight: Any, output: Any) -> None:
    """Writes `inputs @ weight` to `output`, in int16 unless `quantized_inputs` is None."""
    if quantized_inputs is None:
        matmul_tile(inputs, weight, output)
    else:
        for row in range(TILE_ROWS):
            quantize_row(inputs[row], quantized_inputs[row])
        matmul_tile(quantized_inputs, weight, output)


@jit_inline
def _get_step_attention(attention: AttentionArrays, b: int, d: int, t: int) -> StepAttention:
    return StepAttention(
        keys=attention.keys[b, d, : attention.question_lengths[b]],
        values=attention.values[b, d],
        score_weight=attention.score_weight[d],
        probabilities=attention.probabilities[b, d, t],
    )


@jit_kernel
def scan_forward_kernel(
    cell_type: int,
    input_projection: Any,
    lengths: Any,
    packed_weight: Any,
    attention: AttentionArrays,
    states: Any,
    previous_states: Any,
    saved: Any,
    buffers: TileBuffers,
) -> None:
    """Writes `states`, and in training also `previous_states` and `saved`.

    In inference those two have one time step and no features.
    """
    matmul_input, quantized_input, hidden_projection, state = buffers
    batch_size, time_steps, direction_count, hidden_size = states.shape
    saves_every_step = saved.shape[1] == time_steps
    for d in range(direction_count):
        for tile_start in range(0, batch_size, TILE_ROWS):
            tile_end = min(tile_start + TILE_ROWS, batch_size)
            for row in range(TILE_ROWS):
                fill_zeros(state[row], STATE_BLOCK_COUNT * hidden_size)
                fill_zeros(matmul_input[row], hidden_size)
            for step in range(_get_max_length(lengths, tile_start, tile_end)):
                _recurrent_matmul(
                    matmul_input, quantized_input, packed_weight[d], hidden_projection
                )
                for b in range(tile_start, tile_end):
                    if step >= lengths[b]:
                        continue
                    row = b - tile_start
                    t = _get_time_index(step, lengths[b], d)
                    saved_t = t if saves_every_step else 0
                    if step + 1 < lengths[b]:
                        prefetch(input_projection[b, _get_time_index(step + 1, lengths[b], d), d])
                    copy_elements(
                        matmul_input[row], previous_states[b, saved_t, d], previous_states.shape[3]
                    )
                    step_input = input_projection[b, t, d]
                    step_saved = saved[b, saved_t, d]
                    if cell_type == CellType.MATCH_LSTM:
                        cpu_cells.attention_forward(
                            input_projection=step_input,
                            hidden_projection=hidden_projection[row],
                            saved=step_saved,
                            attention=_get_step_attention(attention, b, d, saved_t),
                            size=hidden_size,
                        )
                    if cell_type == CellType.GRU:
                        cpu_cells.gru_forward(
                            input_projection=step_input,
                            hidden_projection=hidden_projection[row],
                            state=state[row],
                            saved=step_saved,
                            size=hidden_size,
                        )
                    else:
                        cpu_cells.lstm_forward(
                            input_projection=step_input,
                            hidden_projection=hidden_projection[row],
                            state=state[row],
                            saved=step_saved,
                            size=hidden_size,
                        )
                    copy_elements(state[row], matmul_input[row], hidden_size)
                    copy_elements(state[row], states[b, t, d], hidden_size)
        for b in range(batch_size):
            for t in range(lengths[b], time_steps):
                saved_t = t if saves_every_step else 0
                fill_zeros(states[b, t, d], hidden_size)
                fill_zeros(previous_states[b, saved_t, d], previous_states.shape[3])


@jit_kernel
def scan_backward_kernel(
    cell_type: int,
    grad_states: Any,
    lengths: Any,
    packed_transposed_weight: Any,
    attention: AttentionArrays,
    previous_states: Any,
    saved: Any,
    grad_input_projection: Any,
    grad_hidden_projection: Any,
    grad_keys: Any,
    grad_score_weight: Any,
    grad_scores: Any,
    buffers: TileBuffers,
) -> None:
    """Writes the projections' gradients, and adds to `grad_keys` and `grad_score_weight`.

    Except for a GRU, the projections' gradients must be the same array. `grad_scores`
    [question tokens] is a scratch buffer.
    """
    matmul_input, quantized_input, grad_recurrent, grad_state = buffers
    batch_size, time_steps, direction_count, hidden_size = grad_states.shape
    projection_size = grad_input_projection.shape[3]
    for d in range(direction_count):
        for tile_start in range(0, batch_size, TILE_ROWS):
            tile_end = min(tile_start + TILE_ROWS, batch_size)
            for row in range(TILE_ROWS):
                fill_zeros(grad_state[row], STATE_BLOCK_COUNT * hidden_size)
                fill_zeros(matmul_input[row], projection_size)
            for step in range(_get_max_length(lengths, tile_start, tile_end) - 1, -1, -1):
                _recurrent_matmul(
                    matmul_input, quantized_input, packed_transposed_weight[d], grad_recurrent
                )
                for b in range(tile_start, tile_end):
                    if step >= lengths[b]:
                        continue
                    row = b - tile_start
                    t = _get_time_index(step, lengths[b], d)
                    if step > 0:
                        next_t = _get_time_index(step - 1, lengths[b], d)
                        prefetch(saved[b, next_t, d])
                        prefetch(grad_states[b, next_t, d])
                    step_grad_state = grad_state[row]
                    step_saved = saved[b, t, d]
                    step_grad_input = grad_input_projection[b, t, d]
                    for i in range(0, hidden_size, LANES):
                        count = hidden_size - i
                        grad_output = load(grad_states[b, t, d], i, count)
                        incoming = grad_output + load(grad_recurrent[row], i, count)
                        store(step_grad_state, i, count, load(step_grad_state, i, count) + incoming)
                    if cell_type == CellType.GRU:
                        cpu_cells.gru_backward(
                            saved=step_saved,
                            previous_hidden=previous_states[b, t, d],
                            grad_state=step_grad_state,
                            grad_input_projection=step_grad_input,
                            grad_hidden_projection=matmul_input[row],
                            size=hidden_size,
                        )
                        copy_elements(
                            matmul_input[row], grad_hidden_projection[b, t, d], projection_size
                        )
                        continue
                    cpu_cells.lstm_backward(
                        saved=step_saved,
                        grad_state=step_grad_state,
                        grad_projection=matmul_input[row],
                        size=hidden_size,
                    )
                    if cell_type == CellType.MATCH_LSTM:
                        cpu_cells.attention_backward(
                            saved=step_saved,
                            attention=_get_step_attention(attention, b, d, t),
                            grad_projection=matmul_input[row],
                            grad_keys=grad_keys[b, d],
                            grad_score_weight=grad_score_weight[d],
                            grad_scores=grad_scores,
                            size=hidden_size,
                        )
                    copy_elements(matmul_input[row], step_grad_input, projection_size)
        for b in range(batch_size):
            for t in range(lengths[b], time_steps):
                fill_zeros(grad_input_projection[b, t, d], projection_size)
                fill_zeros(grad_hidden_projection[b, t, d], projection_size)
