"""Attention from each passage token to the question's tokens."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from readers.batch import Batch
from readers.interface import MASKED_LOGIT
from readers.layers.embedding import lookup_embeddings
from readers.layers.fusion import LazyAttentionOutput

# The initial similarity of a word to itself. An unrelated word has about 0.
_INITIAL_SELF_SIMILARITY = 6.0

_attention_maps: ContextVar[list[Tensor] | None] = ContextVar("attention_maps", default=None)


@contextmanager
def record_attention() -> Iterator[list[Tensor]]:
    """Yields a list that collects the attention maps published in the current thread.

    Each map is a detached float32 tensor [batch, time, words], in the order of the layer calls.
    """
    maps: list[Tensor] = []
    token = _attention_maps.set(maps)
    try:
        yield maps
    finally:
        _attention_maps.reset(token)


def is_recording_attention() -> bool:
    """Returns whether the current thread is inside `record_attention`."""
    return _attention_maps.get() is not None


def publish_attention(weights: Tensor) -> None:
    """Passes `weights` [batch, time, words] to `record_attention`, if it is active."""
    maps = _attention_maps.get()
    if maps is not None:
        maps.append(weights.detach().float())


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Returns the softmax of `scores` over the last axis, with weight 0 where `mask` is false.

    `mask` broadcasts to `scores`. The softmax is computed in float32.
    """
    return scores.float().masked_fill(~mask, MASKED_LOGIT).softmax(-1).to(scores.dtype)


def attend(similarity: Tensor, question: Tensor, mask: Tensor) -> LazyAttentionOutput:
    """Returns the attended question vector of each passage token, [batch, time, width].

    Args:
        similarity: Attention logits [batch, time, words].
        question: The question's states [batch, words, width].
        mask: The question's mask [batch, words].
    """
    weights = masked_softmax(similarity, mask[:, None])
    publish_attention(weights)
    return LazyAttentionOutput(weights, question)


class Similarity(nn.Module):
    """S = w · [q, p ∘ q], or w · [p, q, p ∘ q] with `passage_term`, for states of size `width`.

    A softmax over the question cancels the passage term. The weights of p ∘ q are initialized to
    1, so the initial S is close to a dot product.
    """

    def __init__(self, width: int, passage_term: bool = False) -> None:
        super().__init__()
        self.product = nn.Parameter(torch.ones(width))
        self.question = nn.Linear(width, 1, bias=False)
        self.passage = nn.Parameter(torch.zeros(width)) if passage_term else None

    def forward(self, passage: Tensor, question: Tensor) -> Tensor:
        """Maps [batch, time, width] and [batch, words, width] to S [batch, time, words]."""
        keys = question * self.product
        if self.passage is not None:
            keys = keys + self.passage
        return torch.baddbmm(self.question(question).mT, passage, keys.mT)


class WordSimilarity(nn.Module):
    """S = w · (p ∘ q), for the pretrained vectors p and q of size `vector_width`."""

    def __init__(self, vector_width: int) -> None:
        super().__init__()
        # Word vectors are scaled to a squared norm of `vector_width`.
        initial_weight = _INITIAL_SELF_SIMILARITY / vector_width
        self.weight = nn.Parameter(torch.full((vector_width,), initial_weight))

    def forward(self, batch: Batch) -> Tensor:
        """Returns S [batch, time, words]."""
        passage = lookup_embeddings(batch.vectors, batch.passage.words)
        keys = lookup_embeddings(batch.vectors, batch.question.words) * self.weight
        return passage @ keys.mT
