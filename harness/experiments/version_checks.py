"""Compares a study's plugins with the versions and probes of their stored runs."""

from collections.abc import Iterable

from harness.experiments.planner import StudyPlanner
from harness.plugins.discovery import ReaderPlugin
from harness.plugins.versioning import compute_probe, log_version_change, verify_probes
from harness.tracking.store import RunStore


def _list_planned_overrides(planner: StudyPlanner, plugin: ReaderPlugin) -> list[object]:
    """Returns the `overrides` of the probe of each variant of `plugin`."""
    configs = [
        planner.layers.resolve_config(plugin, member.variant.settings)
        for group in planner.study.groups
        for member in group.members
        if member.plugin == plugin
    ]
    probes = [compute_probe(plugin, config.reader_config) for config in configs]
    return [probe.overrides for probe in probes if probe]


def verify_plugin_versions(planner: StudyPlanner, store: RunStore) -> None:
    """Raises `UserError` if a plugin has changed its behavior but not its declared version."""
    plugins = [plugin for plugin in planner.study.plugins if plugin.is_versioned_plugin]
    if not plugins:
        return
    reusable_runs = [
        run for run in store.search_runs(None) if run.is_finished or run.has_training_state
    ]
    for plugin in plugins:
        probes = [
            probe
            for run in reversed(reusable_runs)
            if (run.reader_name, run.reader_version) == (plugin.name, plugin.version)
            and (probe := run.reader_probe)
        ]
        # Only the first few are recomputed: those of this study's variants, and then the newest.
        planned_overrides = _list_planned_overrides(planner, plugin)
        probes.sort(key=lambda probe: probe.overrides not in planned_overrides)
        verify_probes(plugin, probes)


def log_retraining_reasons(plugins: Iterable[ReaderPlugin], store: RunStore) -> None:
    """Logs the change of version of each of `plugins` that was last trained with another."""
    external_plugins = [plugin for plugin in dict.fromkeys(plugins) if not plugin.is_built_in]
    if not external_plugins:
        return
    trained_runs = [run for run in store.search_runs() if run.training_id]
    for plugin in external_plugins:
        versions = [run.reader_version for run in trained_runs if run.reader_name == plugin.name]
        log_version_change(plugin, versions)
