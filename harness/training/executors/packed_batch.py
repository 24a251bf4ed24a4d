"""A training sample as one array of indices, padded to one of a few shapes, for a CUDA graph."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.data.batch_assembly import (
    PASSAGE_LENGTH,
    QUESTION_LENGTH,
    BatchShape,
    TokenTable,
    assemble_batch,
)
from harness.data.collation import CorpusTables
from harness.training.loss import SpanTargets
from harness.training.sampling import TrainingSample
from readers import Batch

_MIN_PASSAGE_MULTIPLE = 16
_PASSAGE_LENGTHS_PER_OCTAVE = 4
_QUESTION_MULTIPLE = 32


class BatchLayout(NamedTuple):
    """Every size that a graph depends on."""

    shape: BatchShape
    array_shapes: tuple[tuple[int, ...], ...]  # of the fields of `TrainingSample`


def _round_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def _select_static_shape(rows: np.ndarray, vocabulary_size: int) -> BatchShape:
    """The shape has room for a distinct word at every token, so the host need not count them."""
    passage_length, question_length = rows[PASSAGE_LENGTH : QUESTION_LENGTH + 1].max(1).tolist()
    octave = 1 << (passage_length.bit_length() - 1)
    passage_multiple = max(_MIN_PASSAGE_MULTIPLE, octave // _PASSAGE_LENGTHS_PER_OCTAVE)
    passage_length = _round_up(passage_length, passage_multiple)
    question_length = _round_up(question_length, _QUESTION_MULTIPLE)
    token_count = rows.shape[1] * (passage_length + question_length)
    return BatchShape(passage_length, question_length, min(token_count, vocabulary_size))


def pack_sample(sample: TrainingSample, tables: CorpusTables) -> tuple[BatchLayout, list[Tensor]]:
    """Returns a sample's layout, and the host tensors that a step on the device needs.

    Those are its indices and, if the corpus is on the host, its tokens. Padding changes no loss.
    """
    shape = _select_static_shape(sample.rows, len(tables.words.spellings))
    layout = BatchLayout(shape, tuple(array.shape for array in sample))
    tensors = [torch.from_numpy(np.concatenate(sample, axis=None))]
    if tables.tokens.records.is_cpu:
        tensors += tables.tokens.gather(torch.from_numpy(sample.rows), shape)
    return layout, tensors


def unpack_sample(
    layout: BatchLayout, tensors: Sequence[Tensor], tables: CorpusTables
) -> tuple[Batch, SpanTargets]:
    """Collates the tensors of `pack_sample`, once they are on the device."""
    indices, *token_fields = tensors
    parts = indices.split([math.prod(shape) for shape in layout.array_shapes])
    rows, *targets = (
        part.view(shape) for part, shape in zip(parts, layout.array_shapes, strict=True)
    )
    tokens = TokenTable(*token_fields) if token_fields else tables.tokens.gather(rows, layout.shape)
    return assemble_batch(tokens, tables.words, rows, layout.shape), SpanTargets(*targets)
