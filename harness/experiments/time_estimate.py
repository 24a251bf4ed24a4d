"""A dry run: lists a study's runs, and estimates the time of those that are not finished."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from harness.benchmark.measurement import estimate_size, estimate_tokens_per_second
from harness.config.resolution import resolve_config
from harness.config.settings import Settings
from harness.data.datasets.registry import Dataset
from harness.data.examples import ExampleSource
from harness.data.preprocessing.windows import WINDOW_CHARS
from harness.execution.local import LocalBackend
from harness.experiments.data_cache import PreparedDataCache
from harness.experiments.equalization import create_cost_counter, equalize_groups
from harness.experiments.finished_runs import FinishedRuns
from harness.experiments.job_callback import RELATIVE_INFERENCE_COST
from harness.experiments.planner import PlannedRun, group_pending_runs
from harness.experiments.request import Request
from harness.experiments.runner import create_planner
from harness.experiments.validation import ValidatedStudy, validate_study
from harness.plugins.discovery import ReaderPlugin
from harness.records.run import ResourceUsage, RunSpec
from harness.runtime.context import ComputeContext
from harness.tracking.store import RunStore
from harness.training.schedule import count_epochs

_CHARS_PER_TOKEN = 5.3
_JOB_STARTUP_SECONDS = 10
_VALIDATION_FACTOR = 1.4  # the tokens that a run predicts, relative to those of the dev set
_MAX_THREAD_SPEEDUP = 1.7  # of one job that has the cores of the idle workers


@dataclass(frozen=True, kw_only=True)
class StudyEstimate:
    runs: list[RunSpec]
    finished_run_ids: set[str]
    # By run id. A pending run has only `parameters` and `train_flops`.
    costs: dict[str, ResourceUsage]
    trial_count: int
    seconds: float  # of wall-clock time, without data preparation
    worker_count: int


def _estimate_passage_lengths(
    source: ExampleSource, question_limit: int | None, max_window_count: int
) -> np.ndarray:
    """Returns the approximate number of passage tokens that a reader sees for each question."""
    char_counts = []
    for example in islice(source.read(), question_limit):
        char_count = len(example.context)
        if example.is_distantly_supervised:
            char_count = min(char_count, max_window_count * WINDOW_CHARS)
        char_counts.append(char_count)
    return np.array(char_counts) / _CHARS_PER_TOKEN


def _estimate_training_tokens(passage_lengths: np.ndarray, settings: Settings) -> float:
    window_counts = np.ceil(passage_lengths * _CHARS_PER_TOKEN / WINDOW_CHARS)
    excerpt_lengths = np.minimum(passage_lengths, window_counts * settings.excerpt_tokens)
    mean_lengths = settings.excerpts * excerpt_lengths + (1 - settings.excerpts) * passage_lengths
    return count_epochs(len(passage_lengths), settings) * float(mean_lengths.sum())


class _JobEstimator:
    """Measures each configuration once, and reads each file's lengths once.

    With `data_cache`, sizes are counted on the prepared data instead of on synthetic text.
    """

    def __init__(
        self, dataset: Dataset, device_name: str, data_cache: PreparedDataCache | None
    ) -> None:
        self._data_cache = data_cache
        self._dataset = dataset
        self._device_name = device_name
        self._passage_lengths: dict[tuple[str, int | None, int], np.ndarray] = {}
        self._seconds_by_configuration: dict[str, float] = {}
        self._costs_by_configuration: dict[str, ResourceUsage] = {}

    def estimate_cost(self, plugin: ReaderPlugin, spec: RunSpec) -> ResourceUsage:
        """Returns the parameters and training FLOPs of `spec`."""
        if spec.configuration_id not in self._costs_by_configuration:
            config = resolve_config(plugin.load_spec(), spec.settings)
            if self._data_cache:
                counter = create_cost_counter(config, self._data_cache)
                parameter_count = counter.count_parameters()
                flops = counter.try_estimate_training_flops()
            else:
                parameter_count, flops = estimate_size(config)
                if flops is not None:
                    flops *= self._count_training_tokens(config.settings)
            cost = ResourceUsage(parameters=parameter_count, train_flops=flops)
            self._costs_by_configuration[spec.configuration_id] = cost
        return self._costs_by_configuration[spec.configuration_id]

    def estimate_seconds(self, plugin: ReaderPlugin, spec: RunSpec) -> float:
        """Returns the time to train and evaluate `spec` on one thread."""
        if spec.configuration_id not in self._seconds_by_configuration:
            config = resolve_config(plugin.load_spec(), spec.settings)
            compute = ComputeContext.from_settings(self._device_name, config.settings)
            tokens_per_second = estimate_tokens_per_second(config, compute)
            seconds = _JOB_STARTUP_SECONDS + self._count_tokens(config.settings) / tokens_per_second
            self._seconds_by_configuration[spec.configuration_id] = seconds
        return self._seconds_by_configuration[spec.configuration_id]

    def _count_training_tokens(self, settings: Settings) -> float:
        train_lengths = self._get_passage_lengths(
            self._dataset.train, settings.questions, settings.training_windows
        )
        return _estimate_training_tokens(train_lengths, settings)

    def _count_tokens(self, settings: Settings) -> float:
        """Returns the number of training tokens that take as long as the whole job."""
        dev_lengths = self._get_passage_lengths(self._dataset.dev, None, settings.windows)
        predicted_tokens = _VALIDATION_FACTOR * float(dev_lengths.sum())
        return self._count_training_tokens(settings) + RELATIVE_INFERENCE_COST * predicted_tokens

    def _get_passage_lengths(
        self, source: ExampleSource, question_limit: int | None, max_window_count: int
    ) -> np.ndarray:
        key = source.fingerprint, question_limit, max_window_count
        if key not in self._passage_lengths:
            lengths = _estimate_passage_lengths(source, question_limit, max_window_count)
            self._passage_lengths[key] = lengths
        return self._passage_lengths[key]


def _estimate_tuning_seconds(
    study: ValidatedStudy, trial_seconds: float, worker_count: int
) -> float:
    seconds = study.request.timeout or math.inf
    if study.trial_limit:
        seconds = min(seconds, study.trial_limit * trial_seconds / worker_count)
    return seconds


def _estimate_parallel_seconds(job_seconds: Sequence[float], worker_count: int) -> float:
    longest_job_seconds = max(job_seconds, default=0) / min(worker_count, _MAX_THREAD_SPEEDUP)
    return max(sum(job_seconds) / worker_count, longest_job_seconds)


def estimate_study(request: Request) -> StudyEstimate:
    """Returns the runs of `request` and their time, from a few steps of each on this host."""
    study = validate_study(request)
    store = RunStore(request.store)
    planner = create_planner(study, store)
    finished_runs = FinishedRuns(store)
    data_cache = PreparedDataCache(planner.dataset)
    planned_runs = planner.plan_runs(equalize_groups(planner, data_cache), finished_runs)
    # Only `equalize` makes a dry run prepare the data.
    estimator = _JobEstimator(
        planner.dataset, request.device, data_cache if study.config.equalize else None
    )
    job_seconds = [
        estimator.estimate_seconds(training.plugin, training.specs[0])
        for training in group_pending_runs(planned_runs, finished_runs.by_id)
    ]
    worker_count = LocalBackend(request.device, worker_count=request.workers).worker_count

    tuning_seconds = 0.0
    for plugin in study.search_spaces:
        default_spec = planner.create_run_spec(plugin, {}, seed=0)
        run_seconds = estimator.estimate_seconds(plugin, default_spec)
        tuning_seconds += _estimate_tuning_seconds(study, run_seconds, worker_count)
        job_seconds += [run_seconds] * study.seed_count  # the best settings, with each seed

    def get_cost(run: PlannedRun) -> ResourceUsage:
        if run.spec.id in finished_runs.by_id:
            return finished_runs.by_id[run.spec.id].run_record.cost
        return estimator.estimate_cost(run.plugin, run.spec)

    specs = [planned_run.spec for planned_run in planned_runs]
    return StudyEstimate(
        runs=specs,
        finished_run_ids={spec.id for spec in specs if spec.id in finished_runs.by_id},
        costs={run.spec.id: get_cost(run) for run in planned_runs},
        trial_count=(study.trial_limit or 0) * len(study.search_spaces),
        seconds=tuning_seconds + _estimate_parallel_seconds(job_seconds, worker_count),
        worker_count=worker_count,
    )
