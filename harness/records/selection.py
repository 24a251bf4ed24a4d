"""Decides which of several stored revisions of the same thing is current."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from harness.config.formatting import SettingValue
from harness.records.run import RunRecord


class RunKey(NamedTuple):
    """What a run's label stands for. Runs with equal keys supersede one another."""

    origin: str
    reader: str
    overrides: frozenset[tuple[str, SettingValue]]
    ensemble_size: int  # 1 for a single model


def get_run_key(run: RunRecord) -> RunKey:
    """Returns the fields that identify `run`'s row among the runs of one data set and budget."""
    return RunKey(
        origin=run.origin,
        reader=run.reader,
        overrides=frozenset(run.overrides.items()),
        ensemble_size=max(len(run.members), 1),
    )


def select_current[Item](
    items: Iterable[Item],
    *,
    key: Callable[[Item], Hashable],
    revision: Callable[[Item], Hashable],
    recency: Callable[[Item], tuple[float, str]],
) -> list[list[Item]]:
    """Returns, for each distinct `key`, the items that share the most recent item's `revision`.

    `recency` gives an item's timestamp, and an id that breaks ties.
    """
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    selected = []
    for group in groups.values():
        current_revision = revision(max(group, key=recency))
        selected.append([item for item in group if revision(item) == current_revision])
    return selected


def select_current_runs(
    runs: Iterable[RunRecord], key: Callable[[RunRecord], Hashable] = get_run_key
) -> list[list[RunRecord]]:
    """Returns, for each distinct `key`, all the seeds of the most recently used configuration.

    One key has several configurations after a change of reader version, recipe or data.
    """
    return select_current(
        runs,
        key=key,
        revision=lambda run: run.configuration_id,
        recency=lambda run: (run.last_used_at, run.id),
    )
