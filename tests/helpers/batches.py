"""Batches and readers from a few examples, through the real pipeline."""

from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
import torch

from harness.config.resolution import resolve_config
from harness.config.settings import Settings
from harness.data.collation import BatchCollator
from harness.data.corpus import Corpus
from harness.data.corpus_writer import write_corpus
from harness.data.examples import AnswerMention, Example
from harness.data.preprocessing.word_vectors import WordVectors, prepare_vectors
from harness.plugins.factory import build_reader
from harness.utils.cache import get_cache_directory
from readers import registry

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RECURRENT_READERS = [name for name in registry.BUILT_IN if name != "transformer"]


def make_example(question, context, answer=None, id_="0", article=""):
    mentions = (AnswerMention(answer, context.find(answer)),) if answer else ()
    return Example(id_, question, context, (answer,) if answer else (), mentions, article)


def make_corpus(examples, pipeline="blank:en", windows=8):
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    directory = Path(mkdtemp(dir=get_cache_directory()))
    write_corpus(directory, examples, pipeline, windows)
    return Corpus(directory)


def make_collator(examples, pipeline="blank:en", **settings):
    corpus = make_corpus(examples, pipeline)
    surprisal = np.random.default_rng(0).uniform(1, 12, len(corpus.tokens))
    vectors = WordVectors(prepare_vectors("blank:en", None, "blank:en"))
    return BatchCollator(corpus, surprisal, vectors, Settings(**settings))


def collate_all(collator):
    return collator.collate(np.arange(len(collator.corpus.windows)))


def make_reader(name, collator, **overrides):
    config = resolve_config(registry.load_reader_spec(name), {"hidden": 20}, overrides)
    reader = build_reader(
        config.spec, config.reader_config, config.settings, collator.inputs, seed=0
    )
    return reader.eval()


def compute_values_and_gradients(states, *leaves):
    """Returns `states`, and the gradient of a fixed random projection of it for each leaf."""
    generator = torch.Generator().manual_seed(1)
    grad_output = torch.randn(states.shape, generator=generator).to(states.device)
    gradients = torch.autograd.grad((states * grad_output).sum(), leaves)
    return [tensor.float().cpu() for tensor in (states, *gradients)]
