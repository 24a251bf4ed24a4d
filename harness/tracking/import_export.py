"""Exports and imports records as JSON files, without data set text or weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.errors import UserError
from harness.records.question_set import QuestionSetRecord
from harness.records.run import RunRecord
from harness.records.serialization import Record, decode_vector, load_record
from harness.tracking.run_writer import save_record
from harness.tracking.store import RunStore
from harness.utils.atomic_write import atomic_write
from harness.utils.progress import create_progress_bar


def export_records(store: RunStore, output_directory: Path) -> int:
    """Writes a file for each record and evaluation set, and returns the number of records.

    Other files in `output_directory` are kept.
    """
    records, question_sets = store.load_all_records()
    if not records:
        raise UserError("the store holds no runs: create some with `harness run`")
    output_directory.mkdir(parents=True, exist_ok=True)
    for record in *question_sets.values(), *records:
        indent = None if isinstance(record, QuestionSetRecord) else 1
        text = record.model_dump_json(indent=indent) + "\n"
        with atomic_write(output_directory / f"{record.kind}-{record.id}.json") as temporary_path:
            temporary_path.write_text(text, "utf-8", newline="\n")
    return len(records)


def _validate_exported_run(
    path: Path, run: RunRecord, question_sets: Mapping[str, QuestionSetRecord]
) -> None:
    set_id = run.data.evaluation_set_id
    if set_id not in question_sets:
        raise UserError(f"{path}: questions-{set_id}.json is missing from its directory")
    question_set = question_sets[set_id]
    vectors = run.f1, run.exact_match, question_set.passage
    try:
        lengths = {len(decode_vector(vector)) for vector in vectors}
    except ValueError as error:
        raise UserError(f"{path}: its scores are not numbers") from error
    if lengths != {len(question_set.ids)} or not {"exact_match", "f1"} <= run.scores.keys():
        raise UserError(f"{path}: it does not hold a score for each question")


def read_export(directory: Path) -> tuple[Sequence[Record], dict[str, QuestionSetRecord]]:
    """Returns the validated records in `directory`, and its evaluation sets by id."""
    paths = sorted(directory.glob("[!.]*.json"))
    if not paths:
        raise UserError(f"{directory}: no exported runs in this directory")
    records: dict[Path, Record] = {}
    question_sets = {}
    for path in paths:
        record = load_record(path)
        if isinstance(record, QuestionSetRecord):
            question_sets[record.id] = record
        else:
            records[path] = record
    for path, record in records.items():
        if isinstance(record, RunRecord):
            _validate_exported_run(path, record, question_sets)
    return list(records.values()), question_sets


def import_records(store: RunStore, directory: Path) -> tuple[int, int]:
    """Returns the number of records that it imported, and the number that were already stored.

    Every file in `directory` is validated before any is imported.
    """
    records, question_sets = read_export(directory)
    store.mark_stale_runs_killed()
    imported_count = 0
    with create_progress_bar() as progress_bar:
        for record in progress_bar.track(records, description="Importing"):
            question_set = None
            if isinstance(record, RunRecord):
                question_set = question_sets[record.data.evaluation_set_id]
            if save_record(store, record, question_set):
                imported_count += 1
    return imported_count, len(records) - imported_count
