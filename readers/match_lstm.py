"""Machine Comprehension Using Match-LSTM and Answer Pointer (Wang and Jiang 2016)."""

from typing import Annotated, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from readers import Added, Batch, Inputs, Pointer, Published, Reader, ReaderSpec
from readers.layers.attention import masked_softmax
from readers.layers.dropout import Dropout
from readers.layers.embedding import Embedding, EmbeddingConfig
from readers.layers.initialization import Initialization, init_open_lstm, init_word_dominant_lstm
from readers.layers.match import LSTMWithoutOutputGate, MatchLSTM
from readers.layers.recurrent import LSTM
from readers.recipes import RECURRENT_SEARCH_SPACE

_INITIAL_STATE_STD = 0.1
_ENCODER_GAIN = 1
_MATCH_GAIN = 2


class MatchLSTMConfig(EmbeddingConfig):
    word_width: PositiveInt | None = None
    hidden: PositiveInt = 150
    bidirectional_preprocessing: bool = True
    bidirectional_pointer: bool = True  # a second pointer predicts the end first
    # With these three defaults the model has the paper's 1.4M parameters.
    preprocessing_output_gate: Annotated[bool, Added(previous=True)] = False
    preprocessing_merge: Annotated[Literal["sum", "concat"], Added(previous="concat")] = "sum"
    shared_match_cell: Annotated[bool, Added(previous=False)] = True
    initialization: Initialization = "aligned"


class BoundaryPointer(nn.Module):
    """F_k = tanh(V H + W h_{k-1} + b), β_k = softmax(v · F_k + c), h_k = LSTM(H β_k, h_{k-1})."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.keys = nn.Linear(input_size, hidden_size, bias=False)
        self.query = nn.Linear(hidden_size, hidden_size)
        self.score = nn.Linear(hidden_size, 1)
        self.cell = nn.LSTMCell(input_size, hidden_size)
        self.initial = nn.Parameter(_INITIAL_STATE_STD * torch.randn(2, 1, hidden_size))  # h and c

    def forward(self, h_r: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Returns logits [batch, time] for one boundary, and for the other conditioned on it.

        `h_r` is [batch, time, input_size], and `mask` is [batch, time].
        """
        keys = self.keys(h_r)
        h, c = self.initial.expand(-1, len(h_r), -1)
        first_logits = self._compute_logits(keys, h)
        attended = (masked_softmax(first_logits, mask)[:, None] @ h_r).squeeze(1)
        h, _ = self.cell(attended, (h, c))
        return first_logits, self._compute_logits(keys, h)

    def _compute_logits(self, keys: Tensor, state: Tensor) -> Tensor:
        logits: Tensor = self.score(torch.tanh(keys + self.query(state)[:, None]))
        return logits.squeeze(-1)


class MatchLSTMReader(Reader):
    def __init__(self, config: MatchLSTMConfig, inputs: Inputs) -> None:
        super().__init__()
        d = config.hidden
        is_bidirectional = config.bidirectional_preprocessing
        self.sums_directions = is_bidirectional and config.preprocessing_merge == "sum"
        state_size = 2 * d if is_bidirectional and not self.sums_directions else d
        encoder_class = LSTM if config.preprocessing_output_gate else LSTMWithoutOutputGate

        self.embed = Embedding(config, inputs)
        self.preprocess = encoder_class(self.embed.width, d, bidirectional=is_bidirectional)
        self.match = MatchLSTM(state_size, d, shared_cell=config.shared_match_cell)
        self.start_first = BoundaryPointer(2 * d, d)
        self.end_first = BoundaryPointer(2 * d, d) if config.bidirectional_pointer else None
        self.dropout = Dropout(config.dropout)
        if config.initialization == "aligned":
            init_word_dominant_lstm(self.preprocess, gain=_ENCODER_GAIN)
            init_open_lstm(self.match, gain=_MATCH_GAIN)

    def _encode_text(self, embeddings: Tensor, lengths: Tensor) -> Tensor:
        states = self.preprocess(embeddings, lengths)
        if self.sums_directions:
            forward_states, backward_states = states.chunk(2, -1)
            states = forward_states + backward_states
        return self.dropout(states)

    def forward(self, batch: Batch) -> list[Pointer]:
        """Returns the logits of the start-first pointer and, if enabled, of the end-first one."""
        p = batch.passage
        q = batch.question
        e_p, e_q = self.embed(batch)
        h_p = self._encode_text(e_p, p.lengths)
        h_q = self._encode_text(e_q, q.lengths)
        h_r = self.dropout(self.match(h_p, h_q, p, q))

        start, end = self.start_first(h_r, p.mask)
        answers = [Pointer.masked(start, end, p.mask)]
        if self.end_first is not None:
            end, start = self.end_first(h_r, p.mask)
            answers.append(Pointer.masked(start, end, p.mask))
        return answers


MATCH_LSTM = ReaderSpec(
    name="match-lstm",
    version="18984f6a0cc2bc41",
    model=MatchLSTMReader,
    config=MatchLSTMConfig(),
    citation="Wang and Jiang 2016, Machine Comprehension Using Match-LSTM and Answer Pointer",
    published=Published(exact_match=64.1, f1=73.9),
    search_space={**RECURRENT_SEARCH_SPACE, "hidden": [100, 150, 200], "word_width": [None, 150]},
)
