"""Resolves the run ids and names that a user gives to stored runs."""

from collections.abc import Sequence

from harness.errors import UserError, create_unknown_name_error
from harness.records.file_labels import list_label_aliases
from harness.records.run import RunRecord
from harness.records.selection import get_run_key, select_current_runs
from harness.tracking.store import RunStore
from harness.tracking.stored_run import StoredRun

_MIN_ID_PREFIX_LENGTH = 6
_MAX_LISTED_CANDIDATES = 4


def _normalize_name(name: str) -> str:
    return " ".join(name.replace("/", " ").replace(":", " ").casefold().split())


def _list_labels(run: RunRecord) -> list[str]:
    return [run.label]


def _list_study_names(run: RunRecord) -> list[str]:
    """Returns each variant name with its overrides, optionally after the study and the reader."""
    return [
        " ".join(filter(None, (*prefixes, name, membership.override_label)))
        for membership in run.study_memberships
        for name in {membership.variant, membership.variant_label}
        for prefixes in ([run.reader], [membership.study], [], [membership.study, run.reader])
    ]


def _list_partial_names(run: RunRecord) -> list[str]:
    memberships = run.study_memberships
    return [
        *(membership.variant for membership in memberships),
        *(membership.display_name for membership in memberships if membership.display_name),
        run.reader,
    ]


def _matches_name(name: str, labels: Sequence[str], run: RunRecord) -> bool:
    run_names = [alias for label in labels for alias in list_label_aliases(label, run)]
    accepted_names = [*run_names, *(f"{run_name} seed={run.seed}" for run_name in run_names)]
    return _normalize_name(name) in map(_normalize_name, accepted_names)


def _find_runs_by_name(runs: Sequence[RunRecord], name: str) -> list[RunRecord]:
    """Returns the runs that match `name` in the most specific form in which any does."""
    for list_names in _list_labels, _list_study_names, _list_partial_names:
        if matches := [run for run in runs if _matches_name(name, list_names(run), run)]:
            return matches
    valid_names = {
        valid_name for run in runs for valid_name in (run.label, *_list_study_names(run))
    }
    raise create_unknown_name_error("run", name, valid_names)


def _passes_filters(run: RunRecord, dataset: str | None, budget: str | None) -> bool:
    if run.origin == "evaluation":
        return False
    if run.origin == "given":  # it has neither a training set nor a budget
        return True
    return dataset in (None, run.data.name) and budget in (None, run.budget)


def _create_ambiguity_error(name: str, candidates: Sequence[RunRecord]) -> UserError:
    descriptions = sorted(
        " ".join(filter(None, (repr(run.label), "on", run.data.name, run.budget, f"({run.id})")))
        for run in candidates
    )
    filters_can_resolve = len({(run.data.name, run.budget) for run in candidates}) > 1
    hint = "add --dataset or --budget" if filters_can_resolve else "give the full name"
    candidate_list = " or ".join(descriptions[:_MAX_LISTED_CANDIDATES])
    return UserError(f"{name!r} could be {candidate_list}; {hint}, or give an id")


def _resolve_run_name(
    stored_runs: Sequence[StoredRun], name: str, *, dataset: str | None, budget: str | None
) -> list[RunRecord]:
    if len(name) >= _MIN_ID_PREFIX_LENGTH:
        id_matches = [
            stored_run
            for stored_run in stored_runs
            if stored_run.id.startswith(name) or stored_run.mlflow_run_id.startswith(name)
        ]
        if len(id_matches) == 1:
            return [id_matches[0].run_record]
    all_runs = [stored_run.run_record for stored_run in stored_runs]
    runs = [run for run in all_runs if _passes_filters(run, dataset, budget)]
    configurations = select_current_runs(
        _find_runs_by_name(runs, name),
        key=lambda run: (get_run_key(run), run.data.name, run.budget),
    )
    if len(configurations) > 1:
        raise _create_ambiguity_error(name, [seed_runs[0] for seed_runs in configurations])
    return sorted(configurations[0], key=lambda run: run.seed)


def resolve_run_names(
    store: RunStore, names: Sequence[str], dataset: str | None = None, budget: str | None = None
) -> list[list[RunRecord]]:
    """Returns, for each of `names`, the run with that id prefix or all seeds with that name.

    An id is the harness's or MLflow's. `dataset` and `budget` restrict the runs that match a name.
    """
    stored_runs = list(store.get_finished_runs_by_id(kind="run").values())
    if not stored_runs:
        raise UserError("the store holds no runs: create some with `harness run`")
    return [_resolve_run_name(stored_runs, name, dataset=dataset, budget=budget) for name in names]
