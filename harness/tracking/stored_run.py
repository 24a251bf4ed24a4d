"""Reads one MLflow run: its tags, its record and its other artifacts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from harness.errors import UserError
from harness.records.base import BaseRecord
from harness.records.migration import RecordPayload
from harness.records.question_set import QuestionSetRecord
from harness.records.reader_probe import ReaderProbe
from harness.records.run import RunRecord
from harness.records.serialization import CorruptRecordError, Record, load_record
from harness.records.study_membership import deduplicate_memberships
from harness.records.tuning import TuningRecord
from harness.tracking.artifact_access import SERVER_ARTIFACTS_DIRECTORY, ArtifactAccess
from harness.tracking.heartbeat import Heartbeat
from harness.tracking.schema import (
    ARTIFACTS_DIRECTORY,
    HEARTBEAT_TAG,
    ID_TAG,
    KIND_TAG,
    MEMBERSHIP_TAG_PREFIX,
    QUESTION_SET_FILE,
    READER_PARAM,
    READER_PROBE_TAG,
    READER_VERSION_PARAM,
    RECIPE_OVERRIDES_TAG,
    RECORD_FILE,
    STATE_CPU_SECONDS_TAG,
    TRAINING_ID_TAG,
    TRAINING_STATE_TAG,
)


@dataclass(frozen=True)
class StoredRun:
    """A snapshot of an MLflow run. Its artifacts are read on demand."""

    run: Run
    artifacts: ArtifactAccess

    @property
    def mlflow_run_id(self) -> str:
        return str(self.run.info.run_id)

    @property
    def tags(self) -> dict[str, str]:
        return self.run.data.tags

    @property
    def id(self) -> str:
        """The id of its record."""
        return self.tags[ID_TAG]

    @property
    def description(self) -> str:
        """Its name and id, for a message."""
        return f"run {self.run.info.run_name!r} ({self.id})"

    @property
    def kind(self) -> str:
        """Its record's `kind`, or "trial"."""
        return self.tags[KIND_TAG]

    @property
    def training_id(self) -> str:
        return self.tags.get(TRAINING_ID_TAG, "")

    @property
    def reader_name(self) -> str:
        return str(self.run.data.params.get(READER_PARAM, ""))

    @property
    def reader_version(self) -> str:
        return str(self.run.data.params.get(READER_VERSION_PARAM, ""))

    @property
    def reader_probe(self) -> ReaderProbe | None:
        value = self.tags.get(READER_PROBE_TAG)
        return ReaderProbe.model_validate_json(value) if value else None

    @property
    def has_training_state(self) -> bool:
        """Whether it has saved a state from which its training can be resumed."""
        return TRAINING_STATE_TAG in self.tags

    @property
    def state_cpu_seconds(self) -> float | None:
        """The CPU time of the steps in its training state, or None if 0.7.0 saved that state."""
        value = self.tags.get(STATE_CPU_SECONDS_TAG)
        return float(value) if value else None

    @property
    def is_finished(self) -> bool:
        return bool(self.run.info.status == "FINISHED")

    @property
    def is_running(self) -> bool:
        """Whether its status is RUNNING, as it stays if its process is killed."""
        return bool(self.run.info.status == "RUNNING")

    @property
    def heartbeat(self) -> Heartbeat | None:
        value = self.tags.get(HEARTBEAT_TAG)
        return Heartbeat.from_tag(value) if value else None

    @property
    def is_alive(self) -> bool:
        """Whether a process is executing it. Use a `HeartbeatMonitor` to confirm that none is."""
        heartbeat = self.heartbeat
        if heartbeat is None or not self.is_running:
            return False
        return heartbeat.is_recent and not heartbeat.has_exited

    @cached_property
    def repository(self) -> ArtifactRepository:
        return self.artifacts.open_run_repository(self.run)

    def has_artifact(self, name: str) -> bool:
        """Returns whether the run has a file or directory at the relative path `name`."""
        parent = name.rpartition("/")[0] or None
        return any(artifact.path == name for artifact in self.repository.list_artifacts(parent))

    @contextmanager
    def open_artifact(self, name: str) -> Iterator[Path | None]:
        """Yields a local path of the artifact `name`, or None if the run has none.

        A remote artifact is downloaded, and the copy is deleted on exit.
        """
        if directory := self.artifacts.get_local_directory(self.run):
            path = directory / name
            yield path if path.exists() else None
            return
        with TemporaryDirectory() as download_directory:
            try:
                path = Path(self.repository.download_artifacts(name, download_directory))
            except MlflowException:
                if self.has_artifact(name):
                    raise
                path = Path(download_directory) / name
            yield path if path.exists() else None

    @cached_property
    def record(self) -> Record:
        """The stored record, with the fields that later commands update taken from the tags."""
        record = self._load_record_file(RECORD_FILE, self._parse_tagged_fields())
        if isinstance(record, QuestionSetRecord):
            raise self._create_kind_error(record)
        if isinstance(record, RunRecord):
            memberships = deduplicate_memberships(record.study_memberships)
            return record.replace(study_memberships=memberships)
        return record

    @property
    def run_record(self) -> RunRecord:
        """`record`, where `kind` is "run" or "trial"."""
        if not isinstance(self.record, RunRecord):
            raise self._create_kind_error(self.record)
        return self.record

    @property
    def tuning_record(self) -> TuningRecord:
        """`record`, where `kind` is "tuning"."""
        if not isinstance(self.record, TuningRecord):
            raise self._create_kind_error(self.record)
        return self.record

    def load_question_set(self) -> QuestionSetRecord:
        """Returns the evaluation set that the run was scored on."""
        record = self._load_record_file(QUESTION_SET_FILE)
        if not isinstance(record, QuestionSetRecord):
            raise self._create_kind_error(record)
        return record

    def create_corruption_error(self, name: str) -> CorruptRecordError:
        """Returns the error for the artifact `name`, whose content cannot be parsed."""
        remedy = "repeat the command that created it"
        if name != RECORD_FILE:
            remedy = f"delete the run in the MLflow UI, and {remedy}"
        return CorruptRecordError(f"{self.description} has a truncated or corrupt {name}: {remedy}")

    def _parse_tagged_fields(self) -> RecordPayload:
        fields: RecordPayload = json.loads(self.tags.get(RECIPE_OVERRIDES_TAG, "{}"))
        memberships = [
            json.loads(value)
            for name, value in self.tags.items()
            if name.startswith(MEMBERSHIP_TAG_PREFIX)
        ]
        if memberships:
            fields["places"] = memberships
        return fields

    def _load_record_file(
        self, name: str, replacements: RecordPayload | None = None
    ) -> Record | QuestionSetRecord:
        with self.open_artifact(name) as path:
            if path is None:
                raise UserError(
                    f"{self.description} is missing its artifact {name}: restore the directory "
                    f"{ARTIFACTS_DIRECTORY}, or a server's {SERVER_ARTIFACTS_DIRECTORY}, or delete "
                    "the run in the MLflow UI"
                )
            try:
                return load_record(path, replacements)
            except CorruptRecordError as error:
                raise self.create_corruption_error(name) from error
            except UserError as error:
                raise UserError(f"{self.description}: {error}") from error

    def _create_kind_error(self, record: BaseRecord) -> UserError:
        return UserError(
            f"{self.description} holds an unexpected {type(record).__name__}: "
            "delete the run in the MLflow UI"
        )
