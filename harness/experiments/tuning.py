"""Tunes a reader by executing the trials of an Optuna search as training jobs."""

import logging
import math
import time
from dataclasses import dataclass, replace

lazy import optuna

from harness.execution.scheduler import JobScheduler
from harness.experiments.identity import compute_trial_id, compute_tuning_id
from harness.experiments.job_factory import TrainingJobFactory
from harness.experiments.planner import StudyPlanner
from harness.experiments.results import RunFailure
from harness.experiments.study import Variant
from harness.experiments.training_job import TrainingJob
from harness.experiments.tuned_settings import TUNED_VARIANT
from harness.experiments.validation import ReaderVariant, ValidatedStudy, VariantGroup
from harness.experiments.version_checks import log_retraining_reasons
from harness.plugins.discovery import ReaderPlugin
from harness.records.tuning import TuningRecord
from harness.tracking.run_writer import RunWriter, save_record
from harness.tracking.store import RunStore
lazy from harness.experiments.optuna_search import (
    OptunaSearch,
    open_optuna_storage,
    suppress_optuna_messages,
)

logger = logging.getLogger(__name__)

FIRST_TRIAL_SEED = 1_000_000  # a study's seeds start at 0, so they differ from every trial's


@dataclass(frozen=True)
class TuningResult:
    record: TuningRecord  # it has no trials if the tuning is unfinished
    failures: list[RunFailure]
    is_finished: bool


def _format_tuning_budget(study: ValidatedStudy) -> str:
    limits = []
    if study.trial_limit:
        limits.append(f"{study.trial_limit} trials")
    if study.request.timeout:
        limits.append(f"{study.request.timeout:g} seconds")
    return " or ".join(limits)


def _create_empty_record(plugin: ReaderPlugin, planner: StudyPlanner) -> TuningRecord:
    default_spec = planner.create_run_spec(plugin, {}, seed=0, is_trial=True)
    space = planner.study.search_spaces[plugin]
    tuning_id = compute_tuning_id(default_spec.configuration_id, space)
    return TuningRecord(
        id=tuning_id,
        name=f"{plugin.name} {default_spec.data.name} {default_spec.budget} {tuning_id}",
        reader=plugin.name,
        reader_version=plugin.version,
        budget=default_spec.budget,
        override_label=planner.layers.format_override_label(plugin),
        data=default_spec.data,
        tuning_budget=_format_tuning_budget(planner.study),
    )


class _TuningSession:
    """Keeps every worker busy with a trial until the search reaches its limit."""

    def __init__(
        self,
        plugin: ReaderPlugin,
        record: TuningRecord,
        *,
        planner: StudyPlanner,
        job_factory: TrainingJobFactory,
        scheduler: JobScheduler[TrainingJob],
        store: RunStore,
    ) -> None:
        self._plugin = plugin
        self._record = record
        self._planner = planner
        self._job_factory = job_factory
        self._scheduler = scheduler
        self._store = store
        study = planner.study
        self._search = OptunaSearch(
            open_optuna_storage(store, study.request.optuna),
            record.name,
            study.search_spaces[plugin],
            trial_limit=study.trial_limit,
            timeout_seconds=study.request.timeout,
        )
        self._running_trials: dict[str, optuna.Trial] = {}  # by run id

    def run_trials(self, parent_run_id: str) -> TuningResult:
        """Executes the remaining trials, nested under the MLflow run `parent_run_id`."""
        for _ in range(self._scheduler.worker_count):
            self._submit_next_trial(parent_run_id)
        failures = []
        title = f"tuning {self._plugin.name}"
        trial_count = self._search.expected_trial_count
        for job, result in self._scheduler.iter_completed_jobs(title, trial_count):
            (spec,) = job.specs
            if result.error_message:
                failures.append(RunFailure(spec, result.error_message))
                if not result.diverged:
                    continue  # the settings may not be the cause, so the next command resumes it
            stored_run = None if result.diverged else self._store.get_finished_run(spec.id)
            self._search.finish_trial(self._running_trials.pop(spec.id), stored_run)
            self._submit_next_trial(parent_run_id)
        if self._running_trials:
            return TuningResult(self._record, failures, is_finished=False)
        record = self._record.replace(
            trials=self._search.list_trials(),
            best=self._search.get_best_settings(),
            importance=self._search.compute_importances(),
            created_at=time.time(),
        )
        return TuningResult(record, failures, is_finished=True)

    def _submit_next_trial(self, parent_run_id: str) -> None:
        trial = self._search.start_trial()
        if trial is None:
            return
        settings = self._search.suggest_settings(trial)
        seed = FIRST_TRIAL_SEED + trial.number
        spec = self._planner.create_run_spec(self._plugin, settings, seed, is_trial=True)
        trial_id = compute_trial_id(self._record.name, spec.id)
        spec = spec.replace(id=trial_id, training_id=trial_id, origin="trial")
        job_count = self._search.expected_trial_count or self._scheduler.worker_count
        job = self._job_factory.create_job(self._plugin, [spec], job_count=job_count)
        should_prune = self._search.create_pruning_predicate()
        self._running_trials[trial_id] = trial
        self._scheduler.submit(replace(job, parent_run_id=parent_run_id, should_prune=should_prune))


def _reuse_tuning(stored: TuningRecord, requested: TuningRecord) -> TuningResult:
    if stored.tuning_budget != requested.tuning_budget:
        logger.warning(
            "%s: its finished tuning of %d trials is reused, because a limit of %s adds none",
            stored.reader,
            len(stored.trials),
            requested.tuning_budget,
        )
    return TuningResult(stored, failures=[], is_finished=True)


def run_tuning(
    plugin: ReaderPlugin,
    *,
    planner: StudyPlanner,
    job_factory: TrainingJobFactory,
    scheduler: JobScheduler[TrainingJob],
    store: RunStore,
) -> TuningResult:
    """Runs, resumes or extends the tuning of `plugin`.

    A finished tuning is replaced only by one with more trials, and is otherwise reused.
    """
    record = _create_empty_record(plugin, planner)
    with store.acquire_lease(record.id, record), suppress_optuna_messages():
        stored_run = store.get_finished_run(record.id)
        if stored_run:
            stored_record = stored_run.tuning_record
            trial_limit = planner.study.trial_limit or math.inf
            has_same_limits = stored_record.tuning_budget == record.tuning_budget
            if has_same_limits or len(stored_record.trials) >= trial_limit:
                return _reuse_tuning(stored_record, record)
            record = record.replace(name=stored_record.name)  # the data set may have been renamed
        log_retraining_reasons([plugin], store)
        session = _TuningSession(
            plugin,
            record,
            planner=planner,
            job_factory=job_factory,
            scheduler=scheduler,
            store=store,
        )
        if stored_run:
            # It stays FINISHED while it is extended, so that an interruption does not hide it.
            result = session.run_trials(stored_run.mlflow_run_id)
            if result.is_finished and not save_record(store, result.record):
                return replace(_reuse_tuning(stored_record, record), failures=result.failures)
            return result
        with RunWriter(store, record) as writer:
            result = session.run_trials(writer.stored_run.mlflow_run_id)
            if result.is_finished:
                writer.finish(result.record)
            else:
                writer.mark_failed("some trials are unfinished; the same command resumes them")
        return result


def create_confirmation_group(plugin: ReaderPlugin, tuning: TuningRecord) -> VariantGroup:
    """Returns the variants that compare the best settings of `tuning` with the defaults."""
    variants = Variant("default", {}), Variant(TUNED_VARIANT, tuning.best, reference="default")
    return VariantGroup(plugin.name, [ReaderVariant(plugin, variant) for variant in variants])
