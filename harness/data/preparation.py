"""Prepares a data set for training, and caches each stage."""

import logging
from collections.abc import Sized
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from harness.config.settings import Settings
from harness.data.corpus import CORPUS_FORMAT_VERSION, Corpus
from harness.data.corpus_writer import write_corpus
from harness.data.datasets.dataset import Dataset
from harness.data.examples import ExampleSource
from harness.data.fingerprints import hash_path_cached
from harness.data.preprocessing.bigram_model import fit_bigram_model
from harness.data.preprocessing.floret_vectors import (
    FLORET_FINGERPRINT_PREFIX,
    prepare_floret_vectors,
    uses_floret_vectors,
)
from harness.data.preprocessing.word_vectors import prepare_vectors
from harness.data.validation_split import select_validation_split
from harness.errors import UserError
from harness.utils.cache import get_cache_directory, get_or_build_cache_entry
from harness.utils.hashing import hash_json
from harness.utils.progress import create_progress_bar

logger = logging.getLogger(__name__)

LANGUAGE_MODEL_FILE = "language_model.safetensors"
_VALIDATION_MASK_FILE = "held_out.npy"
# A streamed data set is read up to this multiple of the setting `questions`, which allows for the
# validation split and for unaligned questions.
_STREAMED_OVERSAMPLING_FACTOR = 2


def fingerprint_setting(value: str) -> str:
    """Returns the content hash of the path that `value` names, or `value` if there is none."""
    if value and Path(value).exists():
        return hash_path_cached(Path(value))
    return value


@dataclass(frozen=True)
class PreparedDataset:
    """A data set's cache entries, by names that are the same on every machine."""

    train: str
    dev: str
    vectors: str
    derived: str  # the validation mask, the language model and both corpora's surprisal
    vectors_fingerprint: str

    @property
    def directories(self) -> tuple[str, ...]:
        """The names of all the cache entries."""
        return self.train, self.dev, self.vectors, self.derived

    def get_path(self, entry_name: str) -> Path:
        """Returns the directory of `entry_name` in this machine's cache."""
        return get_cache_directory() / entry_name

    def load_validation_mask(self) -> np.ndarray:
        """Returns a boolean array [training questions] that is True for the validation split."""
        return np.load(self.get_path(self.derived) / _VALIDATION_MASK_FILE)

    def count_train_dev_overlap(self) -> int:
        """Returns the number of dev questions that also occur in the training corpus."""
        train_keys = Corpus(self.get_path(self.train)).questions["key"]
        dev_keys = Corpus(self.get_path(self.dev)).questions["key"]
        return int(np.isin(dev_keys, train_keys).sum())


def prepare_corpus(
    source: ExampleSource,
    settings: Settings,
    max_examples: int | None = None,
    *,
    character_tokens: bool = True,
) -> Path:
    """Returns the directory of the cached corpus of the first `max_examples` of `source`.

    `character_tokens` is as for `write_corpus`.
    """

    def build_corpus(directory: Path) -> None:
        examples = source.read()
        logger.info("Annotating %s (cached for later runs)", source.name)
        with create_progress_bar() as progress:
            total = len(examples) if isinstance(examples, Sized) else max_examples
            task = progress.add_task(source.name, total=total)
            write_corpus(
                directory,
                islice(examples, max_examples),
                pipeline_name=settings.pipeline,
                max_windows=settings.windows,
                on_progress=lambda question_count: progress.update(task, completed=question_count),
                character_tokens=character_tokens,
            )

    cache_key = hash_json(
        CORPUS_FORMAT_VERSION,
        source.fingerprint,
        fingerprint_setting(settings.pipeline),
        settings.windows,
        max_examples,
    )
    if source.corpus_revision is not None:
        cache_key = hash_json(cache_key, source.corpus_revision, character_tokens)
    return get_or_build_cache_entry(f"corpora/{cache_key}", build_corpus)


def _prepare_derived_data(train: Corpus, dev: Corpus, train_name: str) -> Path:
    """Returns the cached directory of the validation mask, the language model and surprisal."""

    def build_derived_data(directory: Path) -> None:
        validation_mask = select_validation_split(train.questions)
        if not validation_mask.any():
            raise UserError(f"{train_name} has one question: validation needs at least one more")
        model, fitted_text_indices = fit_bigram_model(train, np.flatnonzero(~validation_mask))
        np.save(directory / _VALIDATION_MASK_FILE, validation_mask)
        model.save(directory / LANGUAGE_MODEL_FILE)
        model.write_surprisal(train, directory / "train.npy", fitted_text_indices)
        model.write_surprisal(dev, directory / "dev.npy")

    cache_key = hash_json(train.directory.name, dev.directory.name)
    return get_or_build_cache_entry(f"derived/{cache_key}", build_derived_data)


def _get_entry_name(directory: Path) -> str:
    return directory.relative_to(get_cache_directory()).as_posix()


def prepare_dataset(dataset: Dataset, settings: Settings) -> PreparedDataset:
    """Returns the cache entries of `dataset` under `settings`, and builds any that are missing."""
    if settings.vectors and not Path(settings.vectors).is_file():
        raise UserError(f"{settings.vectors}: no such file of vectors")
    max_train_examples = None
    if dataset.is_streamed and settings.questions:
        max_train_examples = _STREAMED_OVERSAMPLING_FACTOR * settings.questions

    dev = Corpus(prepare_corpus(dataset.dev, settings))
    vectors_fingerprint = fingerprint_setting(settings.vectors or settings.pipeline)
    if uses_floret_vectors(settings):
        train = Corpus(prepare_corpus(dataset.train, settings, max_train_examples))
        vectors_fingerprint = FLORET_FINGERPRINT_PREFIX + vectors_fingerprint
        vectors_directory = prepare_floret_vectors(
            settings.pipeline, vectors_fingerprint, [train, dev]
        )
    else:  # an invalid file of vectors is reported before the training set is annotated
        vectors_directory = prepare_vectors(
            settings.pipeline, settings.vectors, vectors_fingerprint
        )
        train = Corpus(prepare_corpus(dataset.train, settings, max_train_examples))
    for source, corpus in (dataset.train, train), (dataset.dev, dev):
        if len(corpus.windows) == 0:
            raise UserError(f"{source.name}: no question has a context")
    return PreparedDataset(
        train=_get_entry_name(train.directory),
        dev=_get_entry_name(dev.directory),
        vectors=_get_entry_name(vectors_directory),
        derived=_get_entry_name(_prepare_derived_data(train, dev, dataset.train.name)),
        vectors_fingerprint=vectors_fingerprint,
    )
