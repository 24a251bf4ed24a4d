"""Word vectors from a spaCy pipeline in floret mode, as for Finnish, Korean and Swedish.

Such a pipeline has no vocabulary: it computes any word's vector from its character n-grams. The
table is therefore built for the words of particular corpora, and a word's row is the same in each.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness.config.settings import Settings
from harness.data.corpus import Corpus
from harness.data.preprocessing.annotation import replace_surrogates
from harness.data.preprocessing.spacy_pipeline import find_pipeline_directory, load_pipeline
from harness.data.preprocessing.word_vectors import (
    VECTORS_FORMAT_VERSION,
    RawVectors,
    WordVectors,
    write_vectors,
)
from harness.utils.cache import get_or_build_cache_entry
from harness.utils.hashing import hash_json

# It precedes the pipeline's fingerprint in a checkpoint. One of 0.7.0 lacks it, and keeps the
# random vectors that it was trained with.
FLORET_FINGERPRINT_PREFIX = "floret:"
# These packages have no floret vectors, so planning a run need not download them to find out.
_PACKAGE_WITHOUT_FLORET = re.compile(r"en_core_web_(md|lg)|[a-z]+_[a-z]+_[a-z0-9]+_(sm|trf)")


def uses_floret_vectors(settings: Settings) -> bool:
    """Returns whether the word vectors of `settings` are floret's. It may download the pipeline."""
    if settings.vectors or _PACKAGE_WITHOUT_FLORET.fullmatch(settings.pipeline):
        return False
    directory = find_pipeline_directory(settings.pipeline)
    if directory is None:
        return False
    config_path = directory / "vocab" / "vectors.cfg"
    return config_path.is_file() and json.loads(config_path.read_bytes()).get("mode") == "floret"


def _collect_words(corpus: Corpus) -> dict[int, str]:
    """Returns the text of each word of `corpus`, by its key, from the word's first token."""
    word_indices, token_indices = np.unique(corpus.tokens["word"], return_index=True)
    text_indices = corpus.texts["first"].searchsorted(token_indices, "right") - 1
    return {
        int(key): replace_surrogates(corpus.get_text(text_index)[token["start"] : token["end"]])
        for key, text_index, token in zip(
            corpus.words["key"][word_indices],
            text_indices,
            corpus.tokens[token_indices],
            strict=True,
        )
    }


def _write_floret_vectors(directory: Path, pipeline_name: str, corpora: Sequence[Corpus]) -> None:
    pipeline = load_pipeline(pipeline_name)
    ngram_vectors = pipeline.vocab.vectors.data
    words = {key: word for corpus in corpora for key, word in _collect_words(corpus).items()}
    matrix = np.empty((len(words), ngram_vectors.shape[1]), np.float32)
    with pipeline.memory_zone():  # otherwise spaCy's vocabulary grows with every word
        for row, word in enumerate(words.values()):
            matrix[row] = pipeline.vocab.get_vector(word)
    vectors = RawVectors({key: row for row, key in enumerate(words)}, matrix)
    # The mean of `matrix` would make a word's vector depend on the corpora.
    mean = ngram_vectors.mean(0, dtype=np.float64)
    write_vectors(directory, vectors, mean=mean, random_row_count=0)


def prepare_floret_vectors(pipeline_name: str, fingerprint: str, corpora: Sequence[Corpus]) -> Path:
    """Returns the cache directory of the vectors of the words in the cached `corpora`.

    `fingerprint` identifies the content of `pipeline_name`.
    """
    corpus_names = [corpus.directory.name for corpus in corpora]
    return get_or_build_cache_entry(
        f"vectors/{hash_json(VECTORS_FORMAT_VERSION, fingerprint, corpus_names)}",
        lambda directory: _write_floret_vectors(directory, pipeline_name, corpora),
    )


def compute_floret_vectors(pipeline_name: str, corpora: Sequence[Corpus]) -> WordVectors:
    """Returns the vectors of the words in `corpora`, in memory."""
    with TemporaryDirectory() as directory_name:
        _write_floret_vectors(Path(directory_name), pipeline_name, corpora)
        return WordVectors(Path(directory_name), mmap_mode=None)
