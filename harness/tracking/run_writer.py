"""Writes one MLflow run. Its record is visible only once its status is FINISHED."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import Self

from mlflow.entities import Metric, Param, RunTag

from harness.records.question_set import QuestionSetRecord
from harness.records.run import LearningCurvePoint, RunRecord, RunSpec
from harness.records.serialization import Record
from harness.records.tuning import TuningRecord
from harness.tracking.credentials import redact_credentials
from harness.tracking.errors import suppress_store_errors
from harness.tracking.heartbeat import HEARTBEAT_INTERVAL_SECONDS, Heartbeat
from harness.tracking.lease import Lease, LeaseLostError
from harness.tracking.mlflow_metadata import build_mlflow_metadata
from harness.tracking.schema import (
    FAILURE_TAG,
    HEARTBEAT_TAG,
    QUESTION_SET_FILE,
    RECORD_FILE,
    STATE_CPU_SECONDS_TAG,
    TRACEBACK_FILE,
    TRAINING_STATE_DIRECTORY,
    TRAINING_STATE_TAG,
)
from harness.tracking.store import RunStatus, RunStore

# Writes files into the directory that it is given.
ArtifactWriter = Callable[[Path], object]

_MAX_FAILURE_TAG_LENGTH = 2000
_TRAINING_STATE_FILES = "a.safetensors", "b.safetensors"


class RunWriter:
    """A context manager that sends heartbeats, and records an exception that propagates."""

    def __init__(
        self,
        store: RunStore,
        record: Record | RunSpec,
        *,
        parent_run_id: str | None = None,
        format_error: Callable[[BaseException], str] = repr,
        lease: Lease | None = None,
    ) -> None:
        """Starts or resumes the MLflow run of `record`, nested under `parent_run_id` if given.

        `format_error` returns the value of the `failure` tag. If `lease` is lost, nothing more is
        stored, because the run then belongs to another process.
        """
        self.stored_run = store.start_or_resume_run(record, parent_run_id)
        self.progress = 0.0  # the completed fraction, which each heartbeat reports
        self._client = store.client
        self._run_id = self.stored_run.mlflow_run_id
        self._params = build_mlflow_metadata(record).params
        self._format_error = format_error
        self.lease = lease
        self._state_file = self.stored_run.tags.get(TRAINING_STATE_TAG)
        self._stop_event = threading.Event()
        self._is_finished = False

    def __enter__(self) -> Self:
        try:
            if not self.stored_run.run.data.params:
                params = [Param(name, value) for name, value in self._params.items()]
                self._client.log_batch(self._run_id, params=params)
            threading.Thread(target=self._send_heartbeats, daemon=True).start()
        except BaseException as error:
            self._record_exception(error)  # `__exit__` is not called if `__enter__` raises
            raise
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        error_traceback: TracebackType | None,
    ) -> None:
        self._stop_event.set()
        if error is not None and not self._is_finished:
            self._record_exception(error)

    def mark_failed(self, message: str, status: RunStatus = "FAILED") -> None:
        """Ends the run with `status`, and stores `message` in its `failure` tag."""
        # If this fails, `mark_stale_runs_killed` ends the run later.
        with suppress_store_errors("mark the run as failed"):
            self._client.set_terminated(self._run_id, status)
            value = redact_credentials(message)[:_MAX_FAILURE_TAG_LENGTH]
            self._client.set_tag(self._run_id, FAILURE_TAG, value)

    def log_curve_point(self, point: LearningCurvePoint) -> None:
        """Logs `point` as MLflow metrics, at the step `point.questions`."""
        self._client.log_batch(self._run_id, self._create_curve_metrics(point))

    def save_training_state(
        self, save: Callable[[Path], None], cpu_seconds: float | None = None
    ) -> None:
        """Calls `save` with a file path, and stores that file for `open_training_state`.

        Uploads alternate between two files, and a tag names the last one that completed.
        `cpu_seconds` is the CPU time of the training so far, if it is known.
        """
        name = next(name for name in _TRAINING_STATE_FILES if name != self._state_file)
        with TemporaryDirectory() as directory:
            path = Path(directory) / name
            save(path)
            self._verify_lease()
            self.stored_run.repository.log_artifact(str(path), TRAINING_STATE_DIRECTORY)
        tags = [RunTag(TRAINING_STATE_TAG, name)]
        if cpu_seconds is not None:
            tags.append(RunTag(STATE_CPU_SECONDS_TAG, str(cpu_seconds)))
        self._client.log_batch(self._run_id, tags=tags)
        self._state_file = name

    @contextmanager
    def open_training_state(self) -> Iterator[Path | None]:
        """Yields the local path of the last saved training state, or None if there is none."""
        if self._state_file is None:
            yield None
            return
        artifact_name = f"{TRAINING_STATE_DIRECTORY}/{self._state_file}"
        with self.stored_run.open_artifact(artifact_name) as path:
            yield path

    def finish(
        self,
        record: Record,
        question_set: QuestionSetRecord | None = None,
        write_artifacts: ArtifactWriter | None = None,
    ) -> None:
        """Stores `record`, `question_set` and the files of `write_artifacts`, and ends the run."""
        with TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            if write_artifacts:
                write_artifacts(directory)
            # Memberships are stored as tags, which a later study can add to.
            record_json = record.model_dump_json(exclude={"study_memberships"})
            (directory / RECORD_FILE).write_text(record_json, "utf-8")
            if question_set:
                (directory / QUESTION_SET_FILE).write_text(question_set.model_dump_json(), "utf-8")
            self._verify_lease()
            self.stored_run.repository.log_artifacts(directory_name)

        metadata = build_mlflow_metadata(record)
        metrics = self._create_metrics(metadata.metrics)
        if isinstance(record, RunRecord):
            for point in record.curve:
                metrics += self._create_curve_metrics(point)
        tags = [RunTag(name, value) for name, value in metadata.tags.items()]
        self._client.log_batch(self._run_id, metrics, tags=tags)
        has_stale_failure = FAILURE_TAG in self.stored_run.tags and FAILURE_TAG not in metadata.tags
        if has_stale_failure:
            self._client.delete_tag(self._run_id, FAILURE_TAG)
        self._client.set_terminated(self._run_id, "FINISHED")
        self._is_finished = True

        if has_stale_failure:
            self._delete_artifact(TRACEBACK_FILE)
        if self._state_file:
            self._delete_artifact(TRAINING_STATE_DIRECTORY)

    def _verify_lease(self) -> None:
        if self.lease:
            self.lease.verify_ownership()

    def _record_exception(self, error: BaseException) -> None:
        if isinstance(error, LeaseLostError):
            return
        if isinstance(error, KeyboardInterrupt):
            self.mark_failed(repr(error), "KILLED")
            return
        self.mark_failed(self._format_error(error))
        with suppress_store_errors("store the traceback"), TemporaryDirectory() as directory:
            path = Path(directory) / TRACEBACK_FILE
            text = redact_credentials("".join(traceback.format_exception(error)))
            path.write_text(text, "utf-8", errors="backslashreplace")
            self.stored_run.repository.log_artifact(str(path))

    def _delete_artifact(self, name: str) -> None:
        with suppress_store_errors(f"delete the artifact {name}"):  # a server may forbid it
            self.stored_run.repository.delete_artifacts(name)

    def _send_heartbeats(self) -> None:
        while not self._stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress_store_errors("send a heartbeat"):
                heartbeat = Heartbeat.from_current_process(self.progress)
                self._client.set_tag(self._run_id, HEARTBEAT_TAG, heartbeat.to_tag())

    def _create_metrics(self, values: dict[str, float], step: int = 0) -> list[Metric]:
        # With a fixed timestamp, MLflow deduplicates a point that is logged again after resuming.
        timestamp = self.stored_run.run.info.start_time
        return [
            Metric(key=name, value=value, timestamp=timestamp, step=step)
            for name, value in values.items()
        ]

    def _create_curve_metrics(self, point: LearningCurvePoint) -> list[Metric]:
        values = {"curve_f1": point.f1, "curve_exact_match": point.exact_match, "loss": point.loss}
        return self._create_metrics(values, point.questions)


def save_record(
    store: RunStore,
    record: Record,
    question_set: QuestionSetRecord | None = None,
    write_artifacts: ArtifactWriter | None = None,
) -> bool:
    """Stores a complete `record` unless its id is stored, and returns whether it was written.

    A stored run gains the memberships of `record`. A stored tuning is replaced by a larger one.
    """
    with store.get_file_lock(f"add-{record.id[:2]}"):  # the prefix bounds the number of lock files
        if stored_run := store.get_finished_run(record.id):
            if isinstance(record, RunRecord):
                store.attach_to_study(stored_run, record)
            is_larger_tuning = isinstance(record, TuningRecord) and (
                len(record.trials) > len(stored_run.tuning_record.trials)
            )
            if not is_larger_tuning:
                return False
        with RunWriter(store, record) as writer:
            writer.finish(record, question_set, write_artifacts)
    return True
