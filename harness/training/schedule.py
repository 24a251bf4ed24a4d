"""The questions and the learning rate of each step, which depend only on the seed and the step."""

import math
from collections.abc import Iterator

import numpy as np

from harness.config.settings import Settings
from harness.data.collation import BatchCollator

_BATCHES_PER_BUCKET = 40  # a bucket's questions are sorted by passage length, to reduce padding
_WARMUP_FRACTION = 0.03
_DECAY_FRACTION = 0.5


def _has_visible_gold_span(collator: BatchCollator) -> np.ndarray:
    """Returns, for each question, whether a gold span remains after passages are truncated."""
    corpus = collator.corpus
    windows = corpus.spans["window"]
    first_tokens = corpus.texts["first"][corpus.windows["text"][windows]]
    last_tokens = first_tokens + collator.get_window_lengths(windows) - 1
    is_visible = corpus.spans["end"] <= corpus.tokens["end"][last_tokens]
    questions = corpus.windows["question"][windows[is_visible]]
    return np.bincount(questions, minlength=len(corpus.questions)) > 0


def select_training_questions(collator: BatchCollator, held_out: np.ndarray) -> np.ndarray:
    """Returns the sorted indices of the questions to train on, which no seed affects.

    They are the first `questions` in hash order that are not in the boolean mask `held_out`,
    less the answerable ones that have no visible gold span.
    """
    questions = collator.corpus.questions
    candidates = np.flatnonzero(~held_out & (questions["windows"] > 0))
    candidates = candidates[questions["key"][candidates].argsort(kind="stable")]
    candidates = candidates[: collator.settings.questions]
    has_target = _has_visible_gold_span(collator) | questions["unanswerable"]
    return np.sort(candidates[has_target[candidates]])


def count_epochs(question_count: int, settings: Settings) -> int:
    """Returns `passes`, increased if needed to reach `min_steps`. `passes=0` never trains."""
    if settings.passes == 0 or question_count == 0:
        return settings.passes
    steps_per_epoch = math.ceil(question_count / settings.batch_size)
    return max(settings.passes, math.ceil(settings.min_steps / steps_per_epoch))


def count_steps(question_count: int, settings: Settings) -> int:
    """Returns the number of optimizer steps in a training on `question_count` questions."""
    return count_epochs(question_count, settings) * math.ceil(question_count / settings.batch_size)


def iter_batch_indices(
    collator: BatchCollator, questions: np.ndarray, seed: int
) -> Iterator[np.ndarray]:
    """Yields each step's subset of the indices `questions`, sorted by passage length."""
    batch_size = collator.settings.batch_size
    lengths = collator.get_window_lengths(collator.corpus.questions["first_window"][questions])
    buckets = np.arange(len(questions)) // (_BATCHES_PER_BUCKET * batch_size)
    for epoch in range(count_epochs(len(questions), collator.settings)):
        rng = np.random.default_rng([seed, epoch])
        order = rng.permutation(len(questions))
        order = order[np.lexsort((lengths[order], buckets))]
        for start in rng.permutation(np.arange(0, len(order), batch_size)):
            yield questions[order[start : start + batch_size]]


def compute_learning_rate(step: int, step_count: int, settings: Settings) -> float:
    """Returns the learning rate of the 0-based `step`.

    The "linear" schedule has a short warm-up, a constant phase, and a linear decay to zero.
    """
    if settings.schedule == "constant":
        return settings.learning_rate
    warmup_factor = (step + 1) / (_WARMUP_FRACTION * step_count)
    decay_factor = (1 - step / step_count) / _DECAY_FRACTION
    return settings.learning_rate * min(warmup_factor, 1, decay_factor)
