"""Making Neural QA as Simple as Possible but not Simpler (Weissenborn, Wiese and Seiffe 2017)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from readers import Batch, Inputs, Pointer, Range, Reader, ReaderSpec
from readers.layers.attention import masked_softmax
from readers.layers.embedding import ONE_PASS_RECIPES, Embedding, EmbeddingConfig
from readers.layers.recurrent import LSTM


class FastQAConfig(EmbeddingConfig):
    characters: bool = True
    hidden: PositiveInt = 150
    word_in_question: bool = True


def _scorer(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 1), nn.Flatten())


class FastQA(Reader):
    def __init__(self, config: FastQAConfig, inputs: Inputs) -> None:
        super().__init__()
        n = config.hidden
        self.embed = Embedding(config, inputs)
        width = self.embed.width
        self.likeness = nn.Parameter(torch.ones(width) / 4) if config.word_in_question else None
        self.encode = LSTM(width + 2 * config.word_in_question, n)
        self.project_passage, self.project_question = nn.Linear(2 * n, n), nn.Linear(2 * n, n)
        self.weigh = nn.Linear(n, 1, bias=False)
        self.start, self.end = _scorer(3 * n, n), _scorer(5 * n, n)

    def _word_in_question(self, x: Tensor, keys: Tensor, batch: Batch) -> Tensor:
        """Whether each passage word is in the question, and how much it is like the question's."""
        weights = masked_softmax(keys @ x.mT, batch.passage.mask[:, None])
        weighted = (weights * batch.question.mask[..., None]).sum(1)
        return torch.stack([batch.passage.exact_match[..., 0], weighted], -1).to(x.dtype)

    def forward(self, batch: Batch) -> list[Pointer]:
        p, q = batch.passage, batch.question
        x, y = self.embed(batch)
        if self.likeness is not None:
            x = torch.cat([x, self._word_in_question(x, y * self.likeness, batch)], -1)
            y = pad(y, (0, 2), value=1)
        h = self.project_passage(self.encode(x, p.lengths)).tanh()  # [batch, time, n]
        words = self.project_question(self.encode(y, q.lengths)).tanh()
        z = (masked_softmax(self.weigh(words).mT, q.mask[:, None]) @ words).expand_as(h)

        start = self.start(torch.cat([h, z, h * z], -1))
        # The paper conditions the end on one start. Here it sees the expected start's state.
        h_s = (masked_softmax(start, p.mask)[:, None] @ h).expand_as(h)
        end = self.end(torch.cat([h, h_s, z, h * z, h * h_s], -1))
        return [Pointer.masked(start, end, p.mask)]


FASTQA = ReaderSpec(
    name="fastqa",
    model=FastQA,
    config=FastQAConfig(),
    citation="Weissenborn et al. 2017, Making Neural QA as Simple as Possible but not Simpler",
    recipes=ONE_PASS_RECIPES,
    search_space={"learning_rate": Range(5e-4, 8e-3, log=True), "hidden": [100, 150, 300]},
)
