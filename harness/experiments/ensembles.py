"""Builds ensembles of a variant's seeds, and stores each as a run."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from harness.evaluation.ensemble import combine_predictions
from harness.experiments.identity import compute_ensemble_ids
from harness.experiments.planner import ENSEMBLE_SIZE_AXIS
from harness.experiments.run_scoring import (
    ScoredRun,
    load_run_predictions,
    save_scored_run,
    score_nbest_predictions,
)
from harness.records.run import RunRecord, RunSpec
from harness.records.study_membership import PublishedResult
from harness.tracking.store import RunStore

logger = logging.getLogger(__name__)


class EnsembleResult(NamedTuple):
    record: RunRecord
    is_new: bool


def _list_ensemble_sizes(run_count: int) -> list[int]:
    """Returns the powers of two from 2 that are below `run_count`, and then `run_count`."""
    sizes = {2**exponent for exponent in range(run_count.bit_length())} | {run_count}
    return sorted(size for size in sizes if size > 1)


def _create_ensemble_spec(members: Sequence[RunRecord], seed: int) -> RunSpec:
    first_member = members[0]
    member_ids = [member.id for member in members]
    (membership,) = first_member.study_memberships
    has_size_axis = membership.axis == (ENSEMBLE_SIZE_AXIS, 1)
    suffix = f" × {len(members)}"
    ensemble_membership = membership.replace(
        variant=membership.variant + suffix,
        display_name=membership.display_name and membership.display_name + suffix,
        reference=membership.variant,
        axis=(ENSEMBLE_SIZE_AXIS, len(members)) if has_size_axis else None,
        claim=PublishedResult(expect="better") if membership.source else None,
    )
    ids = compute_ensemble_ids(member_ids, first_member.configuration_id)
    return first_member.create_derived_spec(
        run_id=ids.run_id,
        configuration_id=ids.configuration_id,
        origin="ensemble",
        members=member_ids,
    ).replace(seed=seed, study_memberships=[ensemble_membership])


def _get_or_create_ensemble(
    store: RunStore, members: Sequence[RunRecord], seed: int
) -> EnsembleResult | None:
    spec = _create_ensemble_spec(members, seed)
    if stored_run := store.get_finished_run(spec.id):
        return EnsembleResult(store.attach_to_study(stored_run, spec), is_new=False)
    predictions_by_member = []
    for member in members:
        stored_predictions = load_run_predictions(store, member)
        if stored_predictions is None:
            logger.warning(
                "Skipped: %s, because imported runs have no predictions; delete them to retrain",
                spec.label,
            )
            return None
        golds, member_predictions = stored_predictions
        predictions_by_member.append(member_predictions)
    predictions_by_question = zip(*predictions_by_member, strict=True)
    predictions = list(map(combine_predictions, predictions_by_question))
    threshold = fmean(member.threshold for member in members)
    scores, question_set = score_nbest_predictions(spec, golds, predictions, threshold=threshold)
    record = RunRecord.from_ensemble(spec, scores, members)
    run = ScoredRun(record=record, question_set=question_set, golds=golds, predictions=predictions)
    return EnsembleResult(record, is_new=save_scored_run(store, run))


def create_ensembles(
    store: RunStore, planned_specs: Sequence[RunSpec], finished_runs: Sequence[RunRecord]
) -> Iterator[EnsembleResult]:
    """Yields, for each variant, its ensembles of 2, 4, 8… seeds and of all its seeds.

    Ensembles of one size are disjoint, so that they serve as that size's seeds. To stay disjoint
    when a failed run is repeated, they partition `planned_specs`. One that has a member that is
    not in `finished_runs` is skipped.
    """
    specs_by_variant: dict[str, list[RunSpec]] = defaultdict(list)
    for spec in planned_specs:
        specs_by_variant[spec.study_memberships[0].key].append(spec)
    run_by_key = {(run.study_memberships[0].key, run.id): run for run in finished_runs}
    for variant_key, specs in specs_by_variant.items():
        runs = [run_by_key.get((variant_key, spec.id)) for spec in specs]
        for size in _list_ensemble_sizes(len(runs)):
            for seed in range(len(runs) // size):
                members = [run for run in runs[seed * size : (seed + 1) * size] if run]
                if len(members) < size:
                    logger.warning(
                        "Skipped: %s ensemble of %d, because a member failed", specs[0].label, size
                    )
                elif result := _get_or_create_ensemble(store, members, seed):
                    yield result
