"""Samples the windows and excerpts of a training batch, and locates their gold spans."""

from typing import NamedTuple

import numpy as np
import torch

from harness.data.collation import BatchCollator
from harness.data.corpus import concatenate_ranges
from harness.runtime.device import CPU, copy_to_device
from harness.training.gold_spans import GoldSpanTable
from harness.training.loss import SpanTargets
from readers import Batch

_EDGE_MARGIN_DIVISOR = 6  # an answer keeps 1/6 of an excerpt's other tokens on each side


class TrainingSample(NamedTuple):
    """A batch before collation, as host arrays."""

    rows: np.ndarray  # from `BatchCollator.locate_rows`
    target_rows: np.ndarray  # `SpanTargets.rows`
    target_spans: np.ndarray  # `SpanTargets.spans`


def _pad_groups(values: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
    """Returns consecutive groups of `values` as [groups, largest size, ...], padded with -1."""
    is_used = np.arange(max(1, group_sizes.max())) < group_sizes[:, None]
    padded = np.full(is_used.shape + values.shape[1:], -1)
    padded[is_used] = values
    return padded


class BatchSampler:
    """Builds training batches. The caller's random generator decides every draw."""

    def __init__(self, collator: BatchCollator) -> None:
        self.collator = collator
        self._settings = collator.settings
        self._gold = GoldSpanTable.from_corpus(collator.corpus, self._settings.max_passage_tokens)

    def sample(
        self, question_indices: np.ndarray, rng: np.random.Generator, use_excerpts: bool = False
    ) -> TrainingSample:
        """Returns a row for each sampled window of these questions, with the targets."""
        questions = self.collator.corpus.questions
        first_windows = questions["first_window"][question_indices]
        window_counts = questions["windows"][question_indices]
        row_counts = np.minimum(window_counts, self._settings.training_windows)
        first_rows = row_counts.cumsum() - row_counts
        windows = concatenate_ranges(first_windows, row_counts)

        # Draws are made in row order, so a context with too many windows splits the batch.
        crops = []
        next_row = 0
        for position in np.flatnonzero(window_counts > row_counts):
            first_row = first_rows[position]
            crops.append(self._sample_crops(windows[next_row:first_row], rng, use_excerpts))
            selected = self._select_windows(first_windows[position], window_counts[position], rng)
            windows[first_row : first_row + len(selected)] = selected
            next_row = first_row
        crops.append(self._sample_crops(windows[next_row:], rng, use_excerpts))
        first_tokens, lengths = np.concatenate(crops, 1)

        spans = self._locate_gold_spans(windows, first_tokens, lengths)
        span_counts = np.add.reduceat(np.bincount(spans[:, 0], minlength=len(windows)), first_rows)
        return TrainingSample(
            rows=self.collator.locate_rows(windows, first_tokens, lengths),
            target_rows=_pad_groups(np.arange(len(windows)), row_counts),
            target_spans=_pad_groups(spans, span_counts),
        )

    def collate(
        self, sample: TrainingSample, device: torch.device = CPU
    ) -> tuple[Batch, SpanTargets]:
        """Returns the sample as tensors on `device`."""
        targets = SpanTargets(
            rows=copy_to_device(torch.from_numpy(sample.target_rows), device),
            spans=copy_to_device(torch.from_numpy(sample.target_spans), device),
        )
        return self.collator.collate_rows(sample.rows, device), targets

    def _select_windows(
        self, first_window: int, window_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns `training_windows` random windows. The first has a gold span, if any has."""
        windows = rng.permutation(np.arange(first_window, first_window + window_count))
        positive = int((self._gold.span_count[windows] > 0).argmax())
        windows[: positive + 1] = np.roll(windows[: positive + 1], 1)
        return windows[: self._settings.training_windows]

    def _sample_crops(
        self, windows: np.ndarray, rng: np.random.Generator, use_excerpts: bool
    ) -> np.ndarray:
        """Returns [2, windows]: the first token and the length of what is read of each window.

        An excerpt contains a random gold span of its window, away from any edge that was cut.
        """
        lengths = self.collator.get_window_lengths(windows)
        if not use_excerpts:
            return np.array([np.zeros_like(lengths), lengths])
        excerpt_tokens = self._settings.excerpt_tokens
        is_cropped = lengths > excerpt_tokens
        span_counts = self._gold.span_count[windows] * is_cropped
        has_span = span_counts > 0
        first_spans = self._gold.first_span[windows]

        # Each window draws a span, then a position whose bounds depend on that span. All draws are
        # made at once for assumed spans, and repeated until they return the spans assumed.
        rng_state = rng.bit_generator.state
        low = np.zeros((len(windows), 2), np.int64)
        high = np.empty_like(low)
        high[:, 0] = np.maximum(span_counts - 1, 0)
        span_choices = low[:, 0]
        while True:
            first, last = self._gold.spans[first_spans + span_choices].T
            span_lengths = (last - first + 1) * has_span
            sizes = np.minimum(np.maximum(span_lengths, excerpt_tokens), lengths)
            slack = sizes - span_lengths
            low[:, 1] = slack // _EDGE_MARGIN_DIVISOR * has_span
            high[:, 1] = np.where(has_span, slack - low[:, 1], lengths - sizes)
            drawn_spans, positions = rng.integers(low, high, endpoint=True).T
            if (drawn_spans == span_choices).all():
                break
            span_choices = drawn_spans
            rng.bit_generator.state = rng_state
        first_tokens = np.where(has_span, first - positions, positions)
        return np.array([np.minimum(np.maximum(first_tokens, 0), lengths - sizes), sizes])

    def _locate_gold_spans(
        self, windows: np.ndarray, first_tokens: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """Returns [spans, 3]: the row, first token and last token of each span inside its crop."""
        span_counts = self._gold.span_count[windows]
        rows = np.arange(len(windows)).repeat(span_counts)
        spans = self._gold.spans[concatenate_ranges(self._gold.first_span[windows], span_counts)]
        first, last = spans.T - first_tokens[rows]
        return np.array([rows, first, last]).T[(first >= 0) & (last < lengths[rows])]
