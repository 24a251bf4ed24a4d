"""Splits a long context into overlapping windows, and ranks them (Clark and Gardner 2018).

Windows are measured in characters, so that only the selected ones need to be annotated.
"""

import re

lazy from sklearn.feature_extraction.text import TfidfVectorizer

from harness.data.preprocessing.alignment import Span

MAX_UNSPLIT_CHARS = 4_500  # a context up to this length, as all of SQuAD's are, is one window
WINDOW_CHARS = 2_400
OVERLAP_CHARS = 400

_BOUNDARY_SEARCH_CHARS = OVERLAP_CHARS // 2
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?\n])\s+")
_WORD_BOUNDARY = re.compile(r"\s+")


def _find_boundary_before(context: str, offset: int) -> int:
    """Returns the last sentence start just before `offset`, or else word start, or `offset`."""
    for pattern in _SENTENCE_BOUNDARY, _WORD_BOUNDARY:
        if matches := list(pattern.finditer(context, offset - _BOUNDARY_SEARCH_CHARS, offset)):
            return matches[-1].end()
    return offset


def split_into_windows(context: str) -> list[Span]:
    """Returns overlapping spans that cover every word of `context`. None of them is blank."""
    windows = []
    start = 0
    if len(context) > MAX_UNSPLIT_CHARS:
        while len(context) - start > WINDOW_CHARS:
            end = _find_boundary_before(context, start + WINDOW_CHARS)
            windows.append((start, end))
            start = _find_boundary_before(context, end - OVERLAP_CHARS)
    windows.append((start, len(context)))
    return [(start, end) for start, end in windows if context[start:end].strip()]


def select_top_windows(windows: list[Span], context: str, question: str, count: int) -> list[Span]:
    """Returns the `count` of `windows` most similar to `question` by TF-IDF, in their order.

    A tie goes to the earlier window.
    """
    if len(windows) <= count:
        return windows
    vectorizer = TfidfVectorizer(strip_accents="unicode", stop_words="english")
    try:
        window_vectors = vectorizer.fit_transform(context[start:end] for start, end in windows)
    except ValueError:  # the context has only stop words
        return windows[:count]
    similarities = (window_vectors @ vectorizer.transform([question]).T).toarray().ravel()
    top_indices = (-similarities).argsort(kind="stable")[:count]
    return [windows[index] for index in sorted(top_indices)]
