"""Detects runs of an earlier recipe.

A recipe is a reader's default settings at one budget, and a run is labelled by its overrides of
the recipe at the time. Once the defaults change, that label no longer reproduces the run.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from harness.analysis.grouping import group_by
from harness.analysis.studies import StudyEntry
from harness.config.formatting import SettingValue, format_settings
from harness.config.resolution import get_pinned_fields, get_previous_values, resolve_config
from harness.config.settings import BUDGETS, Settings, get_recipe_layers
from harness.data.datasets.registry import get_dataset_settings
from harness.errors import UserError
from harness.plugins.discovery import find_plugins
from harness.records.file_labels import redact_path
from harness.records.run import RunRecord
from harness.records.tuning import TuningRecord
from readers import ReaderSpec

SettingValues = Mapping[str, SettingValue]
RecipeLayers = Sequence[Mapping[str, object]]
# By run id: the settings in which the run departs from the current recipe, beyond its overrides.
# A run of the current recipe has no entry.
RecipeDifferences = Mapping[str, SettingValues]


def _load_installed_spec(reader: str) -> ReaderSpec | None:
    """Returns the spec registered as `reader`. A name in a record is never loaded as a file."""
    if reader.endswith(".py"):
        return None
    try:
        return find_plugins(reader)[0].load_spec()
    except UserError:
        return None


def _list_possible_recipes(run: RunRecord, spec: ReaderSpec) -> Iterator[RecipeLayers]:
    """Yields the layers of each current recipe that `run` may have, the most probable first."""
    unanswerable_count = run.data.counts.get("train_unanswerable")  # an evaluation has no counts
    flags = [False, True] if unanswerable_count is None else [unanswerable_count > 0]
    for flag in flags:
        layers = get_recipe_layers(spec, run.budget, has_unanswerable_questions=flag)
        # In 0.7.0 a user's file could have a registered data set's name, but never its settings.
        if dataset_settings := get_dataset_settings(run.data.name):
            yield [*layers, dataset_settings]
        yield layers


def _compare_with_recipe(
    run: RunRecord, spec: ReaderSpec, recipe_layers: RecipeLayers
) -> SettingValues:
    """Returns `run`'s settings that differ from what its budget and overrides resolve to now."""
    recipe = resolve_config(spec, *recipe_layers).to_dict()
    config = resolve_config(spec, *recipe_layers, run.overrides)
    expected = config.to_dict()  # an override can imply others, as `passes` does `min_steps`
    pinned_fields = get_pinned_fields(config.reader_config)
    stored = {
        **Settings().model_dump(mode="json"),
        **get_previous_values(config.settings),
        **get_previous_values(config.reader_config),
        **run.settings,
    }
    return {
        name: stored[name]
        for name in expected
        if name in stored
        and name not in run.overrides
        and name not in pinned_fields
        and stored[name] not in (expected[name], recipe[name], redact_path(recipe[name]))
    }


def _compare_with_budget(run: RunRecord) -> SettingValues:
    """Returns the previous values of the settings that the budget sets and `run` predates."""
    return {
        name: previous
        for name, previous in get_previous_values(Settings()).items()
        if name not in run.settings and BUDGETS[run.budget].get(name, previous) != previous
    }


def _find_differences(run: RunRecord, spec: ReaderSpec | None) -> SettingValues:
    if spec is None:
        return _compare_with_budget(run)
    try:
        differences = [
            _compare_with_recipe(run, spec, layers) for layers in _list_possible_recipes(run, spec)
        ]
    except UserError:  # the reader no longer accepts one of the overrides
        return _compare_with_budget(run)
    return differences[0] if all(differences) else {}


def find_recipe_differences(runs: Iterable[RunRecord]) -> RecipeDifferences:
    """Returns the differences from the current recipe of each of `runs` that has any.

    The recipe of a reader that is not installed is unknown. Its run counts as earlier only if it
    predates a setting that the budget now sets. External predictions have no recipe.
    """
    load_spec = cache(_load_installed_spec)
    differences_by_run = {}
    for run in runs:
        if run.budget in BUDGETS and (differences := _find_differences(run, load_spec(run.reader))):
            differences_by_run[run.id] = differences
    return differences_by_run


def _find_later_overrides(entry: StudyEntry) -> set[str]:
    """Returns the run's `name=value` overrides that only a later command had to pass explicitly."""
    later_assignments = {
        assignment
        for membership in entry.run.study_memberships
        if membership.created_at > entry.membership.created_at
        for assignment in membership.override_label.split()
    }
    overrides = set(format_settings(entry.run.overrides).split())
    return (overrides & later_assignments) - set(entry.membership.override_label.split())


def _is_earlier_revision(entries: Sequence[StudyEntry], differences: RecipeDifferences) -> bool:
    if any(entry.run.id in differences for entry in entries):
        return True
    # Restoring an earlier recipe with `--set` reuses its runs, and relabels them with those
    # overrides. The runs are then current, but their original memberships are not.
    return bool(set.intersection(*map(_find_later_overrides, entries)))


def split_entries_by_recipe(
    entries: Iterable[StudyEntry], differences: RecipeDifferences
) -> dict[bool, list[StudyEntry]]:
    """Returns `entries` by whether their recipe is an earlier one. A revision is never split."""

    def get_revision_key(entry: StudyEntry) -> tuple[str, ...]:
        membership = entry.membership
        return (
            membership.study,
            membership.override_label,
            membership.group,
            membership.study_revision,
        )

    entries_by_recipe: dict[bool, list[StudyEntry]] = {False: [], True: []}
    for revision in group_by(entries, get_revision_key).values():
        entries_by_recipe[_is_earlier_revision(revision, differences)] += revision
    return entries_by_recipe


def has_tuned_settings(run: RunRecord, tuning: TuningRecord) -> bool:
    """Returns whether `run` is of `tuning`'s reader, with its best settings."""
    return run.reader == tuning.reader and tuning.best.items() <= run.settings.items()


def is_earlier_tuning(
    tuning: TuningRecord, runs: Iterable[RunRecord], differences: RecipeDifferences
) -> bool:
    """Returns whether `tuning` searched around an earlier recipe.

    A tuning stores only the settings that it searched, so its confirmation run decides: the run
    with its best settings that was created closest in time. With no such run, it is current.
    """
    candidates = [run for run in runs if has_tuned_settings(run, tuning)]
    if not candidates:
        return False
    confirmation_run = min(candidates, key=lambda run: abs(run.created_at - tuning.created_at))
    return confirmation_run.id in differences


def list_distinct_differences(
    runs: Iterable[RunRecord], differences: RecipeDifferences
) -> list[tuple[str, SettingValues]]:
    """Returns each reader in `runs` with the settings of its earlier recipe, sorted by reader.

    An override hides a difference, so settings that are a subset of another run's are omitted.
    """
    earlier_runs = (run for run in runs if run.id in differences)
    reader_settings = []
    for reader, reader_runs in sorted(group_by(earlier_runs, lambda run: run.reader).items()):
        settings_by_items = {
            frozenset(differences[run.id].items()): differences[run.id] for run in reader_runs
        }
        for items, settings in settings_by_items.items():
            if not any(items < other_items for other_items in settings_by_items):
                reader_settings.append((reader, settings))
    return reader_settings
