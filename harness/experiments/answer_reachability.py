"""Counts the questions whose gold answers no reader can predict exactly."""

import numpy as np

from harness.config.settings import Settings
from harness.data.corpus import Corpus
from harness.training.gold_spans import GoldSpanTable

_OFFSET_BITS = 16  # of a token's character offsets


def _pack_spans(windows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return (windows << 2 * _OFFSET_BITS) | (starts.astype(np.int64) << _OFFSET_BITS) | ends


def count_unreachable_questions(corpus: Corpus, max_answer_tokens: int | None) -> tuple[int, int]:
    """Returns two counts of the questions that have gold spans, none of which can be predicted.

    In the first, every span starts or ends inside a token. In the second, the spans that do not
    are longer than `max_answer_tokens`.
    """
    table = GoldSpanTable.from_corpus(corpus)
    windows = np.repeat(np.arange(len(corpus.windows)), table.span_count)
    first, last = table.spans[: len(windows)].T
    text_starts = corpus.texts["first"][corpus.windows["text"][windows]]
    token_spans = _pack_spans(
        windows,
        corpus.tokens["start"][text_starts + first],
        corpus.tokens["end"][text_starts + last],
    )
    gold_spans = _pack_spans(corpus.spans["window"], corpus.spans["start"], corpus.spans["end"])
    is_exact = np.isin(token_spans, gold_spans)
    is_reachable = is_exact & (last - first < (max_answer_tokens or np.inf))

    questions = corpus.windows["question"][windows]
    exact_count = len(np.unique(questions[is_exact]))
    reachable_count = len(np.unique(questions[is_reachable]))
    return len(np.unique(questions)) - exact_count, exact_count - reachable_count


def format_reachability_warnings(source_name: str, corpus: Corpus, settings: Settings) -> list[str]:
    """Returns a message for each cause of unreachable answers in `corpus` under `settings`."""
    max_answer_tokens = None if settings.decoding == "maxima" else settings.max_answer_tokens
    inside_token_count, too_long_count = count_unreachable_questions(corpus, max_answer_tokens)
    counts_by_cause = {
        "start or end inside a token": inside_token_count,
        f"are longer than max_answer_tokens={max_answer_tokens}": too_long_count,
    }
    return [
        f"{source_name}: {count:,} questions cannot be answered exactly: their answers {cause}"
        for cause, count in counts_by_cause.items()
        if count
    ]
