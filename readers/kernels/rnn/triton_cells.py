"""One step of a GRU or an LSTM, and its gradient, in Triton. They compute what `cpu_cells` does.

Gates are tuples of equally shaped float32 blocks, in torch's order.
"""

from typing import Any

import triton
import triton.language as tl


@triton.jit
def tanh(x: tl.tensor) -> Any:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def gru_step(from_input: tl.tuple, from_state: tl.tuple, state: tl.tensor) -> Any:
    """Returns the next state, and the activations that `gru_step_backward` needs."""
    reset_gate = tl.sigmoid(from_input[0] + from_state[0])
    update_gate = tl.sigmoid(from_input[1] + from_state[1])
    candidate = tanh(from_input[2] + reset_gate * from_state[2])
    next_state = candidate + update_gate * (state - candidate)
    return next_state, (reset_gate, update_gate, from_state[2], candidate)


@triton.jit
def gru_step_backward(d_state: tl.tensor, activations: tl.tuple, previous_state: tl.tensor) -> Any:
    """Returns the gradients of `from_input`, of `from_state`, and of `state` by its direct path."""
    reset_gate, update_gate, hidden_candidate, candidate = activations
    d_candidate = d_state * (1 - update_gate) * (1 - candidate * candidate)
    d_reset = d_candidate * hidden_candidate * reset_gate * (1 - reset_gate)
    d_update = d_state * (previous_state - candidate) * update_gate * (1 - update_gate)
    d_from_input = d_reset, d_update, d_candidate
    d_from_state = d_reset, d_update, d_candidate * reset_gate
    return d_from_input, d_from_state, d_state * update_gate


@triton.jit
def lstm_step(gates: tl.tuple, cell: tl.tensor) -> Any:
    """Returns the next state, the next cell, and the activations for `lstm_step_backward`."""
    input_gate = tl.sigmoid(gates[0])
    forget_gate = tl.sigmoid(gates[1])
    candidate = tanh(gates[2])
    output_gate = tl.sigmoid(gates[3])
    retained_cell = forget_gate * cell
    next_cell = retained_cell + input_gate * candidate
    tanh_cell = tanh(next_cell)
    activations = input_gate, forget_gate, candidate, output_gate, retained_cell, tanh_cell
    return output_gate * tanh_cell, next_cell, activations


@triton.jit
def lstm_step_backward(d_state: tl.tensor, d_next_cell: tl.tensor, activations: tl.tuple) -> Any:
    """Returns the gradients of the gates, and of the cell before the step."""
    input_gate, forget_gate, candidate, output_gate, retained_cell, tanh_cell = activations
    d_cell = d_next_cell + d_state * output_gate * (1 - tanh_cell * tanh_cell)
    d_gates = (
        d_cell * candidate * input_gate * (1 - input_gate),
        d_cell * retained_cell * (1 - forget_gate),
        d_cell * input_gate * (1 - candidate * candidate),
        d_state * tanh_cell * output_gate * (1 - output_gate),
    )
    return d_gates, d_cell * forget_gate
