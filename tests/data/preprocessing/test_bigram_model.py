import math
from collections import Counter
from itertools import pairwise

import numpy as np

from harness.data.preprocessing.bigram_model import BigramModel, fit_bigram_model
from tests.helpers.batches import make_corpus, make_example

VOCABULARY = "a", "b", "c", "d", "<s>"


def compute_reference_surprisal(training_texts, text):
    """Implements the formula in the module's docstring with Counters."""
    sequences = [["<s>", *training_text.split()] for training_text in training_texts]
    bigrams = Counter(bigram for sequence in sequences for bigram in pairwise(sequence))
    unigrams = Counter(word for sequence in sequences for word in sequence)
    surprisal = []
    for previous_word, word in pairwise(["<s>", *text.split()]):
        probability = (unigrams[word] + 1) / (unigrams.total() + len(VOCABULARY) + 1)
        if unigrams[previous_word]:
            discounted_total = sum(
                count - 1 for (first, _), count in bigrams.items() if first == previous_word
            )
            discount = unigrams[previous_word] - discounted_total
            discounted_count = max(bigrams[previous_word, word] - 1, 0)
            probability = (discounted_count + discount * probability) / unigrams[previous_word]
        surprisal.append(-math.log(probability))
    return surprisal


def test_surprisal_excludes_counts_of_same_article(tmp_path):
    articles = {
        "a b a b c": "one",
        "a b a b a": "one",
        "b a b d d d d": "two",
        "a b c a b c": "three",
    }
    corpus = make_corpus([make_example("q", text, article=articles[text]) for text in articles])
    model, fitted_text_indices = fit_bigram_model(corpus, np.arange(len(articles)))
    model.save(tmp_path / "model")
    surprisal_path = tmp_path / "surprisal.npy"
    BigramModel.load(tmp_path / "model").write_surprisal(
        corpus, surprisal_path, fitted_text_indices
    )

    for window_index, (text, article) in enumerate(articles.items()):
        text_row = corpus.texts[corpus.windows["text"][window_index]]
        actual = np.load(surprisal_path)[text_row["first"] :][: text_row["length"]]
        training_texts = [other_text for other_text in articles if articles[other_text] != article]
        expected = compute_reference_surprisal(training_texts, text)
        np.testing.assert_allclose(actual, expected, atol=5e-3)
