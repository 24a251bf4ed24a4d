"""The recurrent layers of Wang and Jiang (2016): the preprocessing LSTM and the match-LSTM."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from readers.batch import Text
from readers.kernels.rnn.cell_type import CellType
from readers.kernels.rnn.function import AttentionMemory, fused_rnn_scan, is_scan_supported
from readers.layers.attention import is_recording_attention, masked_softmax, publish_attention
from readers.layers.initialization import init_attention_as_distance
from readers.layers.recurrent import FusedModule

_DIRECTION_COUNT = 2
_SATURATED_GATE_LOGIT = 20.0  # its sigmoid is 1 in float32


def _get_time_steps(length: int, direction: int) -> Sequence[int]:
    """Returns the token indices in the order that `direction` (0 forward, 1 backward) reads."""
    return range(length) if direction == 0 else range(length - 1, -1, -1)


def _stack_parameter(cells: Iterable[nn.Module], name: str) -> Tensor:
    """Returns the parameter `name` of each of `cells`, stacked on a new first axis."""
    return torch.stack([cell.get_parameter(name) for cell in cells])


class LSTMCellWithoutOutputGate(nn.Module):
    """c ← f ∘ c + i ∘ g and h = tanh(c). The rows of the weights are the blocks i, f and g."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.weight_ih = nn.Parameter(torch.empty(3 * hidden_size, input_size))
        self.weight_hh = nn.Parameter(torch.empty(3 * hidden_size, hidden_size))
        self.bias_ih = nn.Parameter(torch.empty(3 * hidden_size))
        bound = hidden_size**-0.5  # as in nn.LSTM
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def forward(self, x: Tensor, c: Tensor) -> Tensor:
        """Returns the next cell state, from x [batch, input_size] and c [batch, hidden_size]."""
        gates = linear(x, self.weight_ih, self.bias_ih) + linear(c.tanh(), self.weight_hh)
        i, f, g = gates.chunk(3, -1)
        return f.sigmoid() * c + i.sigmoid() * g.tanh()


class LSTMWithoutOutputGate(FusedModule):
    """The preprocessing layer of the authors' code. Its arguments are those of `LSTM`."""

    def __init__(self, width: int, hidden: int, bidirectional: bool = True) -> None:
        super().__init__()
        self.hidden_size = hidden
        cell_count = _DIRECTION_COUNT if bidirectional else 1
        self.cells = nn.ModuleList(
            LSTMCellWithoutOutputGate(width, hidden) for _ in range(cell_count)
        )

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Maps x [batch, time, width] to [batch, time, directions * hidden], zero on padding."""
        if self.fused and is_scan_supported(x, self.hidden_size):
            return self._run_fused(x, lengths)
        return self._run_reference(x, lengths)

    def _run_reference(self, x: Tensor, lengths: Tensor) -> Tensor:
        tokens = x.unbind(1)
        length = len(tokens)
        positions = torch.arange(length, device=x.device)
        mask = positions < lengths.to(x.device, non_blocking=True)[:, None]
        outputs = []
        for direction, cell in enumerate(self.cells):
            c = x.new_zeros(len(x), self.hidden_size)
            cell_states = {}
            for t in _get_time_steps(length, direction):
                c = cell(tokens[t], c) * mask[:, t, None]
                cell_states[t] = c
            outputs.append(torch.stack([cell_states[t] for t in range(length)], 1))
        return torch.cat(outputs, -1).tanh()

    def _run_fused(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Runs the LSTM scan with an output gate that is constant at 1."""
        input_weight = _stack_parameter(self.cells, "weight_ih").flatten(0, 1)
        input_bias = _stack_parameter(self.cells, "bias_ih").flatten()
        gates = linear(x, input_weight, input_bias).unflatten(-1, (len(self.cells), -1))
        gates = pad(gates, (0, self.hidden_size), value=_SATURATED_GATE_LOGIT)
        weight = pad(_stack_parameter(self.cells, "weight_hh"), (0, 0, 0, self.hidden_size))
        bias = weight.new_zeros(weight.shape[:2])
        return fused_rnn_scan(CellType.LSTM, gates, lengths, weight=weight, bias=bias).flatten(2)


class MatchLSTM(FusedModule):
    """A bidirectional LSTM with attention inside its recurrence. At each passage token:

        G = tanh(W_q H_q + W_p h_p + W_r h_r + b)     α = softmax(w · G)
        h_r = LSTM([h_p, H_q α], h_r)

    Args:
        width: The size of the passage's and the question's states.
        hidden: The size of each direction's h_r.
        shared_cell: Whether the directions share the LSTM's weights. They always share the
            attention's.
    """

    def __init__(self, width: int, hidden: int, shared_cell: bool = False) -> None:
        super().__init__()
        self.w_q = nn.Linear(width, hidden, bias=False)
        self.w_p = nn.Linear(width, hidden)
        self.w_r = nn.Linear(hidden, hidden, bias=False)
        self.w = nn.Linear(hidden, 1, bias=False)
        cell_count = 1 if shared_cell else _DIRECTION_COUNT
        self.cells = nn.ModuleList(nn.LSTMCell(2 * width, hidden) for _ in range(cell_count))
        init_attention_as_distance(key=self.w_q, query=self.w_p, scorer=self.w)

    def forward(self, h_p: Tensor, h_q: Tensor, passage: Text, question: Text) -> Tensor:
        """Returns the states [batch, time, 2 * hidden], zero on padding.

        `h_p` [batch, time, width] and `h_q` [batch, words, width] are the states of `passage` and
        of `question`.
        """
        # The scan does not return its attention weights.
        is_fused = self.fused and not is_recording_attention()
        if is_fused and is_scan_supported(h_p, self.w_r.in_features):
            return self._run_fused(h_p, h_q, passage, question)
        return self._run_reference(h_p, h_q, passage, question)

    def _get_direction_cells(self) -> list[nn.Module]:
        return [self.cells[0], self.cells[-1]]

    def _run_reference(self, h_p: Tensor, h_q: Tensor, passage: Text, question: Text) -> Tensor:
        keys = self.w_q(h_q)
        queries = self.w_p(h_p).unbind(1)
        tokens = h_p.unbind(1)
        length = len(tokens)
        outputs = []
        for direction, cell in enumerate(self._get_direction_cells()):
            h_r = torch.zeros_like(queries[0])
            c = torch.zeros_like(h_r)
            states = {}
            attention = {}
            for t in _get_time_steps(length, direction):
                g = torch.tanh(keys + (queries[t] + self.w_r(h_r))[:, None])
                attention[t] = masked_softmax(self.w(g).squeeze(-1), question.mask)
                z = torch.cat([tokens[t], (attention[t][:, None] @ h_q).squeeze(1)], -1)
                h_r, c = (state * passage.mask[:, t, None] for state in cell(z, (h_r, c)))
                states[t] = h_r
            outputs.append(torch.stack([states[t] for t in range(length)], 1))
            if is_recording_attention():
                publish_attention(torch.stack([attention[t] for t in range(length)], 1))
        return torch.cat(outputs, -1)

    def _stack_with_query(self, name: str, query_rows: Tensor) -> Tensor:
        """Returns each direction's cell parameter `name`, with `query_rows` appended to it."""
        gate_rows = _stack_parameter(self._get_direction_cells(), name)
        return torch.cat([gate_rows, query_rows.expand(_DIRECTION_COUNT, *query_rows.shape)], 1)

    def _run_fused(self, h_p: Tensor, h_q: Tensor, passage: Text, question: Text) -> Tensor:
        """Runs the scan, with the attention query as a fifth block after the LSTM's gates.

        The projection of H_q α is linear, so each question token is projected once, in advance.
        """
        input_weight = self._stack_with_query("weight_ih", pad(self.w_p.weight, (0, h_q.shape[-1])))
        passage_weight, question_weight = input_weight.chunk(2, -1)
        gates = linear(
            h_p,
            passage_weight.flatten(0, 1),
            self._stack_with_query("bias_ih", self.w_p.bias).flatten(),
        )
        memory = AttentionMemory(
            lengths=question.lengths,
            keys=self.w_q(h_q)[:, None].expand(-1, _DIRECTION_COUNT, -1, -1),
            values=torch.einsum("bwi,dgi->bdwg", h_q, question_weight[:, : -self.w_q.out_features]),
            scorer=self.w.weight.expand(_DIRECTION_COUNT, -1),
        )
        weight = self._stack_with_query("weight_hh", self.w_r.weight)
        bias = self._stack_with_query("bias_hh", torch.zeros_like(self.w_p.bias))
        gates = gates.unflatten(-1, (_DIRECTION_COUNT, -1))
        states = fused_rnn_scan(CellType.MATCH_LSTM, gates, passage.lengths, weight, bias, memory)
        return states.flatten(2)
