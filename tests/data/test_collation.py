"""Collation against a reference that reads one token at a time."""

import numpy as np
import pytest
import torch

from harness.data.collation import BatchCollator
from harness.data.datasets.sample import generate_sample_examples
from harness.data.preprocessing.word_vectors import WordVectors, prepare_vectors
from tests.helpers.batches import make_collator, make_example, needs_gpu


@pytest.fixture(scope="module")
def vectors():
    return WordVectors(prepare_vectors("blank:en", None, "blank:en"))


def get_forms(corpus, token):
    return token["word"], corpus.words["lower"][token["word"]], token["lemma"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_every_field_matches_the_corpus(vectors, device):
    unusual = [make_example("Heron?", "A"), make_example("the HERON", "  The heron, the Heron.")]
    template = make_collator([*generate_sample_examples(0, 2), *unusual], max_question_tokens=6)
    corpus = template.corpus
    surprisal = np.arange(len(corpus.tokens)).astype(np.float16)
    collator = BatchCollator(corpus, surprisal, vectors, template.settings)
    windows = np.random.default_rng(0).permutation(len(corpus.windows))
    batch = collator.collate(windows, torch.device(device))

    used_words = set()
    for row, window in enumerate(corpus.windows[windows]):
        question = corpus.questions[window["question"]]
        sides = [
            (batch.passage, window["text"], corpus.get_tokens(window["text"])),
            (batch.question, question["text"], corpus.get_tokens(question["text"])[:6]),
        ]
        assert batch.question_type[row] == question["type"]
        for (text, index, tokens), (*_, other_tokens) in zip(sides, sides[::-1], strict=True):
            other_forms = list(zip(*(get_forms(corpus, t) for t in other_tokens), strict=True))
            assert text.lengths.is_cpu and text.lengths[row] == len(tokens)
            assert text.mask[row].tolist() == [t < len(tokens) for t in range(text.mask.shape[1])]
            assert text.strings[row] == corpus.get_text(index)[: tokens["end"][-1]]
            for step, token in enumerate(tokens):
                word = corpus.words[[token["word"]]]
                word_row = text.words[row, step]
                used_words.add(token["word"])
                expected_vector = vectors.table[vectors.get_row_indices(word)][0]
                assert batch.vectors[word_row].tolist() == expected_vector.tolist()
                assert batch.spellings[word_row].tolist() == word["spelling"][0].tolist()
                assert text.offsets[row, step].tolist() == [token["start"], token["end"]]
                assert text.pos[row, step] == token["pos"]
                assert text.entity[row, step] == token["entity"]
                assert text.term_frequency[row, step].item() == float(token["frequency"])
                position = corpus.texts["first"][index] + step
                assert text.surprisal[row, step].item() == float(surprisal[position])
                forms = zip(get_forms(corpus, token), other_forms, strict=True)
                assert text.exact_match[row, step].tolist() == [f in other for f, other in forms]
    assert len(batch.vectors) == len(batch.spellings) == len(used_words)


@pytest.mark.parametrize("memory_bytes, token_device", [(2**40, "meta"), (1024, "cpu")])
def test_tokens_stay_on_the_host_if_too_large(monkeypatch, memory_bytes, token_device):
    monkeypatch.setattr("harness.data.collation.get_total_memory_bytes", lambda _: memory_bytes)
    collator = make_collator(generate_sample_examples(0, 1))
    meta = torch.device("meta")
    assert collator.get_tables(meta).tokens.records.device.type == token_device
    passage = collator.collate(np.arange(3), meta).passage
    assert passage.words.is_meta and passage.surprisal.is_meta
