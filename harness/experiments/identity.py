"""Computes the ids of runs, trials, tunings, ensembles and evaluations from explicit values.

Every string and key that is hashed here is part of the stored format. Changing one changes ids.
"""

# The lazy imports load torch, which `harness score` does not need.
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.config.formatting import SettingValue
from harness.config.migration import MERGED_READERS
from harness.utils.hashing import hash_json
lazy from harness.config.resolution import ResolvedConfig, get_previous_values
lazy from harness.data.preparation import fingerprint_setting
lazy from harness.data.preprocessing.floret_vectors import uses_floret_vectors
lazy from harness.experiments.study import SearchRange
lazy from harness.plugins.discovery import ReaderPlugin
lazy from harness.plugins.versioning import get_baseline_settings
lazy from readers import Mark

# Increment it with any change to data preparation, training or decoding that changes results.
TRAINING_VERSION = 1
# Increment it if `select_no_answer_threshold` changes. Stored weights are then decoded again.
THRESHOLD_VERSION = 2

# Each group is omitted from an id when all of its settings have these values.
_VALUES_OMITTED_FROM_ID: list[dict[str, SettingValue]] = [
    {"excerpts": 0.0, "excerpt_tokens": 48},
    {"basis_steps": 32},
]


@dataclass(frozen=True)
class RunIds:
    run_id: str
    configuration_id: str  # equal for runs that differ only in their seed
    training_id: str = ""  # equal for runs that differ only in decoding; empty if none is trained


def _select_hashed_settings(
    plugin: ReaderPlugin, config: ResolvedConfig
) -> dict[str, SettingValue]:
    """Returns the settings that an id depends on, with each file replaced by its content hash."""
    values = config.to_dict()
    baseline = get_previous_values(config.reader_config) | get_previous_values(config.settings)
    if plugin.is_versioned_plugin:
        baseline |= get_baseline_settings(config.spec)
    omitted_names = {name for name, value in baseline.items() if values[name] == value}
    for group in _VALUES_OMITTED_FROM_ID:
        if group.items() <= values.items():
            omitted_names.update(group)
    for name in config.get_marked_fields(Mark.FILE):
        path = str(values[name] or "")
        values[name] = fingerprint_setting(path)
        if values[name] != path:  # the file exists, and its content can change
            omitted_names.discard(name)
    if uses_floret_vectors(config.settings):  # 0.7.0 trained these runs on random vectors
        values["floret vectors"] = True
    return {name: value for name, value in values.items() if name not in omitted_names}


def _create_reader_key(
    plugin: ReaderPlugin, config: ResolvedConfig, values: dict[str, SettingValue]
) -> tuple[str, str, dict[str, SettingValue]]:
    """Returns the name, version and settings to hash: those of a merged reader if it is equal."""
    added_names = get_previous_values(config.reader_config).keys()
    added_values = {name: value for name, value in values.items() if name in added_names}
    for merged in MERGED_READERS:
        successor = (merged.successor_name, merged.successor_version, merged.settings)
        if successor == (plugin.name, plugin.version, added_values):
            other_values = {name: values[name] for name in values if name not in added_names}
            return merged.name, merged.version, other_values
    return plugin.name, plugin.version, values


def compute_run_ids(
    plugin: ReaderPlugin,
    config: ResolvedConfig,
    *,
    data_fingerprint: str,
    budget: str,
    seed: int,
    depends_on_threshold: bool = False,
) -> RunIds:
    """Returns the ids of the run that trains `plugin` with `config` from `seed`.

    `depends_on_threshold` is whether its scores depend on a selected no-answer threshold.
    """
    values = _select_hashed_settings(plugin, config)
    reader_name, version, values = _create_reader_key(plugin, config, values)
    decoding_names = set(config.get_marked_fields(Mark.DECODING))
    decoding = {name: value for name, value in values.items() if name in decoding_names}
    training = {name: value for name, value in values.items() if name not in decoding_names}
    if depends_on_threshold:
        decoding["threshold version"] = THRESHOLD_VERSION
    training_key = [TRAINING_VERSION, reader_name, version, data_fingerprint, training]
    configuration_id = hash_json(training_key, decoding, budget)
    return RunIds(
        run_id=hash_json(configuration_id, seed),
        configuration_id=configuration_id,
        training_id=hash_json(training_key, seed),
    )


def _serialize_dimension(values: SearchRange | Sequence[SettingValue]) -> str:
    if isinstance(values, SearchRange):
        return f"Bounds(low={values.low}, high={values.high}, log={values.log})"
    return str(list(values))


def compute_tuning_id(
    configuration_id: str, space: Mapping[str, SearchRange | Sequence[SettingValue]]
) -> str:
    """Returns the id of a search over `space` that starts from the given configuration."""
    dimensions = [f"('{name}', {_serialize_dimension(space[name])})" for name in sorted(space)]
    return hash_json(configuration_id, f"[{', '.join(dimensions)}]")


def compute_trial_id(optuna_study_name: str, run_id: str) -> str:
    """Returns the id, and the training id, of a trial that trains the run `run_id`."""
    return hash_json(optuna_study_name, run_id)


def compute_ensemble_ids(member_ids: Sequence[str], member_configuration_id: str) -> RunIds:
    """Returns the ids of an ensemble of runs that share `member_configuration_id`."""
    return RunIds(
        run_id=hash_json(list(member_ids)),
        configuration_id=hash_json(member_configuration_id, len(member_ids)),
    )


def compute_evaluation_ids(run_id: str, configuration_id: str, evaluation_set_id: str) -> RunIds:
    """Returns the ids of a stored run's evaluation on the set `evaluation_set_id`."""
    return RunIds(
        run_id=hash_json(run_id, evaluation_set_id),
        configuration_id=hash_json(configuration_id, evaluation_set_id),
    )


def compute_external_run_id(
    name: str, evaluation_set_id: str, predictions: Mapping[str, str]
) -> str:
    """Returns the id, and the configuration id, of a prediction file that is stored as `name`."""
    return hash_json(name, evaluation_set_id, dict(predictions))


def compute_study_revision(variants: Sequence[tuple[str, str]]) -> str:
    """Returns the revision of a study whose `variants` are these names and configuration ids."""
    return hash_json(list(variants))
