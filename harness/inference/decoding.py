"""Converts the start and end logits of a group of questions to their most probable answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.data.corpus import Corpus
from harness.evaluation.candidates import (
    N_BEST_SIZE,
    NO_ANSWER_LOGIT,
    NBestPrediction,
    SpanCandidate,
)
from harness.inference import span_search
from harness.inference.span_search import QuestionWindows, Spans
from harness.runtime.device import copy_to_device

SEARCH_TOP_K = 20  # spans of a question that are ranked, before duplicates are removed


class NanLogitsError(Exception):
    """A reader returned NaN for a start or an end."""


@dataclass(frozen=True)
class DecodingConfig:
    weights: tuple[float, ...]  # of the reader's pointers
    method: Literal["span", "maxima", "expected-f1"] = "span"
    max_tokens: int = 30
    allows_no_answer: bool = False


class WindowLogits(NamedTuple):
    """A reader's output for one batch, on its device."""

    positions: Tensor  # [batch]: each row's index among the windows that are decoded together
    lengths: Tensor  # [batch]
    logits: Tensor  # [batch, pointers, 2, time]: start and end, -inf on padding


def search_spans(
    batches: Sequence[WindowLogits], window_counts: np.ndarray, config: DecodingConfig
) -> tuple[Spans, Tensor]:
    """Returns each question's ranked spans and no-answer probability, on the device.

    `window_counts` [questions] gives the number of consecutive windows of each question, which is
    at least 1. Each pointer has one softmax over all of a question's windows, and spans are ranked
    by the pointers' mixture.
    """
    device = batches[0].logits.device

    def upload(array: np.ndarray) -> Tensor:
        return copy_to_device(torch.from_numpy(array), device)

    groups = QuestionWindows(
        question=upload(np.arange(len(window_counts)).repeat(window_counts)),
        first_window=upload(window_counts.cumsum() - window_counts),
        window_count=upload(window_counts),
        max_window_count=int(window_counts.max()),
    )
    window_order = torch.cat([batch.positions for batch in batches]).argsort()
    totals = torch.cat([batch.logits.double().logsumexp(-1) for batch in batches])[window_order]
    no_answer_logit = NO_ANSWER_LOGIT if config.allows_no_answer else -math.inf
    normalizers = span_search.compute_log_normalizers(totals, groups, no_answer_logit)
    weights = upload(np.array(config.weights) / sum(config.weights))[:, None]

    def search_batch(batch: WindowLogits) -> Spans:
        log_probabilities = batch.logits - normalizers[groups.question[batch.positions], ..., None]
        probabilities = (log_probabilities.exp() * weights[..., None]).sum(1)
        if config.method == "maxima":
            return span_search.find_window_maxima(probabilities, batch.positions)
        return span_search.find_window_spans(
            probabilities,
            batch.positions,
            batch.lengths,
            max_tokens=config.max_tokens,
            count=N_BEST_SIZE if config.method == "span" else SEARCH_TOP_K,
        )

    fields = zip(*map(search_batch, batches), strict=True)
    spans = Spans(*(torch.cat(field)[window_order] for field in fields))
    if config.method == "maxima":
        spans = span_search.join_maxima(spans, groups)
    else:
        spans = span_search.merge_windows(spans, groups, SEARCH_TOP_K)
    if config.method == "expected-f1":
        spans = span_search.rank_by_expected_f1(spans)
    return spans, ((no_answer_logit - normalizers).exp() * weights).sum(1).prod(-1)


def decode_spans(
    corpus: Corpus,
    question_indices: np.ndarray,
    batches: Sequence[WindowLogits],
    config: DecodingConfig,
) -> list[NBestPrediction]:
    """Returns each question's candidates. `batches` cover all the windows of these questions."""
    window_counts = corpus.questions["windows"][question_indices]
    predictions = [NBestPrediction()] * len(question_indices)
    if not batches:
        return predictions
    spans, no_answer = search_spans(batches, window_counts[window_counts > 0], config)
    if torch.stack([batch.logits.isnan().any() for batch in batches]).any():
        raise NanLogitsError("the reader's scores are NaN")

    positions, first, last, probability = (field.cpu().numpy() for field in spans)
    windows = corpus.windows[corpus.get_window_indices(question_indices)]
    texts = windows["text"][positions]
    first_tokens = corpus.texts["first"][texts]
    is_valid = probability >= 0
    starts = corpus.tokens["start"][first_tokens + first * is_valid]
    ends = corpus.tokens["end"][first_tokens + last * is_valid]
    strings = {text: corpus.get_text(text) for text in np.unique(texts).tolist()}
    columns = texts, windows["offset"][positions], starts, ends, probability
    for index, no_answer_probability, *entries in zip(
        np.flatnonzero(window_counts).tolist(),
        no_answer.tolist(),
        *(column.tolist() for column in columns),
        strict=True,
    ):
        candidates: dict[tuple[int, int], SpanCandidate] = {}
        for text, offset, start, end, confidence in zip(*entries, strict=True):
            span = offset + start, offset + end
            if confidence >= 0 and span not in candidates:  # windows overlap
                candidates[span] = SpanCandidate(strings[text][start:end], *span, confidence)
        best = list(candidates.values())[:N_BEST_SIZE]
        predictions[index] = NBestPrediction(best, no_answer_probability)
    return predictions
