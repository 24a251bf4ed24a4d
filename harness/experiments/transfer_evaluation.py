"""Evaluates stored runs on other evaluation sets."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from harness.data.corpus import Corpus
from harness.data.examples import ExampleSource
from harness.data.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from harness.data.formats.registry import open_labeled_source
from harness.data.preparation import prepare_corpus
from harness.errors import UserError
from harness.experiments.answer_reachability import format_reachability_warnings
from harness.experiments.identity import compute_evaluation_ids
from harness.experiments.run_scoring import ScoredRun, save_scored_run, score_nbest_predictions
from harness.inference.checkpoint import CHECKPOINT_DIRECTORY
from harness.inference.checkpoint_files import FilePaths
from harness.inference.predictor import LoadedCheckpoint, Predictor
from harness.plugins.versioning import find_stored_plugin, require_stored_version
from harness.records.run import RunRecord, RunSpec
from harness.tracking.store import RunStore

logger = logging.getLogger(__name__)


def load_stored_predictor(
    store: RunStore,
    run: RunRecord,
    reader_file: str | None = None,
    device_name: str = "auto",
    file_paths: FilePaths | None = None,
) -> Predictor:
    """Returns the predictor of the checkpoint of `run`, or of an ensemble's checkpoints.

    `reader_file` is the Python file of a reader that is not installed. `file_paths` are the
    current paths of files that its settings name.
    """
    member_ids = run.members or [run.id]
    checkpoints = []
    for stored_run in filter(None, map(store.get_finished_run, member_ids)):
        with stored_run.open_artifact(CHECKPOINT_DIRECTORY) as checkpoint_directory:
            if checkpoint_directory:
                checkpoints.append(
                    LoadedCheckpoint(checkpoint_directory, reader_file, device_name, file_paths)
                )
    if len(checkpoints) < len(member_ids):
        raise UserError(
            f"{run.label} has no checkpoint in this store: it was imported, deleted, "
            "or scored from a prediction file"
        )
    return Predictor(checkpoints)


def _create_evaluation_spec(run: RunRecord, source: ExampleSource) -> RunSpec:
    ids = compute_evaluation_ids(run.id, run.configuration_id, source.fingerprint)
    data = run.data.replace(
        scored_on=source.name, evaluation_set_id=source.fingerprint, overlap=0, counts={}
    )
    return run.create_derived_spec(
        run_id=ids.run_id,
        configuration_id=ids.configuration_id,
        origin="evaluation",
        members=run.members or [run.id],
    ).replace(data=data)


def _evaluate_run(run: RunRecord, predictor: Predictor, source: ExampleSource) -> ScoredRun:
    corpus = Corpus(
        prepare_corpus(source, predictor.settings, character_tokens=predictor.character_tokens)
    )
    if len(corpus.windows) == 0:
        raise UserError(f"{source.name}: no question has a context; only `score` can use it")
    if unaligned_count := corpus.statistics.unaligned:
        logger.warning(
            "%s: %d questions have no answer in their context", source.name, unaligned_count
        )
    for warning in format_reachability_warnings(source.name, corpus, predictor.settings):
        logger.warning(warning)
    golds = corpus.load_gold_answers(np.arange(len(corpus.questions)))
    predictions = predictor.predict_corpus(corpus)
    spec = _create_evaluation_spec(run, source)
    scores, question_set = score_nbest_predictions(
        spec, golds, predictions, threshold=run.threshold
    )
    return ScoredRun(
        record=RunRecord.from_evaluation(spec, scores, run),
        question_set=question_set,
        golds=golds,
        predictions=predictions,
    )


def evaluate_runs(
    store: RunStore,
    runs: Sequence[RunRecord],
    files: Sequence[Path],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    reader: str | None = None,
    device: str = "auto",
    file_paths: FilePaths | None = None,
) -> Iterator[RunRecord]:
    """Yields the evaluation of each of `runs` on each of `files`, which is stored and reused.

    `reader`, `device` and `file_paths` are the values of `--reader`, `--device` and `--set`.
    """
    sources = [open_labeled_source(file, options) for file in files]
    for run in runs:
        predictor = None
        for source in sources:
            if stored_run := store.get_finished_run(_create_evaluation_spec(run, source).id):
                yield stored_run.run_record
                continue
            if predictor is None:
                if run.origin != "given":  # it has no reader, and loading it raises
                    plugin = find_stored_plugin(run.reader, reader)
                    require_stored_version(plugin, run.reader_version)
                predictor = load_stored_predictor(
                    store, run, reader, device_name=device, file_paths=file_paths
                )
            scored_run = _evaluate_run(run, predictor, source)
            save_scored_run(store, scored_run)
            yield scored_run.record
