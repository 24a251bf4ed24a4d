import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from readers import Inputs
from readers.layers.match import LSTMWithoutOutputGate, MatchLSTM
from readers.match_lstm import MATCH_LSTM
from tests.helpers.batches import (
    collate_all,
    compute_values_and_gradients,
    make_collator,
    make_example,
)


def build_saturated_lstm(layer):
    """Returns an `nn.LSTM` with the weights of `layer`, and an output gate of 1."""
    hidden_size = layer.hidden_size
    input_size = layer.cells[0].weight_ih.shape[1]
    lstm = nn.LSTM(input_size, hidden_size, batch_first=True, bidirectional=len(layer.cells) == 2)
    with torch.no_grad():
        for cell, parameters in zip(layer.cells, lstm.all_weights, strict=True):
            weight_ih, weight_hh, bias_ih, bias_hh = (parameter.zero_() for parameter in parameters)
            weight_ih[:-hidden_size] = cell.weight_ih
            weight_hh[:-hidden_size] = cell.weight_hh
            bias_ih[:-hidden_size] = cell.bias_ih
            bias_hh[-hidden_size:] = 100
    return lstm


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("is_bidirectional", [True, False])
def test_lstm_without_output_gate_equals_torch_lstm_with_a_saturated_gate(
    is_fused, is_bidirectional
):
    torch.manual_seed(0)
    layer = LSTMWithoutOutputGate(7, 11, bidirectional=is_bidirectional)
    layer.fused = is_fused
    lengths = torch.tensor([5, 1, 8])
    x = torch.randn(3, 9, 7, requires_grad=True)
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    packed_states, _ = build_saturated_lstm(layer)(packed)
    expected, _ = pad_packed_sequence(packed_states, batch_first=True, total_length=9)
    torch.testing.assert_close(
        compute_values_and_gradients(layer(x, lengths), x),
        compute_values_and_gradients(expected, x),
        atol=5e-5,
        rtol=1e-4,
    )


@pytest.mark.parametrize("is_fused", [True, False])
def test_shared_cell_gives_mirrored_states_on_a_reversed_passage(is_fused):
    batch = collate_all(make_collator([make_example("a b c", "d e f g h")]))
    torch.manual_seed(0)
    layer = MatchLSTM(6, 10, shared_cell=True)
    layer.fused = is_fused
    h_p = torch.randn(1, 5, 6)
    h_q = torch.randn(1, 3, 6)
    forward_states, _ = layer(h_p, h_q, batch.passage, batch.question).chunk(2, -1)
    _, backward_states = layer(h_p.flip(1), h_q, batch.passage, batch.question).chunk(2, -1)
    torch.testing.assert_close(backward_states.flip(1), forward_states)


def test_default_reader_has_the_published_parameter_count():
    inputs = Inputs(vector_width=300, pos_tags=1, entity_types=1, question_types=1)
    reader = MATCH_LSTM.model(MATCH_LSTM.config, inputs)
    parameter_count = sum(parameter.numel() for parameter in reader.parameters())
    assert round(parameter_count / 1e6, 1) == 1.4
