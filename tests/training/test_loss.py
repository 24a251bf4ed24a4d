import math

import pytest
import torch

from harness.evaluation.candidates import NO_ANSWER_LOGIT
from harness.training.loss import SpanTargets, compute_span_loss
from readers import Pointer


@pytest.mark.parametrize("allows_no_answer", [False, True])
def test_loss_sums_gold_spans_under_one_softmax_over_the_windows(allows_no_answer):
    start, end = torch.randn(2, 3, 4, dtype=torch.float64)
    padding = [-1] * 3
    spans = [[[0, 1, 2], [1, 0, 0]], [padding if allows_no_answer else [2, 3, 3], padding]]
    targets = SpanTargets(torch.tensor([[0, 1], [2, -1]]), torch.tensor(spans))
    loss = compute_span_loss([Pointer(start, end)], targets, allows_no_answer)

    no_answer_mass = math.exp(NO_ANSWER_LOGIT) if allows_no_answer else 0

    def compute_normalizer(rows):
        return (start[rows].exp().sum() + no_answer_mass) * (end[rows].exp().sum() + no_answer_mass)

    first = (start[0, 1] + end[0, 2]).exp() + (start[1, 0] + end[1, 0]).exp()
    second = no_answer_mass**2 if allows_no_answer else (start[2, 3] + end[2, 3]).exp()
    expected = torch.stack([first / compute_normalizer([0, 1]), second / compute_normalizer([2])])
    torch.testing.assert_close(loss, -expected.log())


def test_untrained_no_answer_probability_is_near_half():
    """Otherwise the first steps lower every logit, and the reader saturates."""
    logits = torch.zeros(1, 140)
    unanswerable = SpanTargets(torch.tensor([[0]]), torch.full((1, 1, 3), -1))
    probability = (-compute_span_loss([Pointer(logits, logits)], unanswerable, True) / 2).exp()
    assert 0.4 < probability < 0.6
