"""Decides which variants of a study share their seed variance."""

from collections.abc import Sequence

import numpy as np

from harness.analysis.run_groups import RunGroup
from harness.evaluation.confidence_intervals import SeedTerm, estimate_seed_term
from harness.evaluation.seed_variance import moderate_variances

_MIN_VARIANCE = 1e-12  # below it the runs are identical, as they are if nothing is trained


def share_seed_variance(groups: Sequence[RunGroup]) -> list[SeedTerm]:
    """Returns the moderated variance of F1 over the seeds of each of `groups`.

    Groups that decode the same trainings count once: the one with the most seeds, and then the
    largest variance, represents them. Ensembles and groups with no variance keep their own.
    """
    terms = [estimate_seed_term(group.get_score_matrix()) for group in groups]
    pooled_indices = [
        index
        for index, group in enumerate(groups)
        if terms[index].variance > _MIN_VARIANCE and not group.first_run.members
    ]
    pooled_indices.sort(key=lambda index: (-terms[index].seed_count, -terms[index].variance))

    pool: list[SeedTerm] = []
    position_by_training_id: dict[str, int] = {}
    position_by_index = {}
    for index in pooled_indices:
        training_ids = [run.training_id or run.id for run in groups[index].runs]
        position = min(position_by_training_id.get(key, len(pool)) for key in training_ids)
        if position == len(pool):
            pool.append(terms[index])
        position_by_training_id |= dict.fromkeys(training_ids, position)
        position_by_index[index] = position

    if len(pool) > 1:
        variances, degrees_of_freedom = moderate_variances(
            np.array([term.variance for term in pool]),
            np.array([term.degrees_of_freedom for term in pool]),
        )
        for index, position in position_by_index.items():
            terms[index] = terms[index]._replace(
                variance=float(variances[position]),
                degrees_of_freedom=float(degrees_of_freedom[position]),
            )
    return terms
