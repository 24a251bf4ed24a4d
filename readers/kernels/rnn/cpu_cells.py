"""One time step of one sequence for each cell type, forward and backward.

Every array is one-dimensional, and consists of blocks of `size` (the hidden size) elements.

Forward:
    input_projection, hidden_projection: the two terms of the gates' pre-activations, in torch's
        gate order. `hidden_projection` is overwritten with the activations.
    state: h, then the LSTM's c. It is updated in place.
    saved: receives the activations that the backward step needs. It is empty in inference.

Backward:
    grad_state: on entry, the gradient of the new state. On return, the gradient of the previous
        state, without the term that flows through the recurrent matmul.
    grad_input_projection, grad_hidden_projection: receive the gradients of the two projections.
"""

import math
from typing import Any, NamedTuple

from readers.kernels.simd import (
    LANES,
    copy_elements,
    jit_inline,
    load,
    reduce_sum,
    sigmoid,
    store,
    tanh,
    zeros,
)

# Blocks of a GRU's projections. `saved` starts with the same blocks of `hidden_projection`.
_GRU_RESET = 0
_GRU_UPDATE = 1
_GRU_CANDIDATE = 2
_GRU_GATE_COUNT = 3
_GRU_SAVED_CANDIDATE = 3

# Blocks of an LSTM's projections. `saved` starts with the activations of its gates.
_LSTM_INPUT = 0
_LSTM_FORGET = 1
_LSTM_CANDIDATE = 2
_LSTM_OUTPUT = 3
_LSTM_GATE_COUNT = 4
_LSTM_SAVED_RETAINED_CELL = 4  # the forget gate times the previous c
_LSTM_SAVED_TANH_CELL = 5

# A match-LSTM has one more block in each, for the attention query.
_MATCH_QUERY = 4
_MATCH_SAVED_QUERY = 6

# Blocks of `state` and `grad_state`. h is block 0, and is addressed without an offset.
_STATE_CELL = 1
STATE_BLOCK_COUNT = 2


class StepAttention(NamedTuple):
    """A match-LSTM's attention for one step of one sequence."""

    keys: Any  # [question length, size]
    values: Any  # [at least question length, 4 * size]
    score_weight: Any  # [size]
    probabilities: Any  # [at least question length]; written by the forward step


@jit_inline
def _apply_sigmoid_gates(input_projection: Any, gates: Any, start: int, end: int) -> None:
    """Sets `gates[start:end]` to σ(input_projection + gates).

    In a separate loop, the sigmoids have no data dependencies and are pipelined.
    """
    for i in range(start, end, LANES):
        preactivation = load(input_projection, i, end - i) + load(gates, i, end - i)
        store(gates, i, end - i, sigmoid(preactivation))


@jit_inline
def gru_forward(
    input_projection: Any, hidden_projection: Any, state: Any, saved: Any, size: int
) -> None:
    """Advances `state` by one GRU step."""
    gates = hidden_projection
    _apply_sigmoid_gates(input_projection, gates, _GRU_RESET * size, _GRU_CANDIDATE * size)
    for i in range(0, size, LANES):
        count = size - i
        input_candidate = load(input_projection, _GRU_CANDIDATE * size + i, count)
        reset_gate = load(gates, _GRU_RESET * size + i, count)
        hidden_candidate = load(gates, _GRU_CANDIDATE * size + i, count)
        candidate = tanh(input_candidate + reset_gate * hidden_candidate)
        update_gate = load(gates, _GRU_UPDATE * size + i, count)
        store(state, i, count, candidate + update_gate * (load(state, i, count) - candidate))
        if len(saved):
            store(saved, _GRU_SAVED_CANDIDATE * size + i, count, candidate)
    if len(saved):
        copy_elements(gates, saved, _GRU_GATE_COUNT * size)


@jit_inline
def gru_backward(
    saved: Any,
    previous_hidden: Any,
    grad_state: Any,
    grad_input_projection: Any,
    grad_hidden_projection: Any,
    size: int,
) -> None:
    """Backpropagates `grad_state` through the GRU step that started from `previous_hidden`."""
    for i in range(0, size, LANES):
        count = size - i
        reset_gate = load(saved, _GRU_RESET * size + i, count)
        update_gate = load(saved, _GRU_UPDATE * size + i, count)
        hidden_candidate = load(saved, _GRU_CANDIDATE * size + i, count)
        candidate = load(saved, _GRU_SAVED_CANDIDATE * size + i, count)
        grad_hidden = load(grad_state, i, count)
        grad_candidate = grad_hidden * (1.0 - update_gate) * (1.0 - candidate * candidate)
        difference = load(previous_hidden, i, count) - candidate
        grad_update = grad_hidden * difference * update_gate * (1.0 - update_gate)
        grad_reset = grad_candidate * hidden_candidate * reset_gate * (1.0 - reset_gate)
        store(grad_state, i, count, grad_hidden * update_gate)
        store(grad_input_projection, _GRU_RESET * size + i, count, grad_reset)
        store(grad_input_projection, _GRU_UPDATE * size + i, count, grad_update)
        store(grad_input_projection, _GRU_CANDIDATE * size + i, count, grad_candidate)
        store(grad_hidden_projection, _GRU_RESET * size + i, count, grad_reset)
        store(grad_hidden_projection, _GRU_UPDATE * size + i, count, grad_update)
        store(grad_hidden_projection, _GRU_CANDIDATE * size + i, count, grad_candidate * reset_gate)


@jit_inline
def lstm_forward(
    input_projection: Any, hidden_projection: Any, state: Any, saved: Any, size: int
) -> None:
    """Advances `state` by one LSTM step."""
    gates = hidden_projection
    _apply_sigmoid_gates(input_projection, gates, _LSTM_INPUT * size, _LSTM_CANDIDATE * size)
    _apply_sigmoid_gates(input_projection, gates, _LSTM_OUTPUT * size, _LSTM_GATE_COUNT * size)
    for i in range(0, size, LANES):
        count = size - i
        offset = _LSTM_CANDIDATE * size + i
        preactivation = load(input_projection, offset, count) + load(gates, offset, count)
        store(gates, offset, count, tanh(preactivation))
    for i in range(0, size, LANES):
        count = size - i
        forget_gate = load(gates, _LSTM_FORGET * size + i, count)
        retained_cell = forget_gate * load(state, _STATE_CELL * size + i, count)
        input_gate = load(gates, _LSTM_INPUT * size + i, count)
        candidate = load(gates, _LSTM_CANDIDATE * size + i, count)
        cell = retained_cell + input_gate * candidate
        tanh_cell = tanh(cell)
        output_gate = load(gates, _LSTM_OUTPUT * size + i, count)
        store(state, i, count, output_gate * tanh_cell)
        store(state, _STATE_CELL * size + i, count, cell)
        if len(saved):
            store(saved, _LSTM_SAVED_RETAINED_CELL * size + i, count, retained_cell)
            store(saved, _LSTM_SAVED_TANH_CELL * size + i, count, tanh_cell)
    if len(saved):
        copy_elements(gates, saved, _LSTM_GATE_COUNT * size)


@jit_inline
def lstm_backward(saved: Any, grad_state: Any, grad_projection: Any, size: int) -> None:
    """Backpropagates `grad_state` through one LSTM step. Both projections have one gradient."""
    for i in range(0, size, LANES):
        count = size - i
        input_gate = load(saved, _LSTM_INPUT * size + i, count)
        forget_gate = load(saved, _LSTM_FORGET * size + i, count)
        candidate = load(saved, _LSTM_CANDIDATE * size + i, count)
        output_gate = load(saved, _LSTM_OUTPUT * size + i, count)
        retained_cell = load(saved, _LSTM_SAVED_RETAINED_CELL * size + i, count)
        tanh_cell = load(saved, _LSTM_SAVED_TANH_CELL * size + i, count)
        grad_hidden = load(grad_state, i, count)
        grad_cell = load(grad_state, _STATE_CELL * size + i, count)
        grad_cell = grad_cell + grad_hidden * output_gate * (1.0 - tanh_cell * tanh_cell)
        store(grad_state, i, count, 0.0)
        store(grad_state, _STATE_CELL * size + i, count, grad_cell * forget_gate)
        grad_input_gate = grad_cell * candidate * input_gate * (1.0 - input_gate)
        store(grad_projection, _LSTM_INPUT * size + i, count, grad_input_gate)
        grad_forget_gate = grad_cell * retained_cell * (1.0 - forget_gate)
        store(grad_projection, _LSTM_FORGET * size + i, count, grad_forget_gate)
        grad_candidate = grad_cell * input_gate * (1.0 - candidate * candidate)
        store(grad_projection, _LSTM_CANDIDATE * size + i, count, grad_candidate)
        grad_output_gate = grad_hidden * tanh_cell * output_gate * (1.0 - output_gate)
        store(grad_projection, _LSTM_OUTPUT * size + i, count, grad_output_gate)


@jit_inline
def attention_forward(
    input_projection: Any, hidden_projection: Any, saved: Any, attention: StepAttention, size: int
) -> None:
    """Writes `attention.probabilities`, and adds the attended values to `hidden_projection`."""
    keys, values, score_weight, probabilities = attention
    for i in range(0, size, LANES):
        count = size - i
        offset = _MATCH_QUERY * size + i
        query = load(input_projection, offset, count) + load(hidden_projection, offset, count)
        store(hidden_projection, offset, count, query)
        if len(saved):
            store(saved, _MATCH_SAVED_QUERY * size + i, count, query)

    max_score = -math.inf
    for token in range(len(keys)):
        score = zeros()
        for i in range(0, size, LANES):
            count = size - i
            key = load(keys[token], i, count)
            activation = tanh(key + load(hidden_projection, _MATCH_QUERY * size + i, count))
            score = score + load(score_weight, i, count) * activation
        probabilities[token] = reduce_sum(score)
        max_score = max(max_score, probabilities[token])

    normalizer = 0.0
    for token in range(len(keys)):
        probabilities[token] = math.exp(probabilities[token] - max_score)
        normalizer += probabilities[token]
    for token in range(len(keys)):
        probabilities[token] /= normalizer

    for i in range(0, _LSTM_GATE_COUNT * size, LANES):
        count = _LSTM_GATE_COUNT * size - i
        gates = load(hidden_projection, i, count)
        for token in range(len(keys)):
            gates = gates + probabilities[token] * load(values[token], i, count)
        store(hidden_projection, i, count, gates)


@jit_inline
def attention_backward(
    saved: Any,
    attention: StepAttention,
    grad_projection: Any,
    grad_keys: Any,
    grad_score_weight: Any,
    grad_scores: Any,
    size: int,
) -> None:
    """Backpropagates the gate blocks of `grad_projection` through the attention.

    Writes its query block, and accumulates into `grad_keys` and `grad_score_weight`.
    `grad_scores` [at least question length] is a scratch buffer.
    """
    keys, values, score_weight, probabilities = attention
    mean_gradient = 0.0
    for token in range(len(keys)):
        dot_product = zeros()
        for i in range(0, _LSTM_GATE_COUNT * size, LANES):
            count = _LSTM_GATE_COUNT * size - i
            grad_gates = load(grad_projection, i, count)
            dot_product = dot_product + grad_gates * load(values[token], i, count)
        grad_scores[token] = reduce_sum(dot_product)
        mean_gradient += probabilities[token] * grad_scores[token]
    for token in range(len(keys)):
        grad_scores[token] = probabilities[token] * (grad_scores[token] - mean_gradient)

    for i in range(0, size, LANES):
        count = size - i
        query = load(saved, _MATCH_SAVED_QUERY * size + i, count)
        weight = load(score_weight, i, count)
        grad_query = zeros()
        grad_weight = load(grad_score_weight, i, count)
        for token in range(len(keys)):
            activation = tanh(load(keys[token], i, count) + query)
            grad_preactivation = grad_scores[token] * weight * (1.0 - activation * activation)
            store(grad_keys[token], i, count, load(grad_keys[token], i, count) + grad_preactivation)
            grad_query = grad_query + grad_preactivation
            grad_weight = grad_weight + grad_scores[token] * activation
        store(grad_projection, _MATCH_QUERY * size + i, count, grad_query)
        store(grad_score_weight, i, count, grad_weight)
