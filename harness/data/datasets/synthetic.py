"""Synthetic examples with SQuAD's lengths and Zipfian word frequencies, for benchmarks."""

import numpy as np

from harness.data.datasets.dataset import Dataset
from harness.data.examples import AnswerMention, Example, ExampleSource, fingerprint_examples

SYNTHETIC_SETTINGS: dict[str, str] = {"pipeline": "blank:en"}
# Lengths in tokens over the questions of SQuAD's training set, at intervals of 5%.
_PASSAGE_LENGTH_QUANTILES = (
    *(33, 62, 84, 94, 99, 104, 109, 114, 119, 124),
    *(130, 136, 143, 150, 158, 168, 180, 195, 216, 250, 364),
)
_QUESTION_LENGTH_QUANTILES = (
    5,
    6,
    7,
    8,
    8,
    9,
    9,
    10,
    10,
    10,
    11,
    11,
    12,
    12,
    13,
    13,
    14,
    15,
    16,
    18,
    25,
)
_FUNCTION_WORDS = (
    "the",
    "of",
    "and",
    "in",
    "to",
    "a",
    "as",
    "is",
    "was",
    "for",
    "by",
    "with",
    "that",
)
_SYLLABLES = (
    *("an", "be", "con", "de", "er", "for", "in", "is", "la", "man"),
    *("ne", "or", "pro", "re", "son", "ter", "un", "ver", "wa", "ing"),
)
_VOCABULARY_SIZE = 8_000
_ANSWER_TOKEN_COUNT = 2
_DEV_EXAMPLE_COUNT = 4
_SHORT_PASSAGE_LENGTHS = 1, 2, 40, 9, 12, 14, 17, 20, 23


def _create_word(rank: int) -> str:
    if rank < len(_FUNCTION_WORDS):
        return _FUNCTION_WORDS[rank]
    base = len(_SYLLABLES)
    return "".join(_SYLLABLES[int(digit, base)] for digit in np.base_repr(rank, base))


def _interpolate_length(quantiles: tuple[int, ...], probability: float) -> int:
    return round(float(np.interp(probability, np.linspace(0, 1, len(quantiles)), quantiles)))


def generate_examples(count: int, passage_tokens: int | None, seed: int) -> list[Example]:
    """Returns `count` examples whose passages have `passage_tokens` tokens, or SQuAD's lengths.

    Each question quotes the words before its answer, so that a reader can learn the task.
    """
    rng = np.random.default_rng(seed)
    vocabulary = np.array([_create_word(rank) for rank in range(_VOCABULARY_SIZE)])
    cumulative_weights = np.cumsum(1 / np.arange(1, _VOCABULARY_SIZE + 1))
    stratified_probabilities = rng.permutation((np.arange(count) + 0.5) / count)
    examples = []
    for index, probability in enumerate(stratified_probabilities):
        length = passage_tokens or _interpolate_length(_PASSAGE_LENGTH_QUANTILES, probability)
        ranks = cumulative_weights.searchsorted(rng.random(length) * cumulative_weights[-1])
        words = vocabulary[ranks].tolist()
        answer_index = int(rng.integers(length))
        question_length = _interpolate_length(_QUESTION_LENGTH_QUANTILES, rng.random())
        quoted_indices = range(answer_index - question_length + 1, answer_index)
        quoted_words = [words[word_index % length] for word_index in quoted_indices]
        mention = AnswerMention(
            text=" ".join(words[answer_index : answer_index + _ANSWER_TOKEN_COUNT]),
            start=sum(len(word) + 1 for word in words[:answer_index]),
        )
        examples.append(
            Example(
                id=f"{seed}-{index}",
                question=" ".join(["what", *quoted_words]),
                context=" ".join(words),
                answers=(mention.text,),
                mentions=(mention,),
            )
        )
    return examples


def _create_source(examples: list[Example]) -> ExampleSource:
    return ExampleSource("generated text", fingerprint_examples(examples), lambda: examples)


def _create_dataset_from_examples(examples: list[Example]) -> Dataset:
    return Dataset(
        name="generated",
        train=_create_source(examples),
        dev=_create_source(examples[:_DEV_EXAMPLE_COUNT]),
        settings=SYNTHETIC_SETTINGS,
    )


def create_dataset(count: int = 2_000, passage_tokens: int | None = None) -> Dataset:
    """Returns a data set whose training set is `generate_examples(count, passage_tokens)`."""
    return _create_dataset_from_examples(generate_examples(count, passage_tokens, seed=0))


def create_short_dataset() -> Dataset:
    """Returns a data set of a few passages with different lengths, from one token up."""
    examples = []
    for seed, length in enumerate(_SHORT_PASSAGE_LENGTHS):
        examples += generate_examples(count=1, passage_tokens=length, seed=seed)
    return _create_dataset_from_examples(examples)
