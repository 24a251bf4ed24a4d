"""Determines, before any data is prepared, whether a training set has unanswerable questions."""

import json
from pathlib import Path

from harness.data.datasets.dataset import Dataset
from harness.utils.cache import get_or_build_cache_entry

_RESULT_FILE = "has_unanswerable.json"


def has_unanswerable_questions(dataset: Dataset) -> bool:
    """Returns whether a reader that trains on `dataset` may abstain. The result is cached."""
    if dataset.is_streamed:  # distant supervision gives every question an answer
        return False

    def write_result(directory: Path) -> None:
        result = any(example.is_unanswerable for example in dataset.train.read())
        (directory / _RESULT_FILE).write_text(json.dumps(result))

    directory = get_or_build_cache_entry(f"unanswerable/{dataset.train.fingerprint}", write_result)
    return json.loads((directory / _RESULT_FILE).read_text())
