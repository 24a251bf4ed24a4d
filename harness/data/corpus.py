"""An annotated corpus: a directory of flat arrays, which workers share by memory mapping."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from harness.data.examples import GoldAnswer
from harness.data.preprocessing.annotation import TOKEN_DTYPE, WORD_DTYPE

CORPUS_FORMAT_VERSION = 1
GOLD_ANSWERS_FILE = "golds.jsonl"
STATISTICS_FILE = "counts.json"

# The dtype of each array, by file name. A `first…` field and the count after it are a range of rows
# in another array.
ARRAY_DTYPES = {
    "tokens": TOKEN_DTYPE,
    "words": WORD_DTYPE,
    "strings": np.dtype("u1"),  # the UTF-8 of every text
    "texts": np.dtype(  # each distinct question and window
        [
            ("first", "i8"),  # in `tokens`
            ("length", "i8"),
            ("first_byte", "i8"),  # in `strings`
            ("bytes", "i8"),
            ("article", "i8"),  # a hash
        ]
    ),
    "questions": np.dtype(
        [
            ("text", "i8"),
            ("first_window", "i8"),
            ("windows", "i8"),  # 0 if the question or its context is empty
            ("article", "i8"),  # a hash
            ("passage", "i8"),  # a hash
            ("key", "i8"),  # a hash of the question and its context
            ("type", "i8"),  # an index into QUESTION_TYPES
            ("unanswerable", "?"),
        ]
    ),
    "windows": np.dtype(
        [
            ("question", "i8"),
            ("text", "i8"),
            ("offset", "i8"),  # in characters, from the start of the context
            ("first_span", "i8"),
            ("spans", "i8"),
        ]
    ),
    "spans": np.dtype(  # gold spans, in characters from the start of the window
        [("window", "i8"), ("start", "i8"), ("end", "i8")]
    ),
}


class CorpusStatistics(BaseModel):
    """Counts from preprocessing. The field names are stored in records."""

    questions: int = 0
    unanswerable: int = 0
    empty: int = 0  # questions with no text or no context
    repaired: int = 0  # answers whose offset was corrected
    unaligned: int = 0  # questions with no answer in their context
    outside_windows: int = 0  # questions with an answer in their context, but in no window

    @property
    def window_recall(self) -> float:
        """Of the questions with an answer in their context, the fraction with one in a window."""
        aligned_count = self.questions - self.unanswerable - self.empty - self.unaligned
        if aligned_count == 0:
            return 1.0
        return 1 - self.outside_windows / aligned_count


def concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns the concatenation of `arange(start, start + count)` for each start and count."""
    return np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())


def _map_array(directory: Path, name: str) -> np.ndarray:
    path = directory / name
    if path.stat().st_size == 0:  # an empty file cannot be mapped
        return np.empty(0, ARRAY_DTYPES[name])
    return np.asarray(np.memmap(path, ARRAY_DTYPES[name], "r"))


class Corpus:
    """A read-only view of the corpus that `write_corpus` wrote in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.tokens = _map_array(directory, "tokens")
        self.words = _map_array(directory, "words")
        self.texts = _map_array(directory, "texts")
        self.questions = _map_array(directory, "questions")
        self.windows = _map_array(directory, "windows")
        self.spans = _map_array(directory, "spans")
        self._strings = _map_array(directory, "strings")

    @cached_property
    def statistics(self) -> CorpusStatistics:
        """The statistics that were recorded when the corpus was written."""
        return CorpusStatistics.model_validate_json((self.directory / STATISTICS_FILE).read_bytes())

    def get_text(self, text_index: int) -> str:
        """Returns the string of row `text_index` of `texts`."""
        start = self.texts["first_byte"][text_index]
        end = start + self.texts["bytes"][text_index]
        return self._strings[start:end].tobytes().decode(errors="surrogatepass")

    def get_tokens(self, text_index: int) -> np.ndarray:
        """Returns the tokens, of `TOKEN_DTYPE`, of row `text_index` of `texts`."""
        start = self.texts["first"][text_index]
        return self.tokens[start : start + self.texts["length"][text_index]]

    def get_window_indices(self, question_indices: np.ndarray) -> np.ndarray:
        """Returns the indices of all the windows of `question_indices`, in order."""
        questions = self.questions[question_indices]
        return concatenate_ranges(questions["first_window"], questions["windows"])

    def load_gold_answers(self, question_indices: Iterable[int]) -> list[GoldAnswer]:
        """Returns the gold answer of each of `question_indices`, in order."""
        indices = [int(index) for index in question_indices]
        requested_indices = set(indices)
        with (self.directory / GOLD_ANSWERS_FILE).open() as lines:
            gold_answers = {
                index: GoldAnswer(*json.loads(line))
                for index, line in enumerate(lines)
                if index in requested_indices
            }
        return [gold_answers[index] for index in indices]
