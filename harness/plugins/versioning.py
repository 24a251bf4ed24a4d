"""Compares a reader with the versions and probes of its stored runs and checkpoints."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from harness.config.formatting import SettingValue, format_setting_value, format_settings
from harness.config.resolution import (
    ResolvedConfig,
    get_marked_fields,
    get_previous_values,
    resolve_stored_config,
)
from harness.data.preparation import fingerprint_setting
from harness.errors import UserError
from harness.plugins.discovery import SOURCE_VERSION_PREFIX, ReaderPlugin, find_plugins
from harness.plugins.probe import are_outputs_close, compute_probe_outputs
from harness.records.file_labels import redact_path
from harness.records.reader_probe import ReaderProbe
from readers import Mark, ReaderConfig, ReaderSpec, registry

logger = logging.getLogger(__name__)

_SOURCE_VERSION = re.compile(rf"{SOURCE_VERSION_PREFIX}(?P<hash>\w+)-(?P<layers>\d+)")
# Up to 0.7.0, a plugin's version was a hash that included the source of `readers`.
_LEGACY_VERSION = re.compile(r"[0-9a-f]{16}")
# Each probe builds the model once. A tuning stores a different one for every trial.
_MAX_VERIFIED_PROBES = 12


def get_baseline_settings(spec: ReaderSpec) -> dict[str, SettingValue]:
    """Returns the value at which each setting of a versioned plugin is omitted from its ids.

    That is the setting's `previous` value if it is marked `Added`, and otherwise its default.
    """
    return spec.config.model_dump(mode="json") | get_previous_values(spec.config)


def _hash_file_settings(config: ReaderConfig) -> dict[str, str]:
    values = config.model_dump(mode="json")
    names = get_marked_fields(config, Mark.FILE)
    return {name: fingerprint_setting(str(values[name] or "")) for name in names}


@lru_cache(256)
def _compute_outputs(
    plugin: ReaderPlugin, config_json: str, file_hashes: tuple[str, ...]
) -> list[float]:
    """`file_hashes` and `plugin.source_hash` invalidate the cache when a file is edited."""
    spec = plugin.load_spec()
    return compute_probe_outputs(spec, type(spec.config).model_validate_json(config_json))


def compute_probe(plugin: ReaderPlugin, config: ReaderConfig) -> ReaderProbe | None:
    """Returns the probe to store with a run of `plugin` whose reader settings are `config`.

    It is None unless `plugin.is_versioned_plugin`, and if the reader raises on the fixed batch.
    """
    if not plugin.is_versioned_plugin:
        return None
    file_hashes = _hash_file_settings(config)
    try:
        outputs = _compute_outputs(plugin, config.model_dump_json(), tuple(file_hashes.values()))
    except Exception as error:  # if training fails too, that run reports it and the others proceed
        logger.warning(f"reader {plugin.name} cannot be probed: {plugin.format_error(error)}")
        return None
    baseline = get_baseline_settings(plugin.load_spec())
    values = config.model_dump(mode="json")
    return ReaderProbe(
        baseline=baseline,
        overrides={name: value for name, value in values.items() if value != baseline[name]},
        file_hashes=file_hashes,
        outputs=outputs,
    )


def _drop_removed_settings(
    spec: ReaderSpec, settings: Mapping[str, SettingValue], probe: ReaderProbe
) -> dict[str, SettingValue]:
    """Omits the settings that `spec` no longer has and that `probe` has at their baseline."""
    unused_names = probe.baseline.keys() - probe.overrides.keys()
    removed_names = unused_names - type(spec.config).model_fields.keys()
    return {name: value for name, value in settings.items() if name not in removed_names}


def _verify_baseline(plugin: ReaderPlugin, probe: ReaderProbe) -> None:
    for name, value in get_baseline_settings(plugin.load_spec()).items():
        stored_value = probe.baseline.get(name, value)
        if stored_value not in (value, redact_path(value)):  # an imported probe has no paths
            raise UserError(
                f"reader {plugin.name}: the default of {name} changed from "
                f"{format_setting_value(stored_value)} to {format_setting_value(value)} under "
                f"version {plugin.version}; increment `version`, or keep the stored runs by "
                f"annotating the setting with Added(previous={stored_value!r})"
            )


def _verify_outputs(plugin: ReaderPlugin, probe: ReaderProbe) -> None:
    spec = plugin.load_spec()
    settings = _drop_removed_settings(spec, probe.baseline | probe.overrides, probe)
    try:
        config = resolve_stored_config(spec, settings).reader_config
    except UserError:
        return  # no run can request these settings any more
    file_hashes = _hash_file_settings(config)
    if any(file_hashes.get(name, value) != value for name, value in probe.file_hashes.items()):
        return  # the file's content is part of the id, so that run is not reused
    try:
        outputs = _compute_outputs(plugin, config.model_dump_json(), tuple(file_hashes.values()))
    except Exception as error:
        raise UserError(f"reader {plugin.name}: {plugin.format_error(error)}") from error
    if are_outputs_close(outputs, probe.outputs):
        return
    if not are_outputs_close(outputs, compute_probe_outputs(spec, config)):
        logger.warning(f"reader {plugin.name} is not deterministic, so its version is not verified")
        return
    condition = f" with {format_settings(probe.overrides)}" if probe.overrides else ""
    message = (
        f"reader {plugin.name}: its outputs on a fixed batch{condition} changed under version "
        f"{plugin.version}; increment `version`, or revert the change"
    )
    if new_names := [name for name in type(spec.config).model_fields if name not in settings]:
        message += f", or annotate {' and '.join(new_names)} with Added(previous=...)"
    raise UserError(message)


def verify_probes(plugin: ReaderPlugin, probes: Sequence[ReaderProbe]) -> None:
    """Raises `UserError` if the defaults or outputs of `plugin` contradict a stored probe.

    `probes` are those of stored runs of `plugin.version`, the most relevant first. The outputs of
    the first few distinct ones are recomputed.
    """
    if not plugin.is_versioned_plugin:
        return
    distinct = {probe.model_dump_json(exclude={"outputs"}): probe for probe in probes}
    for probe in distinct.values():
        _verify_baseline(plugin, probe)
    for probe in list(distinct.values())[:_MAX_VERIFIED_PROBES]:
        _verify_outputs(plugin, probe)


def _is_legacy_version(plugin: ReaderPlugin, stored_version: str) -> bool:
    is_unversioned = not (plugin.is_built_in or plugin.is_versioned_plugin)
    return is_unversioned and bool(_LEGACY_VERSION.fullmatch(stored_version))


def format_version_change(plugin: ReaderPlugin, stored_version: str) -> str:
    """Returns the reason why `plugin.version` differs from `stored_version`, as a clause."""
    if _is_legacy_version(plugin, stored_version):
        return "its stored source hash is from harness 0.7.0 or earlier, which hashed other files"
    stored = _SOURCE_VERSION.fullmatch(stored_version)
    current = _SOURCE_VERSION.fullmatch(plugin.version)
    if not (stored and current):
        return f"version changed from {stored_version} to {plugin.version}"
    if stored["hash"] != current["hash"]:
        return f"source hash changed from {stored['hash']} to {current['hash']}"
    return f"the version of readers.layers changed from {stored['layers']} to {current['layers']}"


def log_version_change(plugin: ReaderPlugin, stored_versions: Sequence[str]) -> None:
    """Logs why `plugin` is trained again, if the last of `stored_versions` is not its version.

    `stored_versions` are those of the reader's stored runs, oldest first.
    """
    if not stored_versions or stored_versions[-1] == plugin.version:
        return
    reason = format_version_change(plugin, stored_versions[-1])
    message = f"reader {plugin.name} is trained again: {reason}"
    if plugin.version.startswith(SOURCE_VERSION_PREFIX):
        message += "; declare `version` in its ReaderSpec to keep runs through edits"
    logger.warning(message)


def find_stored_plugin(name: str, reader_file: str | None) -> ReaderPlugin:
    """Returns the reader `name` of a stored run or checkpoint, from `reader_file` if it is given.

    Stored data can name only a registered reader, so that opening it runs no code of its own.
    """
    if not reader_file and name not in registry.list_reader_names():
        raise UserError(
            f"the reader {name!r} is not installed: install it, or give --reader FILE.py"
        )
    for plugin in find_plugins(reader_file or name):
        if plugin.name == name:
            return plugin
    raise UserError(f"{reader_file} does not define the checkpoint's reader, {name}")


def require_stored_version(plugin: ReaderPlugin, stored_version: str) -> None:
    """Raises `UserError` unless results of `plugin` may be stored under `stored_version`."""
    if stored_version != plugin.version and not _is_legacy_version(plugin, stored_version):
        raise UserError(
            f"reader {plugin.name}: {format_version_change(plugin, stored_version)} after this "
            "run was trained; restore that version, or train the run again"
        )


def resolve_checkpoint_config(
    plugin: ReaderPlugin,
    *,
    version: str,
    settings: Mapping[str, SettingValue],
    probe: ReaderProbe | None,
) -> ResolvedConfig:
    """Returns the config of a checkpoint that stores `version`, `settings` and `probe`.

    It warns if the version of `plugin` differs, and raises `UserError` if only its outputs do.
    """
    spec = plugin.load_spec()
    if version != plugin.version:
        reason = format_version_change(plugin, version)
        logger.warning(f"reader {plugin.name} may differ from this checkpoint's: {reason}")
    elif probe and plugin.is_versioned_plugin:
        _verify_outputs(plugin, probe)
    if probe:
        settings = _drop_removed_settings(spec, settings, probe)
    return resolve_stored_config(spec, settings)
