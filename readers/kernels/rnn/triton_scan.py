"""The loop over time on a GPU, in Triton. A program takes one sequence in one direction.

Activations are [batch, time, directions, blocks * HIDDEN], and a vector of BLOCK_H lanes holds one
block. A program's threads exchange a matmul's operand through two buffers that alternate, so that
a step needs only one barrier.
"""

# Triton builds tuples as it compiles, so their lengths depend on the cell type.
# mypy: disable-error-code="assignment, misc"

from typing import Any

import triton
import triton.language as tl

from readers.kernels.rnn.triton_attention import attend, attend_backward
from readers.kernels.rnn.triton_cells import (
    gru_step,
    gru_step_backward,
    lstm_step,
    lstm_step_backward,
)

_LSTM_GATES = tl.constexpr(4)  # a match-LSTM's query is one more gate after these
_LSTM_ACTIVATIONS = tl.constexpr(6)  # and one more saved block after these
_kernel = triton.jit(do_not_specialize=["time", "max_word_count"])


@triton.jit
def _load_blocks(
    pointer: tl.tensor, units: tl.tensor, HIDDEN: tl.constexpr, COUNT: tl.constexpr
) -> Any:
    blocks = ()
    for index in tl.static_range(COUNT):
        blocks += (tl.load(pointer + index * HIDDEN + units, units < HIDDEN, 0).to(tl.float32),)
    return blocks


@triton.jit
def _store_blocks(
    pointer: tl.tensor, blocks: tl.tuple, units: tl.tensor, HIDDEN: tl.constexpr
) -> None:
    for index in tl.static_range(len(blocks)):
        tl.store(pointer + index * HIDDEN + units, blocks[index], units < HIDDEN)


@triton.jit
def _matvec(
    weight_ptr: tl.tensor,
    operand_ptr: tl.tensor,
    units: tl.tensor,
    HIDDEN: tl.constexpr,
    OUTPUT_SIZE: tl.constexpr,
    OPERAND_SIZE: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> Any:
    """Returns HIDDEN rows of a tiled weight times the operand. A row's sum stays in two threads."""
    columns = tl.arange(0, BLOCK_K)[None, :]
    tile_ptr = weight_ptr + units[:, None] * BLOCK_K + columns
    sums = tl.zeros(tile_ptr.shape, tl.float32)
    for first in tl.static_range(0, OPERAND_SIZE, BLOCK_K):
        tile = tl.load(tile_ptr + first * OUTPUT_SIZE, units[:, None] < HIDDEN, 0).to(tl.float32)
        sums += tile * tl.load(operand_ptr + first + columns)
    return tl.sum(sums, 1)


@triton.jit
def _get_program_ids() -> Any:
    """Returns this program's sequence, its direction, and its index among all the programs."""
    sequence = tl.program_id(0).to(tl.int64)
    direction = tl.program_id(1)
    return sequence, direction, sequence * tl.num_programs(1) + direction


@triton.jit
def _locate_step(step: tl.tensor, length: tl.tensor, time: tl.tensor) -> Any:
    """Returns a step's row in the activations, and its row in the attention weights."""
    sequence, direction, program = _get_program_ids()
    token = tl.where(direction == 0, step, length - 1 - step)
    return (sequence * time + token) * tl.num_programs(1) + direction, program * time + token


@triton.jit
def _select_memory(
    pointers: tl.tuple, max_word_count: tl.tensor, units: tl.tensor, HIDDEN: tl.constexpr
) -> Any:
    """Returns this program's part of the attention memory, as `triton_attention` takes it."""
    sequence, direction, program = _get_program_ids()
    word_counts_ptr, keys_ptr, values_ptr, scorer_ptr, scratch_ptr = pointers
    first_word = program * max_word_count
    return (
        tl.load(word_counts_ptr + sequence).to(tl.int32),
        keys_ptr + first_word * HIDDEN,
        values_ptr + first_word * _LSTM_GATES * HIDDEN,
        _load_blocks(scorer_ptr + direction * HIDDEN, units, HIDDEN, 1)[0],
        scratch_ptr + first_word,
    )


@_kernel
def scan_forward_kernel(
    gates_ptr: tl.tensor,
    states_ptr: tl.tensor,
    attention_ptr: tl.tensor,
    previous_ptr: tl.tensor,
    saved_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    word_counts_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    values_ptr: tl.tensor,
    scorer_ptr: tl.tensor,
    operands_ptr: tl.tensor,
    scratch_ptr: tl.tensor,
    time: tl.tensor,
    max_word_count: tl.tensor,
    HIDDEN: tl.constexpr,
    GATE_COUNT: tl.constexpr,
    IS_GRU: tl.constexpr,
    HAS_ATTENTION: tl.constexpr,
    OPERAND_SIZE: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """The attention, previous and saved pointers are None if there will be no backward pass."""
    sequence, direction, program = _get_program_ids()
    units = tl.arange(0, BLOCK_H)
    length = tl.load(lengths_ptr + sequence).to(tl.int32)
    weight_ptr += direction * OPERAND_SIZE * GATE_COUNT * HIDDEN
    operands_ptr += program * 2 * OPERAND_SIZE
    tl.store(operands_ptr + HIDDEN + OPERAND_SIZE * tl.arange(0, 2), 1.0)  # the bias's input
    if HAS_ATTENTION:
        pointers = word_counts_ptr, keys_ptr, values_ptr, scorer_ptr, scratch_ptr
        memory = _select_memory(pointers, max_word_count, units, HIDDEN)
    state = tl.zeros((BLOCK_H,), tl.float32)
    cell = tl.zeros((BLOCK_H,), tl.float32)

    for step in range(length):
        row, attention_row = _locate_step(step, length, time)
        from_input = _load_blocks(gates_ptr + row * GATE_COUNT * HIDDEN, units, HIDDEN, GATE_COUNT)
        tl.debug_barrier()
        from_state = ()
        for gate in tl.static_range(GATE_COUNT):
            from_state += (
                _matvec(
                    weight_ptr + gate * HIDDEN * BLOCK_K,
                    operands_ptr + step % 2 * OPERAND_SIZE,
                    units,
                    HIDDEN=HIDDEN,
                    OUTPUT_SIZE=GATE_COUNT * HIDDEN,
                    OPERAND_SIZE=OPERAND_SIZE,
                    BLOCK_K=BLOCK_K,
                ),
            )
        previous_state = state
        if IS_GRU:
            state, activations = gru_step(from_input, from_state, state)
        else:
            if HAS_ATTENTION:
                query = from_input[_LSTM_GATES] + from_state[_LSTM_GATES]
                weights_ptr = None
                if saved_ptr is not None:
                    weights_ptr = attention_ptr + attention_row * max_word_count
                from_question = attend(query, memory, weights_ptr, units, HIDDEN)
            gates = ()
            for gate in tl.static_range(_LSTM_GATES):
                preactivation = from_input[gate] + from_state[gate]
                if HAS_ATTENTION:
                    preactivation += from_question[gate]
                gates += (preactivation,)
            state, cell, activations = lstm_step(gates, cell)
            if HAS_ATTENTION:
                activations += (query,)
        _store_blocks(operands_ptr + (step + 1) % 2 * OPERAND_SIZE, (state,), units, HIDDEN)
        _store_blocks(states_ptr + row * HIDDEN, (state,), units, HIDDEN)
        if saved_ptr is not None:
            _store_blocks(saved_ptr + row * len(activations) * HIDDEN, activations, units, HIDDEN)
            _store_blocks(previous_ptr + row * OPERAND_SIZE, (previous_state,), units, HIDDEN)
            tl.store(previous_ptr + row * OPERAND_SIZE + HIDDEN, 1.0)


@_kernel
def scan_backward_kernel(
    d_states_ptr: tl.tensor,
    d_from_input_ptr: tl.tensor,
    d_from_state_ptr: tl.tensor,
    d_keys_ptr: tl.tensor,
    d_scorers_ptr: tl.tensor,
    attention_ptr: tl.tensor,
    previous_ptr: tl.tensor,
    saved_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    word_counts_ptr: tl.tensor,
    keys_ptr: tl.tensor,
    values_ptr: tl.tensor,
    scorer_ptr: tl.tensor,
    operands_ptr: tl.tensor,
    scratch_ptr: tl.tensor,
    time: tl.tensor,
    max_word_count: tl.tensor,
    HIDDEN: tl.constexpr,
    GATE_COUNT: tl.constexpr,
    IS_GRU: tl.constexpr,
    HAS_ATTENTION: tl.constexpr,
    SAVED_COUNT: tl.constexpr,
    PREVIOUS_SIZE: tl.constexpr,
    OPERAND_SIZE: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """The weight is transposed. Only a GRU writes `d_from_state`: an LSTM's is `d_from_input`."""
    sequence, direction, program = _get_program_ids()
    units = tl.arange(0, BLOCK_H)
    length = tl.load(lengths_ptr + sequence).to(tl.int32)
    weight_ptr += direction * OPERAND_SIZE * HIDDEN
    operands_ptr += program * 2 * OPERAND_SIZE
    if HAS_ATTENTION:
        pointers = word_counts_ptr, keys_ptr, values_ptr, scorer_ptr, scratch_ptr
        memory = _select_memory(pointers, max_word_count, units, HIDDEN)
    d_carry = tl.zeros((BLOCK_H,), tl.float32)  # of a GRU's state, or of an LSTM's cell
    d_scorer = tl.zeros((BLOCK_H,), tl.float32)

    for step in range(length):
        row, attention_row = _locate_step(length - 1 - step, length, time)
        d_state = _load_blocks(d_states_ptr + row * HIDDEN, units, HIDDEN, 1)[0]
        saved = _load_blocks(saved_ptr + row * SAVED_COUNT * HIDDEN, units, HIDDEN, SAVED_COUNT)
        if IS_GRU:
            previous_state = _load_blocks(previous_ptr + row * PREVIOUS_SIZE, units, HIDDEN, 1)[0]
        tl.debug_barrier()
        d_state += _matvec(
            weight_ptr,
            operands_ptr + step % 2 * OPERAND_SIZE,
            units,
            HIDDEN=HIDDEN,
            OUTPUT_SIZE=HIDDEN,
            OPERAND_SIZE=OPERAND_SIZE,
            BLOCK_K=BLOCK_K,
        )
        if IS_GRU:
            d_from_input, d_from_state, d_carry = gru_step_backward(
                d_state + d_carry, saved, previous_state
            )
            _store_blocks(d_from_state_ptr + row * GATE_COUNT * HIDDEN, d_from_state, units, HIDDEN)
        else:
            d_from_input, d_carry = lstm_step_backward(d_state, d_carry, saved[:_LSTM_ACTIVATIONS])
            if HAS_ATTENTION:
                d_query, d_scorer_term = attend_backward(
                    saved[_LSTM_ACTIVATIONS],
                    memory,
                    weights_ptr=attention_ptr + attention_row * max_word_count,
                    d_gates=d_from_input,
                    d_keys_ptr=d_keys_ptr + program * max_word_count * HIDDEN,
                    units=units,
                    HIDDEN=HIDDEN,
                )
                d_from_input += (d_query,)
                d_scorer += d_scorer_term
            d_from_state = d_from_input
        _store_blocks(operands_ptr + (step + 1) % 2 * OPERAND_SIZE, d_from_state, units, HIDDEN)
        _store_blocks(d_from_input_ptr + row * GATE_COUNT * HIDDEN, d_from_input, units, HIDDEN)
    if HAS_ATTENTION:
        _store_blocks(d_scorers_ptr + program * HIDDEN, (d_scorer,), units, HIDDEN)
