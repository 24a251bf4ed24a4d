"""Runs a study: validates it, tunes, trains the runs that are not stored, and returns them all."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from harness.analysis.studies import analyze_studies, list_study_entries
from harness.data.datasets.registry import open_dataset
from harness.execution.backend import ExecutionBackend
from harness.execution.factory import create_backend
from harness.execution.scheduler import JobScheduler
from harness.experiments.config_layers import ConfigLayers
from harness.experiments.data_cache import PreparedDataCache
from harness.experiments.ensembles import create_ensembles
from harness.experiments.equalization import equalize_groups
from harness.experiments.finished_runs import FinishedRuns
from harness.experiments.job_factory import TrainingJobFactory
from harness.experiments.planner import (
    PlannedRun,
    PlannedTraining,
    StudyPlanner,
    group_pending_runs,
)
from harness.experiments.request import Request
from harness.experiments.results import RunFailure, StudyResult
from harness.experiments.target_margin import SeedPlanner
from harness.experiments.training_job import TrainingJob
from harness.experiments.tuned_settings import load_best_settings
from harness.experiments.tuning import create_confirmation_group, run_tuning
from harness.experiments.unanswerable_questions import has_unanswerable_questions
from harness.experiments.validation import ValidatedStudy, validate_study
from harness.experiments.version_checks import log_retraining_reasons, verify_plugin_versions
from harness.records.run import RunRecord
from harness.tracking.errors import suppress_store_errors
from harness.tracking.store import RunStore

logger = logging.getLogger(__name__)


def create_planner(study: ValidatedStudy, store: RunStore) -> StudyPlanner:
    """Opens the data set of `study`, and checks its plugins against the runs in `store`."""
    request = study.request
    dataset = open_dataset(request.dataset, request.dev, request.read_options)
    layers = ConfigLayers(
        request=request,
        study=study.config,
        dataset_settings=dataset.settings,
        has_unanswerable_questions=has_unanswerable_questions(dataset),
    )
    if request.tuned:
        tuned_settings = {
            plugin.name: load_best_settings(
                store, plugin, layers, data_fingerprint=dataset.fingerprint
            )
            for plugin in study.plugins
        }
        layers = replace(layers, tuned_settings_by_reader=tuned_settings)
    planner = StudyPlanner(study, dataset, layers)
    verify_plugin_versions(planner, store)
    return planner


@contextmanager
def _clean_up_stale_runs(store: RunStore) -> Iterator[None]:
    """Marks the runs of dead processes as KILLED, on entry and on exit."""
    store.mark_stale_runs_killed()
    try:
        yield
    finally:
        with suppress_store_errors("mark stale runs as killed"):
            store.mark_stale_runs_killed()


def _attach_finished_runs(
    store: RunStore, planned_runs: Sequence[PlannedRun], finished_runs: FinishedRuns
) -> list[RunRecord]:
    """Stores the memberships of the finished ones among `planned_runs`, and returns them."""
    return [
        store.attach_to_study(finished_runs.by_id[planned_run.spec.id], planned_run.spec)
        for planned_run in planned_runs
        if planned_run.spec.id in finished_runs.by_id
    ]


def _run_trainings(
    trainings: Sequence[PlannedTraining],
    *,
    title: str,
    job_factory: TrainingJobFactory,
    scheduler: JobScheduler[TrainingJob],
) -> tuple[set[str], list[RunFailure]]:
    """Returns the ids of the runs that the jobs completed, and the runs that failed."""
    # All data is prepared before any job starts, so that a data error leaves nothing running.
    jobs = [
        job_factory.create_job(training.plugin, training.specs, job_count=len(trainings))
        for training in trainings
    ]
    for job in jobs:
        scheduler.submit(job)
    completed_run_ids = set()
    failures = []
    for job, result in scheduler.iter_completed_jobs(title, len(jobs)):
        completed_run_ids.update(result.completed_run_ids)
        if result.error_message:
            failures += [RunFailure(spec, result.error_message) for spec in job.specs]
    return completed_run_ids, failures


def _execute_study(
    planner: StudyPlanner, backend: ExecutionBackend, store: RunStore
) -> StudyResult:
    study = planner.study
    scheduler = JobScheduler[TrainingJob](backend, store)
    job_factory = TrainingJobFactory(
        data_cache=PreparedDataCache(planner.dataset),
        backend=backend,
        store=store,
        device_name=study.request.device,
        save_interval_seconds=study.request.save_every,
    )

    groups = [] if study.config.tune else equalize_groups(planner, job_factory.data_cache)
    tunings = []
    failures = []
    for plugin in study.search_spaces:
        tuning = run_tuning(
            plugin, planner=planner, job_factory=job_factory, scheduler=scheduler, store=store
        )
        tunings.append(tuning.record)
        failures += tuning.failures
        if tuning.record.best:
            groups.append(create_confirmation_group(plugin, tuning.record))

    seed_planner = None
    if study.request.margin is not None:
        seed_planner = SeedPlanner(study.request.margin, study.max_seed_count)
    seed_counts: dict[str, int] = {}
    new_run_ids: set[str] = set()
    while True:  # one round, unless `--margin` adds seeds
        margin_status = None
        finished_runs = FinishedRuns(store)
        planned_runs = planner.plan_runs(groups, finished_runs, seed_counts)
        # Before training, so that the report of an interrupted study includes the reused runs.
        runs = _attach_finished_runs(store, planned_runs, finished_runs)
        if trainings := group_pending_runs(planned_runs, finished_runs.by_id):
            if not new_run_ids:
                log_retraining_reasons([training.plugin for training in trainings], store)
            completed_run_ids, training_failures = _run_trainings(
                trainings, title=study.config.name, job_factory=job_factory, scheduler=scheduler
            )
            new_run_ids |= completed_run_ids
            failures += training_failures
            runs = _attach_finished_runs(store, planned_runs, FinishedRuns(store))
        if seed_planner is None:
            break
        if len(runs) < len(planned_runs):
            logger.warning("--margin adds no more seeds, because a run failed")
            break
        analyses = analyze_studies(list_study_entries(runs), store.load_question_sets(runs))
        analyses = [analysis for analysis in analyses if analysis.comparisons]
        if not analyses:  # every tuning failed
            break
        margin_status, seed_counts = seed_planner.plan_round(analyses)
        if not seed_counts:
            break

    if study.config.ensemble:
        planned_specs = [planned_run.spec for planned_run in planned_runs]
        ensembles = list(create_ensembles(store, planned_specs, runs))
        runs += [ensemble.record for ensemble in ensembles]
        new_run_ids |= {ensemble.record.id for ensemble in ensembles if ensemble.is_new}

    return StudyResult(
        runs=runs,
        reused={run.id for run in runs} - new_run_ids,
        failures=failures,
        tunings=tunings,
        question_sets=store.load_question_sets(runs),
        margin=margin_status,
    )


def run_study(request: Request, backend: ExecutionBackend | None = None) -> StudyResult:
    """Trains and scores the runs of `request` that are not stored, and returns all of its runs.

    A failed run is listed in the result. An invalid request raises `UserError` before any trains.
    `backend` replaces the local or Dask workers that `request` selects, and is closed on return.
    """
    study = validate_study(request)
    store = RunStore(request.store)
    if backend is None:
        backend = create_backend(
            store,
            scheduler_address=request.scheduler,
            device_name=request.device,
            worker_count=request.workers,
        )
    planner = create_planner(study, store)
    # The backend is closed first, so that the runs of the workers that it kills are stale.
    with _clean_up_stale_runs(store), closing(backend):
        return _execute_study(planner, backend, store)
