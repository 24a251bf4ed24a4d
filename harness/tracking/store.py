"""Finds and creates MLflow runs, in `mlflow.db` or at MLFLOW_TRACKING_URI."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, RunTag
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_MAX_RETRIES
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NAME
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from harness.errors import UserError
from harness.records.file_labels import redact_paths
from harness.records.question_set import QuestionSetRecord
from harness.records.run import RecipeOverrides, RunRecord, RunSpec
from harness.records.serialization import CorruptRecordError, Record
from harness.tracking.artifact_access import ArtifactAccess
from harness.tracking.credentials import redact_credentials
from harness.tracking.heartbeat import Heartbeat, HeartbeatMonitor
from harness.tracking.lease import POLL_INTERVAL_SECONDS, Lease
from harness.tracking.mlflow_experiments import get_or_create_experiment
from harness.tracking.mlflow_metadata import build_membership_tags, build_mlflow_metadata
from harness.tracking.readable_runs import ReadableRuns
from harness.tracking.schema import (
    ARTIFACTS_DIRECTORY,
    HEARTBEAT_TAG,
    ID_TAG,
    KIND_TAG,
    RECIPE_OVERRIDES_TAG,
    TRAINING_STATE_DIRECTORY,
)
from harness.tracking.server_monitor import ServerMonitor
from harness.tracking.sqlite import build_sqlite_uri, create_database
from harness.tracking.stored_run import StoredRun
from harness.utils.cache import get_cache_directory
from harness.utils.hashing import hash_json

logger = logging.getLogger(__name__)

RunStatus = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]

_DEFAULT_URI = "sqlite:///mlflow.db"
_FIRST_CONNECTION_RETRY_COUNT = 2


@contextmanager
def _limit_http_retries() -> Iterator[None]:
    """MLflow's default retries take minutes, which is too long to report a mistyped address."""
    if MLFLOW_HTTP_REQUEST_MAX_RETRIES.is_set():
        yield
        return
    MLFLOW_HTTP_REQUEST_MAX_RETRIES.set(_FIRST_CONNECTION_RETRY_COUNT)
    try:
        yield
    finally:
        MLFLOW_HTTP_REQUEST_MAX_RETRIES.unset()


def _paginate(search: Callable[..., Any]) -> Iterator[Any]:
    page = search(page_token=None)
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def _load_first_question_set(stored_runs: Iterable[StoredRun]) -> QuestionSetRecord:
    """Each of `stored_runs` has a copy of one set. Raises the last error if none is readable."""
    last_error = UserError("a run was deleted while this command was reading it")
    for stored_run in stored_runs:
        try:
            return stored_run.load_question_set()
        except UserError as error:
            last_error = error
    raise last_error


class RunStore:
    """The harness's runs in one MLflow tracking store. It can be pickled for a worker."""

    def __init__(self, uri: str | None = None, connection_verified: bool = False) -> None:
        """Connects on first use. `uri` defaults to MLFLOW_TRACKING_URI, and then to `mlflow.db`.

        With `connection_verified`, the first request is retried for as long as later ones are.
        """
        self._connection_verified = connection_verified
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or _DEFAULT_URI
        self.database_path: Path | None = None
        if self.uri.startswith("sqlite:"):
            self.database_path = Path(make_url(self.uri).database or "").resolve()
            self.uri = build_sqlite_uri(self.database_path)
        self.is_server = self.uri.startswith(("http:", "https:", "databricks"))
        self.directory = self.database_path.parent if self.database_path else Path.cwd()
        self._monitor: ServerMonitor | None = None
        if self.uri.startswith(("http:", "https:")):
            # The process that verified the connection reports an outage, and not each worker.
            self._monitor = ServerMonitor(self.uri, logs_outages=not connection_verified)
        self._artifacts = ArtifactAccess(
            tracking_uri=self.uri,
            is_server=self.is_server,
            database_directory=self.directory if self.database_path else None,
            monitor=self._monitor,
        )
        self._reported_run_ids: set[str] = set()  # those that are unreadable

    def __reduce__(self) -> tuple[type, tuple[str, bool]]:
        return RunStore, (self.uri, True)

    def get_file_lock(self, name: str) -> FileLock:
        """Returns a lock among this host's processes, which is released if its holder dies."""
        if self.database_path:
            return FileLock(self.directory / ARTIFACTS_DIRECTORY / ".locks" / name)
        store_key = hash_json(redact_credentials(self.uri, self.uri))
        return FileLock(get_cache_directory() / "locks" / store_key / name)

    @cached_property
    def client(self) -> MlflowClient:
        """The connected client. The first access creates the database if it is missing."""
        try:
            with self.get_file_lock("schema"):
                if self.database_path:
                    create_database(
                        self.database_path, lambda uri: MlflowClient(uri).search_experiments()
                    )
                client = MlflowClient(self.uri)
                if self._monitor:
                    client = self._monitor.wrap(client)
                with nullcontext() if self._connection_verified else _limit_http_retries():
                    client.search_experiments(max_results=1)
        except (MlflowException, SQLAlchemyError, ImportError, ValueError) as error:
            reason = redact_credentials(str(error).partition("\n")[0], self.uri)
            # A chained exception would print the credentials in a traceback.
            raise UserError(f"cannot open the MLflow store: {reason}") from None
        return client

    def connect(self) -> None:
        """Opens the store now, and raises `UserError` if it cannot be opened."""
        _ = self.client

    def list_experiments(self) -> list[Experiment]:
        """Returns the experiments that have not been deleted."""
        return list(_paginate(self.client.search_experiments))

    def search_runs(self, status: RunStatus | None = "FINISHED", **tags: str) -> list[StoredRun]:
        """Returns the runs with `status` and `tags`, oldest first, without the deleted ones.

        A `status` of None matches any. The names of `tags` omit the prefix `harness.`.
        """
        if self.database_path and not self.database_path.exists():
            return []
        conditions = [f"tags.`harness.{name}` = '{value}'" for name, value in tags.items()]
        if not conditions:
            conditions.append(f"tags.`{ID_TAG}` != ''")
        if status:
            conditions.append(f"attributes.status = '{status}'")
        experiment_ids = [experiment.experiment_id for experiment in self.list_experiments()]
        runs = _paginate(partial(self.client.search_runs, experiment_ids, " and ".join(conditions)))
        return [self._wrap_run(run) for run in sorted(runs, key=lambda run: run.info.start_time)]

    def get_finished_run(self, record_id: str) -> StoredRun | None:
        """Returns the finished run whose record has `record_id` and is readable, or None."""
        return self.get_finished_runs_by_id(id=record_id).get(record_id)

    def get_finished_runs_by_id(self, **tags: str) -> ReadableRuns:
        """Returns the finished runs with `tags`. An unreadable one is omitted, with a warning."""
        return ReadableRuns(self.search_runs("FINISHED", **tags), self._is_readable)

    def load_all_records(self) -> tuple[list[Record], dict[str, QuestionSetRecord]]:
        """Returns the readable records sorted by id, and their runs' evaluation sets by id.

        They are for publication, so their paths are redacted. Trials are omitted, because their
        tuning's record summarizes them.
        """
        all_runs = [run for run in self.search_runs() if run.kind != "trial"]
        stored_runs = list(ReadableRuns(all_runs, self._is_readable).values())
        if all_runs and not stored_runs:
            _ = all_runs[0].record  # raises the cause, since the store is not empty
        question_sets = {}
        records = [run.record for run in stored_runs if run.kind != "run"]
        runs_by_set_id = defaultdict(list)
        for stored_run in stored_runs:
            if stored_run.kind == "run":
                runs_by_set_id[stored_run.run_record.data.evaluation_set_id].append(stored_run)
        for set_id, set_runs in runs_by_set_id.items():
            try:
                question_sets[set_id] = _load_first_question_set(set_runs)
            except UserError as error:
                logger.warning("Skipped: %d runs, because %s", len(set_runs), error)
            else:
                records += [run.record for run in set_runs]
        return sorted(map(redact_paths, records), key=lambda record: record.id), question_sets

    def load_question_sets(self, runs: Iterable[RunRecord]) -> dict[str, QuestionSetRecord]:
        """Returns the evaluation sets that the stored `runs` were scored on, by id."""
        run_ids_by_set_id = defaultdict(list)
        for run in runs:
            run_ids_by_set_id[run.data.evaluation_set_id].append(run.id)
        return {
            set_id: _load_first_question_set(filter(None, map(self.get_finished_run, run_ids)))
            for set_id, run_ids in run_ids_by_set_id.items()
        }

    def start_or_resume_run(
        self, record: Record | RunSpec, parent_run_id: str | None = None
    ) -> StoredRun:
        """Sets the MLflow run of `record` to RUNNING, and creates it if there is none.

        A new run is nested under the MLflow run `parent_run_id`, if that is given.
        """
        heartbeat = Heartbeat.from_current_process().to_tag()
        existing_run = next(reversed(self.search_runs(None, id=record.id)), None)
        if existing_run and existing_run.is_finished:
            # A missing or newer record raises, since it may be readable elsewhere.
            with suppress(CorruptRecordError):
                _ = existing_run.record
        if existing_run and self._artifacts.can_write(existing_run.run.info.artifact_uri):
            self.client.set_tag(existing_run.mlflow_run_id, HEARTBEAT_TAG, heartbeat)
            self.client.update_run(existing_run.mlflow_run_id, "RUNNING")
            return existing_run
        metadata = build_mlflow_metadata(record)
        tags = dict(existing_run.tags) if existing_run else {}
        tags |= {**metadata.tags, ID_TAG: record.id, KIND_TAG: metadata.kind}
        tags |= {HEARTBEAT_TAG: heartbeat, MLFLOW_RUN_NAME: metadata.run_name}
        if parent_run_id:
            tags[MLFLOW_PARENT_RUN_ID] = parent_run_id
        experiment_id = self._get_or_create_experiment(metadata.experiment_name)
        new_run = self._wrap_run(self.client.create_run(experiment_id, tags=tags))
        if existing_run:
            self._replace_run(existing_run, new_run)
        return new_run

    def attach_to_study(self, stored_run: StoredRun, requested: RunSpec) -> RunRecord:
        """Returns the record of `stored_run` with the memberships and overrides of `requested`.

        It also stores those of them that are newer than the stored ones.
        """
        record = stored_run.run_record
        stored_times = {
            membership.key: membership.created_at for membership in record.study_memberships
        }
        tags: dict[str, str] = {}
        for membership in requested.study_memberships:
            stored_time = stored_times.get(membership.key)
            if stored_time is None or membership.created_at > stored_time:
                tags |= build_membership_tags(membership)
        if tags:
            run_tags = [RunTag(name, value) for name, value in tags.items()]
            self.client.log_batch(stored_run.mlflow_run_id, tags=run_tags)
        if (
            requested.data.name == record.data.name  # a data set's settings are part of the recipe
            and requested.recipe_overrides != record.recipe_overrides
            and requested.last_used_at > record.last_used_at
        ):
            self._update_recipe_overrides(stored_run, requested)
        return record.replace(
            overrides=requested.overrides,
            published=requested.published,
            study_memberships=requested.study_memberships,
        )

    @contextmanager
    def acquire_lease(self, name: str, record: Record | RunSpec) -> Iterator[Lease | None]:
        """Excludes every other process that acquires `name` to write `record`, on any host.

        Yields None for a SQLite file, whose file lock suffices and cannot be lost.
        """
        with self.get_file_lock(name):
            if self.database_path:
                yield None
                return
            experiment_name = build_mlflow_metadata(record).experiment_name
            experiment_id = self._get_or_create_experiment(experiment_name)
            with Lease(self.client, experiment_id, name) as lease:
                yield lease

    @contextmanager
    def acquire_training_lease(self, spec: RunSpec) -> Iterator[Lease | None]:
        """Blocks until no process on any host is executing the training of `spec`."""
        with self.acquire_lease(spec.training_id, spec) as lease:
            # A run in another experiment can share the training, and then has another lease.
            monitor = HeartbeatMonitor()
            while any(
                monitor.is_alive(run.mlflow_run_id, run.heartbeat)
                for run in self.search_runs("RUNNING", training=spec.training_id)
            ):
                time.sleep(POLL_INTERVAL_SECONDS)
            yield lease

    def mark_stale_runs_killed(self) -> None:
        """Sets the status of each RUNNING run whose process has died to KILLED.

        An old heartbeat from another host is watched first, since that host's clock may be wrong.
        """
        monitor = HeartbeatMonitor()
        suspects = [run for run in self.search_runs("RUNNING") if not run.is_alive]
        while suspects := [run for run in suspects if self._is_run_unchanged(run)]:
            for run in list(suspects):
                if not monitor.is_alive(run.mlflow_run_id, run.heartbeat):
                    self.client.set_terminated(run.mlflow_run_id, "KILLED")
                    suspects.remove(run)
            if suspects:
                time.sleep(POLL_INTERVAL_SECONDS)

    def _is_run_unchanged(self, stored_run: StoredRun) -> bool:
        current_run = self._reload_run(stored_run)
        return current_run.is_running and current_run.heartbeat == stored_run.heartbeat

    def _is_readable(self, stored_run: StoredRun) -> bool:
        try:
            _ = stored_run.record
        except UserError as error:
            if stored_run.mlflow_run_id not in self._reported_run_ids:
                self._reported_run_ids.add(stored_run.mlflow_run_id)
                logger.warning("Ignored: %s", error)
            return False
        return True

    def _replace_run(self, old_run: StoredRun, new_run: StoredRun) -> None:
        """Moves the training state of `old_run`, whose location this client cannot write to."""
        with old_run.open_artifact(TRAINING_STATE_DIRECTORY) as state_directory:
            if state_directory:
                new_run.repository.log_artifacts(str(state_directory), TRAINING_STATE_DIRECTORY)
        self.client.delete_run(old_run.mlflow_run_id)

    def _wrap_run(self, run: Run) -> StoredRun:
        return StoredRun(run, self._artifacts)

    def _reload_run(self, stored_run: StoredRun) -> StoredRun:
        return self._wrap_run(self.client.get_run(stored_run.mlflow_run_id))

    def _get_or_create_experiment(self, base_name: str) -> str:
        client = self.client
        with self.get_file_lock("experiments"):
            return get_or_create_experiment(
                client, self._artifacts, base_name, store_directory=self.directory
            )

    def _update_recipe_overrides(self, stored_run: StoredRun, requested: RunSpec) -> None:
        """Renames every seed of the configuration, and their ensembles and evaluations."""
        if self._reload_run(stored_run).run_record.recipe_overrides == requested.recipe_overrides:
            return  # it was renamed with another seed, after `stored_run` was fetched
        all_runs = list(self.get_finished_runs_by_id(kind="run").values())
        seed_run_ids = {
            run.id
            for run in all_runs
            if run.run_record.configuration_id == requested.configuration_id
        }
        for run in all_runs:
            if run.id in seed_run_ids:
                overrides = requested.recipe_overrides
                metadata = build_mlflow_metadata(requested.replace(seed=run.run_record.seed))
                self.client.update_run(run.mlflow_run_id, name=metadata.run_name)
            elif seed_run_ids.intersection(run.run_record.members):
                overrides = RecipeOverrides(overrides=requested.overrides, published=None)
            else:
                continue
            self.client.set_tag(
                run.mlflow_run_id, RECIPE_OVERRIDES_TAG, overrides.model_dump_json()
            )
