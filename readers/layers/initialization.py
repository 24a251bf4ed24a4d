"""Initializers under which a word attends to itself in the question from the first step.

With torch's default weights, recurrent states are small and depend mostly on their context, so
attention starts almost uniform and a short training is spent on learning to match words. No
initializer here changes a layer's equations.
"""

from typing import Annotated, Literal

import torch
from torch import nn

from readers.interface import Added
from readers.layers.recurrent import GRU

# The type of a reader's `initialization` setting. "random" keeps torch's recurrent weights.
Initialization = Annotated[Literal["aligned", "random"], Added(previous="random")]

_ENCODER_FORGET_BIAS = -1.5  # an LSTM keeps σ(bias) of its previous cell state
_ENCODER_UPDATE_BIAS = -1  # a GRU keeps σ(bias) of its previous state
_ENCODER_WORD_GAIN = 2
_IDENTITY_UPDATE_BIAS = -2
_IDENTITY_GAIN = 1.3  # compensates for tanh and the update gate
_DAMPING_GAIN = 0.2
_OPEN_GATE_BIAS = 1.5  # σ(1.5) is 0.82
_DISTANCE_PROJECTION_GAIN = 1.7
_DISTANCE_BIAS = 0.7  # tanh is most concave near this value
_DISTANCE_TOTAL_WEIGHT = 40


@torch.no_grad()
def init_word_dominant_gru(layer: GRU, word_columns: int) -> None:
    """Makes each state depend mostly on the first `word_columns` inputs of its own token."""
    for input_weight, _, input_bias, _ in layer.rnn.all_weights:
        _, update_bias, _ = input_bias.chunk(3)
        _, _, candidate_weight = input_weight.chunk(3)
        update_bias.fill_(_ENCODER_UPDATE_BIAS)
        candidate_weight[:, :word_columns] *= _ENCODER_WORD_GAIN
        candidate_weight[:, word_columns:] *= _DAMPING_GAIN


@torch.no_grad()
def init_near_identity_gru(layer: GRU) -> None:
    """Makes each direction approximately copy its half of an input of size 2 * hidden."""
    for direction, (input_weight, state_weight, input_bias, _) in enumerate(layer.rnn.all_weights):
        _, update_bias, _ = input_bias.chunk(3)
        _, _, candidate_weight = input_weight.chunk(3)
        _, _, candidate_state_weight = state_weight.chunk(3)
        update_bias.fill_(_IDENTITY_UPDATE_BIAS)
        candidate_weight *= _DAMPING_GAIN
        candidate_state_weight *= _DAMPING_GAIN
        candidate_weight.chunk(2, 1)[direction].diagonal().add_(_IDENTITY_GAIN)


def init_word_dominant_lstm(layer: nn.Module, gain: float) -> None:
    """Makes each state of the LSTMs in `layer` depend mostly on its own token.

    `gain` multiplies the candidate's input weights, and so sets how sharp attention starts.
    """
    _init_lstm_gates(layer, gain=gain, forget_bias=_ENCODER_FORGET_BIAS)


def init_open_lstm(layer: nn.Module, gain: float) -> None:
    """Opens the gates of the LSTMs in `layer`, so that it does not attenuate a match.

    It is for the layers after the attention. `gain` multiplies the candidate's input weights.
    """
    _init_lstm_gates(layer, gain=gain, forget_bias=0)


@torch.no_grad()
def _init_lstm_gates(layer: nn.Module, *, gain: float, forget_bias: float) -> None:
    """Sets every `weight_ih*` and `bias_ih*` in `layer`, whose blocks are in torch's order.

    That order is input gate, forget gate, candidate and, if there is one, output gate.
    """
    for module in layer.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if not name.startswith(("weight_ih", "bias_ih")):
                continue
            input_gate, forget_gate, candidate, *output_gate = parameter.split(module.hidden_size)
            if name.startswith("weight_ih"):
                candidate.mul_(gain)
            else:
                forget_gate.fill_(forget_bias)
                for gate in input_gate, *output_gate:
                    gate.fill_(_OPEN_GATE_BIAS)


@torch.no_grad()
def init_attention_as_distance(*, key: nn.Linear, query: nn.Linear, scorer: nn.Linear) -> None:
    """Makes `scorer(tanh(key(q) + query(p)))` decrease with the distance between p and q.

    The two projections are opposite, so tanh sees a projection of q - p plus a bias. Rows come in
    opposite pairs and tanh is concave at the bias, so each pair's sum is largest at q = p.
    """
    hidden_size, input_size = key.weight.shape
    rows = torch.randn((hidden_size + 1) // 2, input_size)
    rows = rows * _DISTANCE_PROJECTION_GAIN / input_size**0.5
    key.weight.copy_(torch.cat([rows, -rows])[:hidden_size])
    query.weight.copy_(-key.weight)
    query.bias.fill_(_DISTANCE_BIAS)
    scorer.weight.fill_(_DISTANCE_TOTAL_WEIGHT / hidden_size)
