"""Making Neural QA as Simple as Possible but not Simpler (Weissenborn, Wiese and Seiffe 2017)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from readers import Batch, Inputs, Pointer, Range, Reader, ReaderSpec
from readers.layers.attention import masked_softmax
from readers.layers.embedding import Embedding, EmbeddingConfig
from readers.layers.recurrent import LSTM

WORD_IN_QUESTION_SIZE = 2  # the binary feature and the weighted one
INITIAL_SIMILARITY_WEIGHT = 0.25


class FastQAConfig(EmbeddingConfig):
    characters: bool = True
    hidden: PositiveInt = 150
    word_in_question: bool = True


def build_scorer(input_size: int, hidden_size: int) -> nn.Module:
    """Returns a layer that maps [batch, time, input_size] to logits [batch, time]."""
    return nn.Sequential(
        nn.Linear(input_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, 1), nn.Flatten()
    )


class FastQA(Reader):
    def __init__(self, config: FastQAConfig, inputs: Inputs) -> None:
        super().__init__()
        n = config.hidden
        self.embed = Embedding(config, inputs)
        input_size = self.embed.width
        # Attribute names are the keys of stored checkpoints, so they are never renamed.
        self.likeness: nn.Parameter | None = None
        if config.word_in_question:
            weight = torch.full((input_size,), INITIAL_SIMILARITY_WEIGHT)
            self.likeness = nn.Parameter(weight)
            input_size += WORD_IN_QUESTION_SIZE
        self.encode = LSTM(input_size, n)
        self.project_passage = nn.Linear(2 * n, n)
        self.project_question = nn.Linear(2 * n, n)
        self.weigh = nn.Linear(n, 1, bias=False)
        self.start = build_scorer(3 * n, n)
        self.end = build_scorer(5 * n, n)

    def _compute_word_in_question(self, x: Tensor, keys: Tensor, batch: Batch) -> Tensor:
        """Returns [batch, time, 2]: each token's exact match, and its share of the similarity."""
        weights = masked_softmax(keys @ x.mT, batch.passage.mask[:, None])
        weighted = (weights * batch.question.mask[..., None]).sum(1)
        return torch.stack([batch.passage.exact_match[..., 0], weighted], -1).to(x.dtype)

    def forward(self, batch: Batch) -> list[Pointer]:
        """Returns one pair of start and end logits."""
        p = batch.passage
        q = batch.question
        e_p, e_q = self.embed(batch)
        if self.likeness is not None:
            features = self._compute_word_in_question(e_p, e_q * self.likeness, batch)
            e_p = torch.cat([e_p, features], -1)
            e_q = pad(e_q, (0, WORD_IN_QUESTION_SIZE), value=1)
        h = self.project_passage(self.encode(e_p, p.lengths)).tanh()  # [batch, time, n]
        h_q = self.project_question(self.encode(e_q, q.lengths)).tanh()
        z = (masked_softmax(self.weigh(h_q).mT, q.mask[:, None]) @ h_q).expand_as(h)

        start = self.start(torch.cat([h, z, h * z], -1))
        # The paper conditions the end on one start. Here it is the expected start state.
        h_s = (masked_softmax(start, p.mask)[:, None] @ h).expand_as(h)
        end = self.end(torch.cat([h, h_s, z, h * z, h * h_s], -1))
        return [Pointer.masked(start, end, p.mask)]


FASTQA = ReaderSpec(
    name="fastqa",
    model=FastQA,
    config=FastQAConfig(),
    citation="Weissenborn et al. 2017, Making Neural QA as Simple as Possible but not Simpler",
    search_space={"learning_rate": Range(5e-4, 8e-3, log=True), "hidden": [100, 150, 300]},
)
