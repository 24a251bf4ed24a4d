"""The negative log probability of any gold span, with one softmax over a question's windows.

Where questions may be unanswerable, the softmax has one more class, "no answer".
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from harness.evaluation.candidates import NO_ANSWER_LOGIT
from readers import Pointer
from readers.interface import MASKED_LOGIT


class SpanTargets(NamedTuple):
    """Indices into a batch, padded with -1."""

    rows: Tensor  # [questions, windows]
    spans: Tensor  # [questions, spans, 3]: a row, a start and an end; none if unanswerable


def compute_span_loss(
    pointers: Sequence[Pointer], targets: SpanTargets, allows_no_answer: bool
) -> Tensor:
    """Returns [questions]: the mean over the pointers of each question's loss, in nats."""
    logits = torch.stack([side for pointer in pointers for side in (pointer.start, pointer.end)])
    by_window = logits.logsumexp(-1)[:, targets.rows].masked_fill(targets.rows < 0, MASKED_LOGIT)
    normalizers = by_window.logsumexp(-1)
    if allows_no_answer:
        logits = logits - NO_ANSWER_LOGIT
        normalizers = softplus(normalizers - NO_ANSWER_LOGIT)
    row, start, end = targets.spans.unbind(-1)
    span_logits = logits[0::2, row, start] + logits[1::2, row, end]
    gold_logits = span_logits.masked_fill(row < 0, MASKED_LOGIT).logsumexp(-1)
    gold_logits = gold_logits.masked_fill(row[:, 0] < 0, 0)
    return (normalizers[0::2] + normalizers[1::2] - gold_logits).mean(0)
