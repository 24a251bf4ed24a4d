"""Loads records from JSON, and encodes their per-question vectors."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from harness.errors import UserError, convert_validation_error
from harness.records.benchmark import BenchmarkRecord
from harness.records.migration import RecordPayload, migrate_record
from harness.records.question_set import QuestionSetRecord
from harness.records.run import RunRecord
from harness.records.tuning import TuningRecord

# The records that each have an MLflow run. A question set is an artifact of the runs scored on it.
Record = RunRecord | TuningRecord | BenchmarkRecord

_PAYLOAD_ADAPTER = TypeAdapter(RecordPayload)
_RECORD_ADAPTER: TypeAdapter[Record | QuestionSetRecord] = TypeAdapter(
    Annotated[Record | QuestionSetRecord, Field(discriminator="kind")]
)


class CorruptRecordError(UserError):
    """A file cannot be parsed at all, so that no release could read it."""


def encode_vector(values: Sequence[float]) -> str:
    """Returns `values`, rounded to four decimals, as one space-separated string.

    The string is smaller than a JSON list, and is parsed only when it is needed.
    """
    return " ".join(f"{round(value, 4):.10g}" for value in values)


def decode_vector(encoded: str) -> np.ndarray:
    """Returns the float64 vector that `encode_vector` encoded."""
    return np.loadtxt([encoded], ndmin=1) if encoded.strip() else np.empty(0)


def load_record(
    path: Path, replacements: RecordPayload | None = None
) -> Record | QuestionSetRecord:
    """Reads, migrates and validates the record in the JSON file at `path`.

    `replacements` holds top-level keys that are stored outside the file. They take precedence over
    the file's, and are migrated with them.
    """
    try:
        payload = _PAYLOAD_ADAPTER.validate_json(path.read_bytes().removeprefix(BOM_UTF8))
        return _RECORD_ADAPTER.validate_python(migrate_record(payload | (replacements or {})))
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            raise CorruptRecordError(convert_validation_error(path, error)) from error
        if any(detail["loc"][1:] == ("format",) for detail in error.errors()):
            raise UserError(f"{path}: its format is newer than this harness; upgrade") from error
        raise convert_validation_error(path, error) from error
