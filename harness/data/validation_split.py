"""Selects the training questions that are held out for validation."""

import numpy as np

VALIDATION_FRACTION = 0.05
MAX_VALIDATION_QUESTIONS = 2_000
_MIN_ARTICLE_COUNT = 10
_MIN_PASSAGE_COUNT = 2
_MAX_GROUP_SIZE_RATIO = 3  # of one group's size to the target size of the split


def _get_group_hashes(questions: np.ndarray) -> np.ndarray:
    """Returns each question's article, or its passage or its own key if there are too few."""
    if len(np.unique(questions["article"])) >= _MIN_ARTICLE_COUNT:
        return questions["article"]
    if len(np.unique(questions["passage"])) >= _MIN_PASSAGE_COUNT:
        return questions["passage"]
    return questions["key"]


def select_validation_split(questions: np.ndarray) -> np.ndarray:
    """Returns a boolean mask over `questions`, the rows of `Corpus.questions`.

    Complete groups are selected in the order of their hashes. At least one remains for training.
    """
    group_hashes = _get_group_hashes(questions)
    distinct_hashes, group_sizes = np.unique(group_hashes, return_counts=True)
    target_size = min(VALIDATION_FRACTION * len(questions), MAX_VALIDATION_QUESTIONS)
    is_eligible = group_sizes <= max(_MAX_GROUP_SIZE_RATIO * target_size, int(group_sizes.min()))
    group_count = int(group_sizes[is_eligible].cumsum().searchsorted(target_size)) + 1
    group_count = min(group_count, len(distinct_hashes) - 1)
    return np.isin(group_hashes, distinct_hashes[is_eligible][:group_count])
