"""Partitions an evaluation set by question type, answer length and passage length."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from harness.analysis.run_groups import RunGroup
from harness.data.examples import QUESTION_TYPES
from harness.records.question_set import QuestionSetRecord
from harness.records.serialization import decode_vector

# The lower bound of each bucket, in words.
_ANSWER_LENGTH_BOUNDS = (0, 1, 2, 3, 5, 8)
_PASSAGE_LENGTH_BOUNDS = (0, 100, 150, 200, 500)


class SliceDimension(Enum):
    QUESTION_TYPE = auto()
    ANSWER_LENGTH = auto()
    PASSAGE_LENGTH = auto()


class LengthBucket(NamedTuple):
    """The lengths from `start` up to but excluding `stop`, in words. None is unbounded."""

    start: int
    stop: int | None


@dataclass(frozen=True)
class QuestionSlice:
    category: str | LengthBucket  # a string is one of QUESTION_TYPES
    mask: np.ndarray  # [questions], bool

    @property
    def question_count(self) -> int:
        return int(self.mask.sum())

    def compute_f1(self, group: RunGroup) -> float:
        """Returns `group`'s mean F1 on these questions, in percent."""
        return float(group.get_score_matrix("f1").mean(0)[self.mask].mean())


def _slice_by_length(encoded_lengths: str, bounds: Sequence[int]) -> list[QuestionSlice]:
    bucket_indices = np.digitize(decode_vector(encoded_lengths), bounds) - 1
    return [
        QuestionSlice(LengthBucket(start, stop), bucket_indices == index)
        for index, (start, stop) in enumerate(zip_longest(bounds, bounds[1:]))
    ]


def build_question_slices(
    question_set: QuestionSetRecord,
) -> dict[SliceDimension, list[QuestionSlice]]:
    """Returns the non-empty slices of `question_set` along each dimension."""
    type_indices = decode_vector(question_set.type)
    slices_by_dimension = {
        SliceDimension.QUESTION_TYPE: [
            QuestionSlice(name, type_indices == index) for index, name in enumerate(QUESTION_TYPES)
        ],
        SliceDimension.ANSWER_LENGTH: _slice_by_length(
            question_set.answer_words, _ANSWER_LENGTH_BOUNDS
        ),
        SliceDimension.PASSAGE_LENGTH: _slice_by_length(
            question_set.passage_words, _PASSAGE_LENGTH_BOUNDS
        ),
    }
    return {
        dimension: [question_slice for question_slice in slices if question_slice.question_count]
        for dimension, slices in slices_by_dimension.items()
    }
