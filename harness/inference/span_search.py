"""Finds the most probable spans of many questions at once, in tensor operations on any device.

Nothing here reads a tensor's values. Of spans with equal probability, the earliest comes first.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

INVALID_PROBABILITY = -1.0  # marks an unused entry of `Spans`


class Spans(NamedTuple):
    """Ranked spans. Every tensor is [windows, k] or [questions, k]."""

    window: Tensor
    first: Tensor  # token indices within the window
    last: Tensor
    probability: Tensor

    def select(self, indices: Tensor) -> Spans:
        """Returns the entries at `indices` along the last axis."""
        return Spans(*(field.take_along_dim(indices, -1) for field in self))


class QuestionWindows(NamedTuple):
    """How consecutive windows are grouped into questions. Every question has a window."""

    question: Tensor  # [windows]: each window's question
    first_window: Tensor  # [questions]
    window_count: Tensor  # [questions]
    max_window_count: int


def _rank(values: Tensor) -> Tensor:
    return values.argsort(dim=-1, descending=True, stable=True)


def compute_log_normalizers(
    window_totals: Tensor, groups: QuestionWindows, no_answer_logit: float
) -> Tensor:
    """Returns [questions, pointers, 2]: the log-sum-exp over a question's windows and "no answer".

    `window_totals` [windows, pointers, 2] is the log-sum-exp of each window's logits.
    """
    shape = len(groups.first_window), *window_totals.shape[1:]
    indices = groups.question[:, None, None].expand_as(window_totals)
    maxima = window_totals.new_full(shape, no_answer_logit)
    maxima.scatter_reduce_(0, indices, window_totals, "amax")
    sums = (no_answer_logit - maxima).exp()
    sums.scatter_add_(0, indices, (window_totals - maxima[groups.question]).exp())
    return maxima + sums.log()


def find_window_spans(
    probabilities: Tensor, windows: Tensor, lengths: Tensor, *, max_tokens: int, count: int
) -> Spans:
    """Returns each window's `count` most probable spans of at most `max_tokens` tokens.

    `probabilities` [windows, 2, time] are those of the start and the end, and zero on padding.
    The best spans begin at the `count` starts whose own best spans are the most probable, so only
    those starts are expanded.
    """
    start, end = probabilities.unbind(1)
    time = start.shape[-1]
    band_width = min(max_tokens, time)
    band = pad(end, (0, band_width - 1)).unfold(-1, band_width, 1)  # [windows, time, band_width]
    firsts = _rank(start * band.amax(-1))[:, :count].sort().values

    lasts = firsts[..., None] + torch.arange(band_width, device=firsts.device)
    scores = start.gather(1, firsts)[..., None] * band.take_along_dim(firsts[..., None], 1)
    scores = scores.masked_fill(lasts >= lengths[:, None, None], INVALID_PROBABILITY).flatten(1)
    best = _rank(scores)[:, :count]
    missing = (0, count - best.shape[1])
    return Spans(
        window=windows[:, None].expand(-1, count),
        first=pad(firsts.gather(1, best // band_width), missing),
        last=pad(lasts.flatten(1).gather(1, best), missing),
        probability=pad(scores.gather(1, best), missing, value=INVALID_PROBABILITY),
    )


def find_window_maxima(probabilities: Tensor, windows: Tensor) -> Spans:
    """Returns each window's most probable start and end, as two spans of one token."""
    probability, token = probabilities.max(-1)
    return Spans(windows[:, None].expand(-1, 2), token, token, probability)


def merge_windows(spans: Spans, groups: QuestionWindows, count: int) -> Spans:
    """Returns each question's best spans, at most `count`, from those of its windows."""
    per_window = spans.first.shape[1]
    flat = Spans(*(field.flatten() for field in spans))
    order = _rank(flat.probability)
    order = order[groups.question[order // per_window].argsort(stable=True)]
    ranks = torch.arange(min(count, per_window * groups.max_window_count), device=order.device)
    is_used = ranks < per_window * groups.window_count[:, None]
    indices = order[per_window * groups.first_window[:, None] + ranks * is_used]
    merged = Spans(*(field[indices] for field in flat))
    probability = merged.probability.masked_fill(~is_used, INVALID_PROBABILITY)
    return merged._replace(probability=probability)


def join_maxima(maxima: Spans, groups: QuestionWindows) -> Spans:
    """Returns the span from each question's most probable start to its most probable end.

    It is invalid if the end precedes the start or lies in another window.
    """
    start, end = (
        merge_windows(Spans(*(field[:, side, None] for field in maxima)), groups, 1)
        for side in range(2)
    )
    is_valid = (start.window == end.window) & (start.first <= end.last)
    probability = (start.probability * end.probability).masked_fill(~is_valid, INVALID_PROBABILITY)
    return Spans(start.window, start.first, end.last, probability)


def rank_by_expected_f1(spans: Spans) -> Spans:
    """Sorts each question's spans by their token F1 against a gold span drawn from among them."""
    rows = Spans(*(field[:, :, None] for field in spans))
    columns = Spans(*(field[:, None, :] for field in spans))
    overlap = torch.minimum(rows.last, columns.last) - torch.maximum(rows.first, columns.first) + 1
    overlap = overlap.clamp(min=0) * (rows.window == columns.window)
    total_length = (rows.last - rows.first + 1) + (columns.last - columns.first + 1)
    f1 = 2 * overlap.to(spans.probability.dtype) / total_length
    expected_f1 = (f1 * columns.probability.clamp(min=0)).sum(-1)
    return spans.select(_rank(expected_f1.where(spans.probability >= 0, INVALID_PROBABILITY)))
