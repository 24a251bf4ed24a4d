"""Surprisal, from an interpolated bigram model of the lowercased training passages.

    P(w | v) = (max(c(v w) - 1, 0) + r(v) P(w)) / c(v)

This is absolute discounting by 1 (Ney et al. 1994). r(v) is the total discount of the bigrams that
start with v, and a bigram that occurs once need not be stored. P(w) has add-one smoothing.

A word is a 32-bit hash. A bigram is 64 bits: the previous word, then the current word.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from harness.data.corpus import Corpus, concatenate_ranges
from harness.data.preprocessing.word_vectors import search_sorted_keys
from harness.errors import UserError
from harness.utils.file_modes import write_with_default_mode

_MAX_FITTED_TOKENS = 5_000_000
_TEXTS_PER_CHUNK = 2_000
_WORD_BITS = 32
_START_SYMBOL = 0  # precedes the first word of each text


def _get_previous_words(bigrams: np.ndarray) -> np.ndarray:
    return bigrams >> _WORD_BITS


def _get_current_words(bigrams: np.ndarray) -> np.ndarray:
    return bigrams % 2**_WORD_BITS


def _extract_bigrams(corpus: Corpus, text_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the texts' tokens, and the bigram that ends at each."""
    lengths = corpus.texts["length"][text_indices]
    token_indices = concatenate_ranges(corpus.texts["first"][text_indices], lengths)
    words = corpus.words["lower"][corpus.tokens["word"][token_indices]] % 2**_WORD_BITS
    previous_words = np.roll(words, 1)
    previous_words[lengths.cumsum() - lengths] = _START_SYMBOL
    return token_indices, previous_words << _WORD_BITS | words


@dataclass(frozen=True)
class _CountTable:
    """A vectorized counter. A missing key has a count of 0."""

    keys: np.ndarray  # sorted and distinct
    counts: np.ndarray

    @classmethod
    def from_keys(cls, keys: np.ndarray, weights: np.ndarray | None = None) -> Self:
        distinct_keys, indices = np.unique(keys, return_inverse=True)
        return cls(distinct_keys, np.bincount(indices, weights).astype(np.int32))

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        if len(self.keys) == 0:
            return np.zeros(len(keys), np.int32)
        indices, is_present = search_sorted_keys(self.keys, keys)
        return np.where(is_present, self.counts[indices], 0)


def _count_unigrams(bigrams: np.ndarray) -> _CountTable:
    previous_words = _get_previous_words(bigrams)
    start_symbols = previous_words[previous_words == _START_SYMBOL]
    return _CountTable.from_keys(np.concatenate([_get_current_words(bigrams), start_symbols]))


def _group_texts(articles: np.ndarray, is_fitted: np.ndarray) -> list[np.ndarray]:
    """Returns text indices: a group for each article with a fitted text, and chunks of the rest."""
    is_in_fitted_article = np.isin(articles, articles[is_fitted])
    indices = np.flatnonzero(is_in_fitted_article)
    indices = indices[articles[indices].argsort(kind="stable")]
    groups = np.split(indices, np.flatnonzero(np.diff(articles[indices])) + 1)
    chunk_count = len(articles) // _TEXTS_PER_CHUNK + 1
    groups += np.array_split(np.flatnonzero(~is_in_fitted_article), chunk_count)
    return [group for group in groups if len(group) > 0]


class BigramModel:
    """Unigram counts, and bigram counts after discounting. `fit_bigram_model` creates one."""

    def __init__(self, unigrams: _CountTable, discounted_bigrams: _CountTable) -> None:
        self._unigrams = unigrams
        self._discounted_bigrams = discounted_bigrams
        # For each previous word v, c(v) - r(v).
        self._discounted_totals = _CountTable.from_keys(
            _get_previous_words(discounted_bigrams.keys), discounted_bigrams.counts
        )
        self._smoothed_token_count = int(unigrams.counts.sum()) + len(unigrams.keys) + 1

    @classmethod
    def load(cls, path: Path) -> Self:
        """Returns the model that `save` wrote to `path`."""
        try:
            arrays = load_file(path)
        except SafetensorError as error:
            raise UserError(f"{path} is damaged: {error}") from error
        return cls(
            unigrams=_CountTable(arrays["words"], arrays["words.counts"]),
            discounted_bigrams=_CountTable(arrays["pairs"], arrays["pairs.counts"]),
        )

    def save(self, path: Path) -> None:
        """Writes the model to `path`, in the safetensors format."""
        arrays = {
            "words": self._unigrams.keys,
            "pairs": self._discounted_bigrams.keys,
            "words.counts": self._unigrams.counts,
            "pairs.counts": self._discounted_bigrams.counts,
        }
        write_with_default_mode(path, lambda output_path: save_file(arrays, output_path))

    def write_surprisal(
        self, corpus: Corpus, path: Path, fitted_text_indices: np.ndarray | None = None
    ) -> None:
        """Writes the surprisal of each token of `corpus`, in nats, to the .npy file at `path`.

        `fitted_text_indices` are the texts of `corpus` that the model was fitted on. A text is
        scored without those of its own article, or training text would have a far lower surprisal
        than new text.
        """
        surprisal = np.lib.format.open_memmap(path, "w+", np.float16, (len(corpus.tokens),))
        is_fitted = np.zeros(len(corpus.texts), bool)
        if fitted_text_indices is not None:
            is_fitted[fitted_text_indices] = True
        for text_indices in _group_texts(corpus.texts["article"], is_fitted):
            token_indices, bigrams = _extract_bigrams(corpus, text_indices)
            is_excluded = np.repeat(is_fitted[text_indices], corpus.texts["length"][text_indices])
            surprisal[token_indices] = self._compute_surprisal(bigrams, bigrams[is_excluded])
        surprisal.flush()

    def _compute_surprisal(self, bigrams: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Returns the surprisal of `bigrams`, with the `excluded` bigrams' counts subtracted."""
        previous_words = _get_previous_words(bigrams)
        current_words = _get_current_words(bigrams)
        excluded_unigrams = _count_unigrams(excluded)
        excluded_bigrams = _CountTable.from_keys(excluded)
        excluded_totals = _CountTable.from_keys(
            _get_previous_words(excluded_bigrams.keys),
            np.minimum(self._discounted_bigrams[excluded_bigrams.keys], excluded_bigrams.counts),
        )

        previous_count = self._unigrams[previous_words] - excluded_unigrams[previous_words]
        current_count = self._unigrams[current_words] - excluded_unigrams[current_words]
        bigram_count = (self._discounted_bigrams[bigrams] - excluded_bigrams[bigrams]).clip(min=0)
        discounted_total = self._discounted_totals[previous_words] - excluded_totals[previous_words]
        token_count = self._smoothed_token_count - excluded_unigrams.counts.sum()

        unigram_probability = (current_count + 1) / token_count
        interpolated_count = (
            bigram_count + (previous_count - discounted_total) * unigram_probability
        )
        bigram_probability = interpolated_count / previous_count.clip(min=1)
        return -np.log(np.where(previous_count > 0, bigram_probability, unigram_probability))


def fit_bigram_model(
    corpus: Corpus, question_indices: np.ndarray
) -> tuple[BigramModel, np.ndarray]:
    """Returns a model of the windows of `question_indices`, and the indices of the texts used."""
    text_indices = np.unique(corpus.windows["text"][corpus.get_window_indices(question_indices)])
    text_indices = text_indices[corpus.texts["length"][text_indices].cumsum() <= _MAX_FITTED_TOKENS]
    _, bigrams = _extract_bigrams(corpus, text_indices)
    table = _CountTable.from_keys(bigrams)
    is_repeated = table.counts > 1
    discounted_bigrams = _CountTable(table.keys[is_repeated], table.counts[is_repeated] - 1)
    return BigramModel(_count_unigrams(bigrams), discounted_bigrams), text_indices
