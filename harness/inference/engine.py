"""Runs a reader over a corpus, a bounded number of windows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from harness.config.settings import Settings
from harness.data.collation import BatchCollator
from harness.evaluation.candidates import NBestPrediction
from harness.inference.decoding import DecodingConfig, WindowLogits, decode_spans
from harness.runtime.context import ComputeContext
from harness.runtime.device import copy_to_device
from readers import Pointer, Reader

_MAX_WINDOWS_IN_MEMORY = 4_000  # unless one question has more
_CPU_BATCH_TOKENS = 3_400
_GPU_BATCH_TOKENS = 64_000
_MIN_ROW_TOKENS = 32  # a shorter passage costs about this much, because of its question
_ROW_MULTIPLE = 12  # whole tiles of the CPU's recurrent scan


@dataclass(frozen=True)
class InferenceEngine:
    reader: Reader
    collator: BatchCollator
    compute: ComputeContext

    def compute_span_logits(self, windows: np.ndarray) -> Sequence[Pointer]:
        """Returns the reader's pointers for one batch of windows."""
        batch = self.collator.collate(windows, self.compute.device)
        with torch.no_grad(), self.compute.forward_context():
            return self.reader(batch)

    def create_decoding_config(self, settings: Settings, allows_no_answer: bool) -> DecodingConfig:
        """Returns the reader's own pointer weights together with the harness's settings."""
        has_windows = len(self.collator.corpus.windows) > 0
        pointers = self.compute_span_logits(np.arange(1)) if has_windows else []
        return DecodingConfig(
            weights=tuple(pointer.weight for pointer in pointers),
            method=settings.decoding,
            max_tokens=settings.max_answer_tokens,
            allows_no_answer=allows_no_answer,
        )

    def predict(
        self,
        question_indices: np.ndarray,
        decodings: Sequence[DecodingConfig],
        on_progress: Callable[[float], object] = lambda _: None,
    ) -> list[list[NBestPrediction]]:
        """Returns, for each decoding, each question's candidates. Each window is read once.

        `on_progress` is called with the fraction of the questions that are done.
        """
        corpus = self.collator.corpus
        predictions: list[list[NBestPrediction]] = [[] for _ in decodings]
        window_totals = corpus.questions["windows"][question_indices].cumsum()
        boundaries = np.flatnonzero(np.diff(window_totals // _MAX_WINDOWS_IN_MEMORY)) + 1
        for group in np.split(question_indices, boundaries):
            batches = self.compute_window_logits(corpus.get_window_indices(group))
            for decoded, config in zip(predictions, decodings, strict=True):
                decoded += decode_spans(corpus, group, batches, config)
            on_progress(len(predictions[0]) / max(1, len(question_indices)))
        return predictions

    def compute_window_logits(self, windows: np.ndarray) -> list[WindowLogits]:
        """Returns the logits of all these windows, in batches, and leaves them on the device."""
        lengths = self.collator.get_window_lengths(windows)
        compute_batch = partial(self._compute_batch_logits, windows, lengths)
        return self.compute.parallel_map(compute_batch, self._split_into_batches(lengths))

    def _split_into_batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """Groups indices by length. The largest batch is first, so that threads end together."""
        positions = np.argsort(-lengths, kind="stable")
        on_cpu = self.compute.device.type == "cpu"
        batch_tokens = _CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS
        batches = []
        while len(positions):
            row_count = batch_tokens // max(int(lengths[positions[0]]), _MIN_ROW_TOKENS)
            row_count = _ROW_MULTIPLE * round(row_count / _ROW_MULTIPLE) or max(row_count, 1)
            batches.append(positions[:row_count])
            positions = positions[row_count:]
        return sorted(batches, key=lambda batch: -lengths[batch].sum())

    def _compute_batch_logits(
        self, windows: np.ndarray, lengths: np.ndarray, positions: np.ndarray
    ) -> WindowLogits:
        pointers = self.compute_span_logits(windows[positions])
        pairs = [torch.stack([pointer.start, pointer.end], 1) for pointer in pointers]
        logits = torch.stack(pairs, 1).float()
        indices = torch.from_numpy(np.stack([positions, lengths[positions]]))
        device_positions, device_lengths = copy_to_device(indices, logits.device)
        steps = torch.arange(logits.shape[-1], device=logits.device)
        is_padding = steps >= device_lengths[:, None, None, None]
        return WindowLogits(
            device_positions, device_lengths, logits.masked_fill(is_padding, -torch.inf)
        )
