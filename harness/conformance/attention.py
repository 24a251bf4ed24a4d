"""Measures how much of an untrained reader's attention goes from a word to the same word."""

from dataclasses import dataclass

import torch

from harness.conformance.context import CheckContext
from readers.layers.attention import record_attention


@dataclass(frozen=True)
class SameWordAttention:
    """Mean weights from 0 to 1, over the passage tokens whose word is also in the question."""

    weights: list[float]  # on that word, for each attention layer in the order of their calls
    uniform_weight: float  # what uniform attention would give


def measure_same_word_attention(context: CheckContext) -> SameWordAttention | None:
    """Returns None if the reader publishes no attention from the passage to the question."""
    batch = context.collator.collate(context.indices, context.compute.device)
    passage = batch.passage
    question = batch.question
    is_same_word = passage.words[:, :, None] == question.words[:, None]  # [batch, time, words]
    is_same_word &= passage.mask[:, :, None] & question.mask[:, None]
    has_match = is_same_word.any(-1)

    def compute_mean_weight(attention: torch.Tensor) -> float:
        return (attention * is_same_word).sum(-1)[has_match].mean().item()

    reader = context.build_reader()
    with record_attention() as maps, torch.no_grad(), context.compute.forward_context():
        reader(batch)
    maps = [attention for attention in maps if attention.shape == is_same_word.shape]
    if not (maps and has_match.any()):
        return None
    uniform_attention = 1 / question.mask.sum(-1)[:, None, None]
    return SameWordAttention(
        weights=[compute_mean_weight(attention) for attention in maps],
        uniform_weight=compute_mean_weight(uniform_attention),
    )
