"""Multi-Perspective Context Matching for Machine Comprehension (Wang, Mi, Hamza and Florian 2016).

The two models of Geiger and Liu's Reading Comprehension with Deep Learning are configs of it.
"""

from typing import Literal, Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import normalize

from readers import Batch, Inputs, Pointer, Published, Reader, ReaderSpec
from readers.layers.attention import masked_softmax
from readers.layers.dropout import Dropout
from readers.layers.embedding import Embedding, EmbeddingConfig
from readers.layers.initialization import Initialization, init_open_lstm
from readers.layers.matching import MultiPerspectiveMatching, Strategy
from readers.layers.recurrent import LSTM, final_states
from readers.recipes import RECURRENT_SEARCH_SPACE

_NORM_EPSILON = 1e-3
_PERSPECTIVE_GAIN = 0.25  # a cosine is scale invariant, so smaller weights only adapt faster
_AGGREGATION_GAIN = 3


class MPMConfig(EmbeddingConfig):
    word_width: PositiveInt | None = None
    characters: bool = True
    hidden: PositiveInt = 100
    relevance: Literal["filter", "attention", "none"] = "filter"
    # The sum of the attention weights over a passage: 1, as in a softmax, or the passage's length.
    attention_scale: Literal["one", "length"] = "one"
    shared_encoder: bool = True
    full_matching: bool = True
    max_matching: bool = True
    mean_matching: bool = True
    perspectives: PositiveInt = 50
    aggregation: bool = True
    output: Literal["feed-forward", "linear"] = "feed-forward"
    initialization: Initialization = "aligned"

    @property
    def strategies(self) -> list[Strategy]:
        """The matching strategies that are enabled."""
        is_enabled: dict[Strategy, bool] = {
            "full": self.full_matching,
            "max": self.max_matching,
            "mean": self.mean_matching,
        }
        return [strategy for strategy in is_enabled if is_enabled[strategy]]

    @model_validator(mode="after")
    def _validate_strategies(self) -> Self:
        if not self.strategies:
            raise ValueError("one of full_matching, max_matching and mean_matching must be true")
        return self


def compute_relevance(e_p: Tensor, e_q: Tensor, question_mask: Tensor) -> Tensor:
    """Returns r_j = max_i cos(q_i, p_j), [batch, time].

    `e_p` is [batch, time, width], `e_q` [batch, words, width] and `question_mask` [batch, words].
    """
    passage = normalize(e_p, dim=-1, eps=_NORM_EPSILON)
    question = normalize(e_q, dim=-1, eps=_NORM_EPSILON)
    return (passage @ question.mT).masked_fill(~question_mask[:, None], -1).amax(-1)


class BilinearAttention(nn.Module):
    """Geiger and Liu's a_j = softmax_j(q · W c_j), for the question's summary q."""

    def __init__(self, summary_size: int, input_size: int, scales_by_length: bool) -> None:
        super().__init__()
        self.w = nn.Linear(summary_size, input_size, bias=False)
        self.scales_by_length = scales_by_length

    def forward(self, e_p: Tensor, summary: Tensor, mask: Tensor) -> Tensor:
        """Maps e_p [batch, time, input_size] and q [batch, summary_size] to a [batch, time]."""
        weights = masked_softmax((self.w(summary)[:, None] @ e_p.mT).squeeze(1), mask)
        if self.scales_by_length:
            weights = weights * mask.sum(1, keepdim=True)
        return weights


def _build_output_layer(input_size: int, config: MPMConfig) -> nn.Module:
    if config.output == "linear":
        return nn.Linear(input_size, 1)
    return nn.Sequential(
        nn.Linear(input_size, config.hidden), nn.Tanh(), nn.Linear(config.hidden, 1)
    )


class MultiPerspectiveReader(Reader):
    def __init__(self, config: MPMConfig, inputs: Inputs) -> None:
        super().__init__()
        self.config = config
        d = config.hidden
        self.embed = Embedding(config, inputs)
        if config.relevance == "attention":
            self.attention = BilinearAttention(
                2 * d, self.embed.width, scales_by_length=config.attention_scale == "length"
            )
        self.read_question = LSTM(self.embed.width, d)
        self.read_passage = None if config.shared_encoder else LSTM(self.embed.width, d)
        self.match = MultiPerspectiveMatching(d, config.perspectives, config.strategies)
        self.aggregate = LSTM(self.match.width, d) if config.aggregation else None
        output_size = 2 * d if config.aggregation else self.match.width
        self.start = _build_output_layer(output_size, config)
        self.end = _build_output_layer(output_size, config)
        self.dropout = Dropout(config.dropout)
        if config.initialization == "aligned":
            self._align_layers()

    @torch.no_grad()
    def _align_layers(self) -> None:
        """Equalizes separate encoders, and speeds up the layers that read their cosines.

        A cosine ignores the states' magnitude, so the encoder itself keeps torch's weights.
        """
        self.match.weight.mul_(_PERSPECTIVE_GAIN)
        if self.read_passage is not None:
            self.read_passage.load_state_dict(self.read_question.state_dict())
        if self.aggregate is not None:
            init_open_lstm(self.aggregate, gain=_AGGREGATION_GAIN)

    def forward(self, batch: Batch) -> list[Pointer]:
        """Returns one pair of start and end logits."""
        p = batch.passage
        q = batch.question
        e_p, e_q = self.embed(batch)
        h_q = self.read_question(e_q, q.lengths)

        if self.config.relevance == "filter":
            e_p = e_p * compute_relevance(e_p, e_q, q.mask)[..., None]
        elif self.config.relevance == "attention":
            e_p = e_p * self.attention(e_p, final_states(h_q, q.lengths), p.mask)[..., None]
        passage_encoder = self.read_question if self.read_passage is None else self.read_passage
        h_p = passage_encoder(e_p, p.lengths)

        m = self.match(self.dropout(h_p), self.dropout(h_q), q)
        if self.aggregate is not None:
            m = self.dropout(self.aggregate(self.dropout(m), p.lengths))
        start = self.start(m).squeeze(-1)
        end = self.end(m).squeeze(-1)
        return [Pointer.masked(start, end, p.mask)]


MPM = ReaderSpec(
    name="mpm",
    version="dcd4154a47699f63",
    model=MultiPerspectiveReader,
    config=MPMConfig(),
    citation="Wang et al. 2016, Multi-Perspective Context Matching for Machine Comprehension",
    published=Published(exact_match=66.1, f1=75.8),
    search_space={**RECURRENT_SEARCH_SPACE, "perspectives": [5, 20, 50]},
)
MPM_ATTENTION = ReaderSpec(
    name="mpm-attention",
    version=MPM.version,
    model=MultiPerspectiveReader,
    config=MPMConfig(
        word_width=100,
        characters=False,
        relevance="attention",
        shared_encoder=False,
        perspectives=5,
        aggregation=False,
        output="linear",
    ),
    citation="Geiger and Liu, Reading Comprehension with Deep Learning (the advanced model)",
    published=Published(exact_match=13.0, f1=22.5),
    search_space=MPM.search_space,
)
MPM_PLAIN = ReaderSpec(
    name="mpm-plain",
    version=MPM.version,
    model=MultiPerspectiveReader,
    config=MPM_ATTENTION.config.model_copy(update={"relevance": "none"}),
    citation="Geiger and Liu, Reading Comprehension with Deep Learning (the baseline)",
    published=Published(exact_match=10.0, f1=19.4),
    search_space=MPM.search_space,
)
