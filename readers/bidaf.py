"""Bidirectional Attention Flow for Machine Comprehension (Seo et al. 2016)."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from readers import Batch, Inputs, Pointer, Published, Reader, ReaderSpec
from readers.layers.attention import Similarity, attend, masked_softmax
from readers.layers.dropout import Dropout
from readers.layers.embedding import Embedding, EmbeddingConfig
from readers.layers.fusion import ConcatInputs, concat_linear
from readers.layers.initialization import Initialization, init_open_lstm, init_word_dominant_lstm
from readers.layers.recurrent import LSTM
from readers.recipes import RECURRENT_SEARCH_SPACE

_INITIAL_HIGHWAY_BIAS = -1  # t is about 0.27, so a highway layer initially keeps most of x
_ENCODER_GAIN = 3
_MODELLING_GAIN = 2
_OUTPUT_GAIN = 4


class BiDAFConfig(EmbeddingConfig):
    characters: bool = True
    hidden: PositiveInt = 100
    highway_layers: NonNegativeInt = 2
    modelling_layers: PositiveInt = 2
    initialization: Initialization = "aligned"


class Highway(nn.Module):
    """y = t ∘ relu(W x) + (1 - t) ∘ x (Srivastava et al. 2015)."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.transform = nn.Linear(input_size, input_size)
        self.gate = nn.Linear(input_size, input_size)
        nn.init.constant_(self.gate.bias, _INITIAL_HIGHWAY_BIAS)

    def forward(self, x: Tensor) -> Tensor:
        """Maps x [..., input_size] to y of the same shape."""
        return torch.lerp(x, self.transform(x).relu(), self.gate(x).sigmoid())


class AttentionFlow(nn.Module):
    """G = [h, ũ, h ∘ ũ, h ∘ h̃], from context-to-query and query-to-context attention."""

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.similarity = Similarity(state_size, passage_term=True)

    def forward(self, h: Tensor, u: Tensor, batch: Batch) -> ConcatInputs:
        """Maps h [batch, time, state_size] and u [batch, words, state_size] to G's four terms."""
        s = self.similarity(h, u)  # [batch, time, words]
        u_tilde = attend(s, u, batch.question.mask)
        max_similarity = s.masked_fill(~batch.question.mask[:, None], -torch.inf).amax(-1)
        h_tilde = masked_softmax(max_similarity, batch.passage.mask)[:, None] @ h
        return h, u_tilde, h * u_tilde, h * h_tilde


class BiDAF(Reader):
    def __init__(self, config: BiDAFConfig, inputs: Inputs) -> None:
        super().__init__()
        d = config.hidden
        self.embed = Embedding(config, inputs)
        self.highway = nn.Sequential(
            *(Highway(self.embed.width) for _ in range(config.highway_layers))
        )
        self.context = LSTM(self.embed.width, d)
        self.flow = AttentionFlow(2 * d)
        modelling = [LSTM(8 * d, d)]
        modelling += [LSTM(2 * d, d) for _ in range(config.modelling_layers - 1)]
        self.modelling = nn.ModuleList(modelling)
        self.end_modelling = LSTM(2 * d, d)
        # p1 = w · [G, M] and p2 = w · [G, M2]. One layer computes both terms in G.
        self.from_flow = nn.Linear(8 * d, 2)
        self.start = nn.Linear(2 * d, 1, bias=False)
        self.end = nn.Linear(2 * d, 1, bias=False)
        self.dropout = Dropout(config.dropout)
        if config.initialization == "aligned":
            self._align_layers()

    @torch.no_grad()
    def _align_layers(self) -> None:
        """Makes a word attend to itself, and keeps that signal strong up to the logits."""
        init_word_dominant_lstm(self.context, gain=_ENCODER_GAIN)
        for layer in self.modelling, self.end_modelling:
            init_open_lstm(layer, gain=_MODELLING_GAIN)
        for scorer in self.from_flow, self.start, self.end:
            scorer.weight.mul_(_OUTPUT_GAIN)

    def forward(self, batch: Batch) -> list[Pointer]:
        """Returns one pair of start and end logits."""
        p = batch.passage
        q = batch.question
        e_p, e_q = self.embed(batch)
        h = self.dropout(self.context(self.highway(e_p), p.lengths))
        u = self.dropout(self.context(self.highway(e_q), q.lengths))

        g = self.flow(h, u, batch)
        m = g
        for layer in self.modelling:
            m = self.dropout(layer(m, p.lengths))
        m2 = self.dropout(self.end_modelling(m, p.lengths))

        start, end = concat_linear(g, self.from_flow.weight, self.from_flow.bias).unbind(-1)
        start = start + self.start(m).squeeze(-1)
        end = end + self.end(m2).squeeze(-1)
        return [Pointer.masked(start, end, p.mask)]


BIDAF = ReaderSpec(
    name="bidaf",
    version="1fd49d1164485cda",
    model=BiDAF,
    config=BiDAFConfig(),
    citation="Seo et al. 2016, Bidirectional Attention Flow for Machine Comprehension",
    published=Published(exact_match=67.7, f1=77.3),
    search_space={**RECURRENT_SEARCH_SPACE, "word_width": [100, 200]},
)
BIDAF_LITE = ReaderSpec(
    name="bidaf-lite",
    version=BIDAF.version,
    model=BiDAF,
    config=BiDAFConfig(characters=False),
    citation=f"{BIDAF.citation} (without characters)",
    published=Published(exact_match=65.0, f1=75.4),
    search_space=BIDAF.search_space,
)
