"""Max-pool matching in plain PyTorch, on any device."""

import torch
from torch import Tensor


def max_pool_match_reference(
    passage: Tensor, question: Tensor, weight: Tensor, scale: Tensor, question_mask: Tensor
) -> Tensor:
    """Returns the maximum similarities [batch, time, perspectives].

    The parameters are those of `max_pool_match`, except that `question_mask`
    [batch, question tokens] is False on padding.
    """
    keys = scale[..., None] * question[:, :, None] * weight.to(question.dtype)
    similarities = (passage @ keys.flatten(1, 2).mT).unflatten(-1, keys.shape[1:3])
    return similarities.masked_fill(~question_mask[:, None, :, None], -torch.inf).max(2).values
