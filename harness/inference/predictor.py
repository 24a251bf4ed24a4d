"""The prediction API: answers from a checkpoint, or from an ensemble of checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from harness.config.resolution import ResolvedConfig
from harness.config.settings import Settings
from harness.data.collation import BatchCollator, get_input_dimensions
from harness.data.corpus import Corpus
from harness.data.corpus_writer import write_corpus
from harness.data.examples import Example
from harness.data.formats.question_records import create_unlabeled_example
from harness.data.preparation import LANGUAGE_MODEL_FILE, fingerprint_setting
from harness.data.preprocessing.bigram_model import BigramModel
from harness.data.preprocessing.floret_vectors import (
    FLORET_FINGERPRINT_PREFIX,
    compute_floret_vectors,
)
from harness.data.preprocessing.word_vectors import (
    WordVectors,
    get_vectors_directory,
    prepare_vectors,
)
from harness.errors import UserError
from harness.evaluation.candidates import NBestPrediction, SpanCandidate
from harness.evaluation.ensemble import combine_predictions
from harness.inference.checkpoint import load_metadata, load_weights
from harness.inference.checkpoint_files import (
    FilePaths,
    create_missing_file_error,
    get_vectors_setting,
    list_missing_files,
    relocate_files,
)
from harness.inference.engine import InferenceEngine
from harness.plugins.factory import build_reader
from harness.plugins.versioning import find_stored_plugin, resolve_checkpoint_config
from harness.runtime.context import ComputeContext
from harness.utils.cache import is_complete_cache_entry
from harness.utils.process_pool import get_cpu_count
from harness.utils.progress import create_progress_bar
from readers import Reader

_MAX_WINDOWS_WITHOUT_PROGRESS_BAR = 500


@dataclass(frozen=True)
class Answer:
    """A span of the context and its probability. For "no answer", `text` is empty."""

    text: str  # context[start:end]
    start: int
    end: int
    confidence: float
    alternatives: tuple[SpanCandidate, ...]  # the other candidates, best first


@contextmanager
def create_temporary_corpus(
    examples: Sequence[Example], settings: Settings, *, character_tokens: bool
) -> Iterator[Corpus]:
    """Yields a corpus of `examples` that is not cached, and is deleted on exit."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_corpus(
            directory,
            examples,
            pipeline_name=settings.pipeline,
            max_windows=settings.windows,
            character_tokens=character_tokens,
        )
        yield Corpus(directory)


def _load_vectors(fingerprint: str, config: ResolvedConfig) -> WordVectors:
    """Returns the cached vectors, or rebuilds them if their source still has `fingerprint`.

    Floret vectors are computed for each corpus, so their table has no rows.
    """
    settings = config.settings
    directory = get_vectors_directory(fingerprint)
    if is_complete_cache_entry(directory):
        return WordVectors(directory)
    source = settings.vectors or settings.pipeline
    if fingerprint_setting(source) != fingerprint.removeprefix(FLORET_FINGERPRINT_PREFIX):
        raise create_missing_file_error(get_vectors_setting(config), source)
    if fingerprint.startswith(FLORET_FINGERPRINT_PREFIX):
        return compute_floret_vectors(settings.pipeline, corpora=[])
    return WordVectors(prepare_vectors(settings.pipeline, settings.vectors, fingerprint))


class LoadedCheckpoint:
    """The checkpoint in `directory`, loaded on `device`.

    `reader_file` is the source file of a reader that is not installed. `file_paths` are the current
    paths of files that its settings name.
    """

    def __init__(
        self,
        directory: Path,
        reader_file: str | None,
        device: str,
        file_paths: FilePaths | None = None,
    ) -> None:
        self.metadata = load_metadata(directory)
        config = resolve_checkpoint_config(
            find_stored_plugin(self.metadata.reader, reader_file),
            version=self.metadata.reader_version,
            settings=self.metadata.settings,
            probe=self.metadata.reader_probe,
        )
        config = relocate_files(config, self.metadata, file_paths or {})
        self.settings = config.settings
        if "pipeline" in list_missing_files(config, self.metadata):
            raise create_missing_file_error("pipeline", self.settings.pipeline)
        self.vectors = _load_vectors(self.metadata.vectors, config)
        self.compute = ComputeContext.from_settings(device, self.settings, get_cpu_count())
        self.language_model = BigramModel.load(directory / LANGUAGE_MODEL_FILE)
        self.reader = self._build_reader(config)
        load_weights(directory, self.reader)
        self.reader.to(self.compute.device).eval()

    def _build_reader(self, config: ResolvedConfig) -> Reader:
        inputs = get_input_dimensions(self.vectors)
        try:
            return build_reader(config.spec, config.reader_config, self.settings, inputs, seed=0)
        except Exception as error:  # only the reader knows whether it needs its files to predict
            reader_values = config.reader_config.model_dump()
            missing_names = reader_values.keys() & list_missing_files(config, self.metadata)
            if not missing_names:
                raise
            name = min(missing_names)
            raise create_missing_file_error(name, reader_values[name]) from error

    def create_collator(self, corpus: Corpus) -> BatchCollator:
        """Returns a collator of `corpus`, with this checkpoint's vectors and language model."""
        vectors = self.vectors
        if self.metadata.vectors.startswith(FLORET_FINGERPRINT_PREFIX):
            vectors = compute_floret_vectors(self.settings.pipeline, [corpus])
        with TemporaryDirectory() as directory_name:
            surprisal_path = Path(directory_name) / "surprisal.npy"
            self.language_model.write_surprisal(corpus, surprisal_path)
            return BatchCollator(corpus, np.load(surprisal_path), vectors, self.settings)

    def create_engine(self, corpus: Corpus) -> InferenceEngine:
        """Returns an engine that runs this checkpoint's reader on `corpus`."""
        return InferenceEngine(self.reader, self.create_collator(corpus), self.compute)

    def predict_corpus(self, corpus: Corpus) -> list[NBestPrediction]:
        """Returns the prediction for each question of `corpus`."""
        engine = self.create_engine(corpus)
        decoding = engine.create_decoding_config(self.settings, self.metadata.allows_no_answer)
        show_progress = len(corpus.windows) > _MAX_WINDOWS_WITHOUT_PROGRESS_BAR
        with create_progress_bar() as progress:
            task = progress.add_task("Predicting", total=1, visible=show_progress)
            (predictions,) = engine.predict(
                np.arange(len(corpus.questions)),
                [decoding],
                on_progress=lambda fraction: progress.update(task, completed=fraction),
            )
        return predictions


class Predictor:
    """One checkpoint, or an ensemble whose no-answer threshold is the mean over `members`."""

    def __init__(self, members: Sequence[LoadedCheckpoint]) -> None:
        self.members = members
        self.settings = members[0].settings
        self.character_tokens = all(member.metadata.character_tokens for member in members)
        self.threshold = fmean(member.metadata.threshold for member in members)
        if len({(member.settings.pipeline, member.settings.windows) for member in members}) > 1:
            raise UserError("an ensemble's members must have the same pipeline and windows")

    def predict_corpus(self, corpus: Corpus) -> list[NBestPrediction]:
        """Returns the members' combined prediction for each question of `corpus`."""
        predictions_by_member = [member.predict_corpus(corpus) for member in self.members]
        if len(self.members) == 1:
            return predictions_by_member[0]
        predictions_by_question = zip(*predictions_by_member, strict=True)
        return [combine_predictions(predictions) for predictions in predictions_by_question]

    def answer_batch(self, examples: Sequence[Example]) -> list[Answer]:
        """Returns the answer to each of `examples`."""
        with create_temporary_corpus(
            examples, self.settings, character_tokens=self.character_tokens
        ) as corpus:
            return [self._select_answer(prediction) for prediction in self.predict_corpus(corpus)]

    def answer(self, question: str, context: str) -> Answer:
        """Returns the span of `context` that answers `question`."""
        return self.answer_batch([create_unlabeled_example(question, context)])[0]

    def _select_answer(self, prediction: NBestPrediction) -> Answer:
        if candidate := prediction.get_best_candidate(self.threshold):
            return Answer(*candidate, alternatives=tuple(prediction.candidates[1:]))
        return Answer(
            text="",
            start=0,
            end=0,
            confidence=prediction.no_answer_probability,
            alternatives=tuple(prediction.candidates),
        )


def load(
    *directories: str | Path,
    reader: str | None = None,
    device: str = "auto",
    set: FilePaths | None = None,
) -> Predictor:
    """Returns a predictor for the checkpoints in `directories`. Several make an ensemble.

    `reader` is the source file of a reader that is not installed. `device` is as for `--device`.
    `set` gives the current path of each file that has moved, by the name of its setting.
    """
    return Predictor([LoadedCheckpoint(Path(path), reader, device, set) for path in directories])
