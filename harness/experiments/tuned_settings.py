"""Selects the stored tuning whose best settings `--tuned` applies."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from harness.config.formatting import SettingValue, format_settings
from harness.config.resolution import get_pinned_fields, get_previous_values
from harness.errors import UserError
from harness.experiments.config_layers import ConfigLayers
from harness.plugins.discovery import ReaderPlugin
from harness.plugins.versioning import format_version_change
from harness.records.run import RunRecord
from harness.records.tuning import TuningRecord
from harness.tracking.store import RunStore
from harness.tracking.stored_run import StoredRun

TUNED_VARIANT = "tuned"  # the variant of a tuning's study that trains its best settings
_PARENT_RUN_TAG = "mlflow.parentRunId"


@dataclass(frozen=True)
class _Candidate:
    """A tuning, with those of its fixed settings that differ from the request's."""

    tuning: TuningRecord
    differences: dict[str, SettingValue]
    conflicts: dict[str, SettingValue]  # the differences that the request does not set explicitly


def _list_tunings(
    store: RunStore, plugin: ReaderPlugin, *, data_fingerprint: str, budget: str
) -> list[StoredRun]:
    """Returns the tunings of this version, data and budget. If none, raises with the cause."""
    stored_runs = [
        run
        for run in store.get_finished_runs_by_id(kind="tuning").values()
        if run.tuning_record.best
        and run.tuning_record.reader == plugin.name
        and run.tuning_record.data.fingerprint == data_fingerprint
    ]
    if not stored_runs:
        raise UserError(
            f"--tuned: {plugin.name} has not been tuned on this data; run --study tune first"
        )
    current_runs = [
        run for run in stored_runs if run.tuning_record.reader_version == plugin.version
    ]
    if not current_runs:
        reason = format_version_change(plugin, stored_runs[-1].tuning_record.reader_version)
        raise UserError(
            f"--tuned: {plugin.name} has not been tuned at its current version ({reason}); "
            "run --study tune again"
        )
    budget_runs = [run for run in current_runs if run.tuning_record.budget == budget]
    if not budget_runs:
        tuning = current_runs[-1].tuning_record
        raise UserError(
            f"--tuned: {plugin.name} was tuned at budget {tuning.budget}, whose recipe differs "
            f"from that of {budget}; run --study tune --budget {budget}, or give its best "
            f"settings to --set: {format_settings(tuning.best)}"
        )
    return budget_runs


def _is_confirmation_run(run: RunRecord, tuning: TuningRecord) -> bool:
    return (
        (run.reader, run.reader_version) == (tuning.reader, tuning.reader_version)
        and (run.data.fingerprint, run.budget) == (tuning.data.fingerprint, tuning.budget)
        and tuning.best.items() <= run.settings.items()
        and any(membership.variant == TUNED_VARIANT for membership in run.study_memberships)
    )


def _find_tuning_run(store: RunStore, stored_tuning: StoredRun) -> RunRecord | None:
    """Returns a run that has the fixed settings of a tuning, whose own record lacks them.

    That is one of its trials or, since an export has no trials, its nearest confirmation run.
    """
    for trial in store.get_finished_runs_by_id(kind="trial").values():
        if trial.tags.get(_PARENT_RUN_TAG) == stored_tuning.mlflow_run_id:
            return trial.run_record
    tuning = stored_tuning.tuning_record
    runs = (
        stored_run.run_record
        for stored_run in store.get_finished_runs_by_id(kind="run").values()
        if stored_run.reader_name == tuning.reader
    )
    return min(
        (run for run in runs if _is_confirmation_run(run, tuning)),
        key=lambda run: abs(run.created_at - tuning.created_at),
        default=None,
    )


def _list_explicit_names(layers: ConfigLayers) -> Collection[str]:
    names = layers.request.set.keys() | layers.study.set.keys() | layers.study.grid.keys()
    return names | {"min_steps"} if "passes" in names else names  # `passes` resets `min_steps`


def _compare_with_request(
    tuning: TuningRecord, run: RunRecord, plugin: ReaderPlugin, layers: ConfigLayers
) -> _Candidate:
    tuned_layers = replace(layers, tuned_settings_by_reader={plugin.name: tuning.best})
    config = tuned_layers.resolve_config(plugin, {})
    previous_values = get_previous_values(config.reader_config) | get_previous_values(
        config.settings
    )
    stored_values = previous_values | run.settings
    ignored_names = tuning.best.keys() | get_pinned_fields(config.reader_config).keys()
    differences = {
        name: stored_values[name]
        for name, value in config.to_dict().items()
        if name not in ignored_names and stored_values.get(name, value) != value
    }
    explicit_names = _list_explicit_names(layers)
    conflicts = {name: value for name, value in differences.items() if name not in explicit_names}
    return _Candidate(tuning, differences, conflicts)


def load_best_settings(
    store: RunStore, plugin: ReaderPlugin, layers: ConfigLayers, *, data_fingerprint: str
) -> dict[str, SettingValue]:
    """Returns the best settings of a tuning of `plugin` that fits the request of `layers`.

    The tuning has the same reader version, data and budget. Each setting that it held fixed has
    the request's value, unless the request sets it explicitly. Of several tunings, the one with the
    fewest such differences is used, and then the newest. Raises `UserError` if none fits.
    """
    stored_tunings = _list_tunings(
        store, plugin, data_fingerprint=data_fingerprint, budget=layers.request.budget
    )
    candidates = [
        _compare_with_request(stored_tuning.tuning_record, run, plugin, layers)
        for stored_tuning in stored_tunings
        if (run := _find_tuning_run(store, stored_tuning))
    ]
    if not candidates:
        raise UserError(
            f"--tuned: the tuning of {plugin.name} has no stored run, so its fixed settings are "
            "unknown; run --study tune again"
        )
    candidate = min(
        candidates,
        key=lambda other: (len(other.conflicts), len(other.differences), -other.tuning.created_at),
    )
    if candidate.conflicts:
        raise UserError(
            f"--tuned: {plugin.name} was tuned with {format_settings(candidate.conflicts)}, which "
            "this command does not use; give those settings to --set, or run --study tune again"
        )
    return candidate.tuning.best
