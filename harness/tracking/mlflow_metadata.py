"""Maps a record to its MLflow experiment, run name, tags, params and metrics."""

import re
from dataclasses import dataclass, field

from harness.config.formatting import format_setting_value, format_settings
from harness.records.benchmark import BenchmarkRecord
from harness.records.run import RunRecord, RunSpec
from harness.records.serialization import Record
from harness.records.study_membership import StudyMembership
from harness.records.tuning import TuningRecord
from harness.tracking.schema import (
    FAILURE_TAG,
    MEMBERSHIP_TAG_PREFIX,
    READER_PARAM,
    READER_PROBE_TAG,
    READER_VERSION_PARAM,
    TRAINING_ID_TAG,
)

# MLflow limits a tag's key to 250 characters, and a run's name too.
_MAX_STUDY_NAME_LENGTH = 200
_MAX_RUN_NAME_LENGTH = 250

_EXPERIMENT_SUFFIX_BY_ORIGIN = {
    "evaluation": "on other sets",
    "given": "given predictions",
    "trial": "tuning",
}


@dataclass
class MlflowMetadata:
    kind: str  # the record's `kind`, or "trial"
    experiment_name: str
    run_name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.run_name = self.run_name[:_MAX_RUN_NAME_LENGTH]
        self.tags = {name: value for name, value in self.tags.items() if value}
        self.params = {name: value for name, value in self.params.items() if value}


def _join_nonempty(*parts: str) -> str:
    return " ".join(filter(None, parts))


def build_membership_tags(membership: StudyMembership) -> dict[str, str]:
    """Returns a tag to filter by in the UI, and a tag that stores `membership`."""
    study_name = re.sub(r"[^\w-]+", "_", membership.study)[:_MAX_STUDY_NAME_LENGTH]
    return {
        f"study.{study_name}": membership.variant,
        MEMBERSHIP_TAG_PREFIX + membership.key: membership.model_dump_json(),
    }


def _format_run_name(run: RunSpec) -> str:
    name = run.label
    if run.study_memberships:
        membership = run.study_memberships[0]
        name = _join_nonempty(membership.group, membership.variant, membership.override_label)
    if run.origin == "evaluation":
        name += f" on {run.data.scored_on}"
    if run.origin not in ("given", "trial"):
        name += f" seed={run.seed}"
    return name


def _build_run_params(run: RunSpec) -> dict[str, str]:
    # `format_setting_value` would round a float.
    settings = {
        name: str(value) if isinstance(value, float) else format_setting_value(value)
        for name, value in run.settings.items()
    }
    return settings | {
        READER_PARAM: run.reader,
        "seed": str(run.seed),
        "budget": run.budget,
        "dataset": run.data.name,
        "data_fingerprint": run.data.fingerprint,
        READER_VERSION_PARAM: run.reader_version,
    }


def _build_run_metadata(run: RunSpec) -> MlflowMetadata:
    tags = {TRAINING_ID_TAG: run.training_id}
    if run.reader_probe:  # so that an unfinished run, which has no record, has its probe
        tags[READER_PROBE_TAG] = run.reader_probe.model_dump_json()
    for membership in run.study_memberships:
        tags |= build_membership_tags(membership)
    metrics: dict[str, float] = {}
    if isinstance(run, RunRecord):
        tags["hardware"] = run.machine.hardware
        tags |= {f"version.{name}": version for name, version in run.machine.versions.items()}
        metrics |= run.scores
        metrics |= {name: value for name, value in run.cost.model_dump().items() if value}
    experiment_suffix = _EXPERIMENT_SUFFIX_BY_ORIGIN.get(run.origin, "")
    return MlflowMetadata(
        kind="trial" if run.origin == "trial" else "run",
        experiment_name=_join_nonempty(run.data.name, run.budget, experiment_suffix),
        run_name=_format_run_name(run),
        tags=tags,
        params=_build_run_params(run),
        metrics=metrics,
    )


def _build_tuning_metadata(tuning: TuningRecord) -> MlflowMetadata:
    return MlflowMetadata(
        kind=tuning.kind,
        experiment_name=f"{tuning.data.name} {tuning.budget} tuning",
        run_name=_join_nonempty(tuning.reader, "tuning", tuning.override_label),
        tags={
            "allowance": tuning.tuning_budget,
            "best": format_settings(tuning.best),
            "optuna": tuning.name,
        },
        params={READER_PARAM: tuning.reader},
    )


def _build_benchmark_metadata(benchmark: BenchmarkRecord) -> MlflowMetadata:
    parameters = benchmark.get_parameters()
    metrics = benchmark.get_metrics()
    overrides = format_settings(benchmark.overrides)
    return MlflowMetadata(
        kind=benchmark.kind,
        experiment_name="throughput",
        run_name=_join_nonempty(benchmark.reader, overrides, benchmark.device),
        tags={"hardware": benchmark.machine.hardware, FAILURE_TAG: benchmark.failure},
        params={name: format_setting_value(value) for name, value in parameters.items()},
        metrics={name: value for name, value in metrics.items() if value is not None},
    )


def build_mlflow_metadata(record: Record | RunSpec) -> MlflowMetadata:
    """Returns what MLflow displays for `record`. Empty tags and params are omitted."""
    if isinstance(record, RunSpec):
        return _build_run_metadata(record)
    if isinstance(record, TuningRecord):
        return _build_tuning_metadata(record)
    return _build_benchmark_metadata(record)
