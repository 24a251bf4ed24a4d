"""Smarnet: Teaching Machines to Read and Comprehend Like Human (Chen et al. 2017).

docs/smarnet.md maps each equation to its code, and lists the choices that the paper leaves open.
"""

from typing import Annotated, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from readers import Added, Batch, Inputs, Mark, Pointer, Published, Reader, ReaderSpec
from readers.layers.attention import Similarity, WordSimilarity, attend
from readers.layers.dropout import Dropout
from readers.layers.embedding import Embedding, EmbeddingConfig
from readers.layers.initialization import (
    Initialization,
    init_near_identity_gru,
    init_word_dominant_gru,
)
from readers.layers.recurrent import GRU, final_states
from readers.recipes import RECURRENT_SEARCH_SPACE

_INITIAL_GATE_BIAS = -2  # g is about 0.12, so a summary gate initially changes its input little


class SmarnetConfig(EmbeddingConfig):
    characters: bool = True
    # Table 4
    pos: bool = True
    ner: bool = True
    exact_match: bool = True
    surprisal: bool = True
    term_frequency: bool = True
    question_type: bool = True
    # Table 5
    lexical_gate: bool = True  # false is "input concatenation"
    question_gate: bool = True  # false is "passage direct encoding"
    hops: PositiveInt = 2  # 1 is without the "memory network"
    self_alignment: bool = True  # false is without "self-alignment checking"

    alpha: Annotated[NonNegativeFloat, Mark.DECODING] = 1.5
    hidden: PositiveInt = 100
    aggregation: bool = False  # one more BiGRU before Eq. 8, as the text can be interpreted
    residual: bool = False  # not in the paper: each hop adds its output to its input
    initialization: Initialization = "aligned"
    # Eq. 7's S compares the tokens' states; "contextual+word" also compares their word vectors.
    similarity: Annotated[
        Literal["contextual", "contextual+word"], Added(previous="contextual")
    ] = "contextual+word"


class SummaryGate(nn.Module):
    """The gate of Eqs. 5, 6 and 9: g = σ(W s + b), x ← g ∘ β(s) + (1 - g) ∘ x.

    β is the identity unless `has_projection`.
    """

    def __init__(self, summary_size: int, input_size: int, has_projection: bool = True) -> None:
        super().__init__()
        self.gate = nn.Linear(summary_size, input_size)
        nn.init.constant_(self.gate.bias, _INITIAL_GATE_BIAS)
        self.beta: nn.Module = nn.Identity()
        if has_projection:
            self.beta = nn.Sequential(nn.Linear(summary_size, input_size), nn.Tanh())

    def forward(self, summary: Tensor, x: Tensor) -> Tensor:
        """Mixes `summary` [batch, summary_size] into each token of x [batch, time, input_size]."""
        g = self.gate(summary).sigmoid()[:, None]
        return g * self.beta(summary)[:, None] + (1 - g) * x


class Hop(nn.Module):
    """Encodes the question given the passage (Eq. 6), then the passage given that (Eq. 7)."""

    def __init__(self, config: SmarnetConfig, inputs: Inputs) -> None:
        super().__init__()
        d = config.hidden
        self.passage_gate = SummaryGate(2 * d, 2 * d)
        self.reread = GRU(2 * d, d)
        self.similarity = Similarity(2 * d)
        self.word_similarity: WordSimilarity | None = None
        if config.similarity == "contextual+word":
            self.word_similarity = WordSimilarity(inputs.vector_width)
        self.fuse = GRU(8 * d, d)
        self.dropout = Dropout(config.dropout)
        self.is_residual = config.residual
        if config.initialization == "aligned":
            init_near_identity_gru(self.reread)

    def forward(self, passage: Tensor, question: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the next `passage` [batch, time, 2d] and `question` [batch, words, 2d]."""
        summary = final_states(passage, batch.passage.lengths)
        gated_question = self.passage_gate(summary, question)
        u = self.reread(self.dropout(gated_question), batch.question.lengths)
        if self.is_residual:
            u = question + u

        h = self.dropout(passage)
        s = self.similarity(h, u)
        if self.word_similarity is not None:
            s = s + self.word_similarity(batch)
        q = attend(s, u, batch.question.mask)
        output = self.fuse((h, q, h * q, h + q), batch.passage.lengths)
        if self.is_residual:
            output = passage + output
        return output, u


class SpanHead(nn.Module):
    """Eqs. 8 and 10, up to the softmax. `mixture_weight` is the answer's weight in Eq. 11."""

    def __init__(self, input_size: int, mixture_weight: float) -> None:
        super().__init__()
        self.boundaries = nn.Linear(input_size, 2)
        self.mixture_weight = mixture_weight

    def forward(self, passage: Tensor, mask: Tensor) -> Pointer:
        """Maps `passage` [batch, time, input_size] to start and end logits [batch, time]."""
        start, end = torch.unbind(self.boundaries(passage), -1)
        return Pointer.masked(start, end, mask, weight=self.mixture_weight)


class Smarnet(Reader):
    def __init__(self, config: SmarnetConfig, inputs: Inputs) -> None:
        super().__init__()
        self.config = config
        d = config.hidden
        self.embed = Embedding(config, inputs)
        self.read_question = GRU(self.embed.width, d)
        self.read_passage = GRU(self.embed.width, d)
        self.hops = nn.ModuleList(Hop(config, inputs) for _ in range(config.hops))
        self.first_answer = SpanHead(2 * d, mixture_weight=1)
        self.dropout = Dropout(config.dropout)
        if config.question_gate:
            self.question_gate = SummaryGate(2 * d, self.embed.width)
        if config.aggregation:
            self.aggregate = GRU(2 * d, d)
        if config.self_alignment:
            self.alignment_gate = SummaryGate(2 * d, 2 * d, has_projection=False)
            self.align = GRU(2 * d, d)
            self.second_answer = SpanHead(2 * d, mixture_weight=config.alpha)
        if config.initialization == "aligned":
            self._align_encoders()

    def _align_encoders(self) -> None:
        """Gives the passage and question sides equal weights, so a word has similar states."""
        if self.embed.gates is not None:  # Eq. 1
            passage_gate, question_gate = self.embed.gates
            question_gate.load_state_dict(passage_gate.state_dict())
        init_word_dominant_gru(self.read_question, self.embed.word_columns)  # Eq. 4
        self.read_passage.load_state_dict(self.read_question.state_dict())  # Eq. 5

    def forward(self, batch: Batch) -> list[Pointer]:
        """Returns the logits of the first answer and, with `self_alignment`, of the second."""
        p = batch.passage
        q = batch.question
        e_p, e_q = self.embed(batch)  # Eqs. 1 to 3

        question = self.read_question(e_q, q.lengths)  # Eq. 4
        if self.config.question_gate:  # Eq. 5
            e_p = self.question_gate(final_states(question, q.lengths), e_p)
        passage = self.read_passage(e_p, p.lengths)  # [batch, time, 2d], here and below

        memory = []
        for hop in self.hops:  # Eqs. 6 and 7
            passage, question = hop(passage, question, batch)
            memory.append(passage)

        if self.config.aggregation:
            passage = self.aggregate(self.dropout(passage), p.lengths)
        answers = [self.first_answer(passage, p.mask)]  # Eq. 8

        if self.config.self_alignment:  # Eqs. 9 and 10
            first_summary = final_states(memory[0], p.lengths)
            gated_passage = self.alignment_gate(first_summary, self.dropout(memory[-1]))
            answers.append(self.second_answer(self.align(gated_passage, p.lengths), p.mask))
        return answers  # Eq. 11 is their mixture, with weights 1 and α


SMARNET = ReaderSpec(
    name="smarnet",
    version="8b50699b1ebfeec9",
    model=Smarnet,
    config=SmarnetConfig(),
    citation="Chen et al. 2017, Smarnet: Teaching Machines to Read and Comprehend Like Human",
    published=Published(exact_match=71.4, f1=80.2),
    search_space={**RECURRENT_SEARCH_SPACE, "word_width": [100, 200]},
)
