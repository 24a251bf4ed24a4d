"""Recurrent layers over padded batches: a fused scan on a CPU or a GPU, with torch's weights."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from readers.kernels.rnn.cell_type import CellType
from readers.kernels.rnn.cudnn import run_cudnn_rnn
from readers.kernels.rnn.function import fused_rnn_scan, is_scan_supported
from readers.layers.fusion import ConcatInputs, concat_linear, concatenate


class FusedModule(nn.Module):
    """A layer with a fused implementation beside its reference one."""

    fused = True


def disable_fused_kernels(model: nn.Module) -> None:
    """Makes every layer of `model` use its reference implementation."""
    for module in model.modules():
        if isinstance(module, FusedModule):
            module.fused = False


class _RecurrentLayer(FusedModule):
    torch_layer: ClassVar[type[nn.GRU] | type[nn.LSTM]]

    def __init__(self, width: int, hidden: int, bidirectional: bool = True) -> None:
        super().__init__()
        self.rnn = self.torch_layer(width, hidden, batch_first=True, bidirectional=bidirectional)

    def forward(self, x: ConcatInputs, lengths: Tensor) -> Tensor:
        """Returns the states [batch, time, directions * hidden], which are zero on padding.

        `x` is [batch, time, width], or parts to concatenate. `lengths` is a `Text`'s, [batch].
        """
        if self.fused and is_scan_supported(next(self.parameters()), self.rnn.hidden_size):
            return self._run_fused_scan(x, lengths)
        x = concatenate(x)
        if self.fused:
            return run_cudnn_rnn(self.rnn, x, lengths)
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        states, _ = self.rnn(packed)
        return pad_packed_sequence(states, batch_first=True, total_length=x.shape[1])[0]

    def _run_fused_scan(self, x: ConcatInputs, lengths: Tensor) -> Tensor:
        by_direction = zip(*self.rnn.all_weights, strict=True)
        input_weights, state_weights, input_biases, state_biases = by_direction
        gates = concat_linear(x, torch.cat(input_weights), torch.cat(input_biases))
        states = fused_rnn_scan(
            CellType[self.rnn.mode],
            gates=gates.unflatten(-1, (len(input_weights), -1)),
            lengths=lengths,
            weight=torch.stack(state_weights),
            bias=torch.stack(state_biases),
        )
        return states.flatten(2)


class GRU(_RecurrentLayer):
    """`GRU(width, hidden, bidirectional=True)`, with the parameters of `torch.nn.GRU`."""

    torch_layer = nn.GRU


class LSTM(_RecurrentLayer):
    """`LSTM(width, hidden, bidirectional=True)`, with the parameters of `torch.nn.LSTM`."""

    torch_layer = nn.LSTM


def final_states(states: Tensor, lengths: Tensor) -> Tensor:
    """Returns [batch, 2 * hidden]: the last state of each direction of a bidirectional layer."""
    width = states.shape[-1]
    last = (lengths - 1).to(states.device, non_blocking=True)
    is_forward = torch.arange(width, device=states.device) < width // 2
    return states.gather(1, last[:, None, None] * is_forward).squeeze(1)
