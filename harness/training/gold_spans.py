"""A corpus's gold spans, converted from character offsets to token indices."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harness.data.corpus import Corpus


def _count_at_most(offsets: np.ndarray, texts: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Returns, for each text, how many of its tokens' sorted `offsets` are at most its limit.

    This is one binary search in each text, with all the searches advancing together.
    """
    counts = np.zeros(len(texts), np.int64)
    for bit in reversed(range(int(texts["length"].max(initial=0)).bit_length())):
        probes = np.minimum(counts + (1 << bit), texts["length"])
        counts = np.where(offsets[texts["first"] + probes - 1] <= limits, probes, counts)
    return counts


@dataclass(frozen=True)
class GoldSpanTable:
    """The distinct gold spans of every window, sorted by window, first token and last token."""

    spans: np.ndarray  # [spans + 1, 2]: first and last token; the final row is a placeholder
    first_span: np.ndarray  # [windows]: each window's first row of `spans`
    span_count: np.ndarray  # [windows]

    @classmethod
    def from_corpus(cls, corpus: Corpus, max_tokens: int | None = None) -> Self:
        """Returns the spans that end within the first `max_tokens` tokens of their window."""
        windows = corpus.spans["window"]
        texts = corpus.texts[corpus.windows["text"][windows]]
        first = _count_at_most(corpus.tokens["end"], texts, corpus.spans["start"])
        first = np.minimum(first, texts["length"] - 1)
        last = _count_at_most(corpus.tokens["start"], texts, corpus.spans["end"] - 1) - 1
        rows = np.stack([windows, first, np.maximum(last, first)], -1)
        if max_tokens is not None:
            rows = rows[rows[:, 2] < max_tokens]
        rows = rows[np.lexsort(rows.T[::-1])]
        rows = rows[np.diff(rows, axis=0, prepend=-1).any(-1)]
        span_count = np.bincount(rows[:, 0], minlength=len(corpus.windows))
        return cls(
            spans=np.pad(rows[:, 1:], ((0, 1), (0, 0))),
            first_span=span_count.cumsum() - span_count,
            span_count=span_count,
        )
