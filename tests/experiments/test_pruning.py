"""Trials report their curves to a real Optuna study, whose predicate then judges another curve."""

from types import SimpleNamespace

import optuna
import pytest

from harness.experiments.optuna_search import OptunaSearch
from harness.experiments.study import SearchRange
from harness.records.run import LearningCurvePoint
from tests.helpers.records import make_run_record


def make_curve(point_count, offset=0):
    """Returns evenly spaced points of a line from 20 F1 to 60, plus `offset`."""
    scores = [offset + 20 + 40 * number / point_count for number in range(1, point_count + 1)]
    return [
        LearningCurvePoint(questions=1, seconds=1, loss=1, exact_match=0, f1=f1) for f1 in scores
    ]


def find_pruned_fraction(complete_curves, curve):
    """Returns the fraction of training at which `curve` is pruned, or None if it completes."""
    search = OptunaSearch(
        optuna.storages.InMemoryStorage(),
        "study",
        {"learning_rate": SearchRange(low=0.1, high=0.2)},
        trial_limit=None,
        timeout_seconds=None,
    )
    for points in complete_curves:
        record = make_run_record().replace(curve=points, scores={"held_out_f1": points[-1].f1})
        search.finish_trial(
            search.start_trial(), SimpleNamespace(run_record=record, mlflow_run_id="")
        )
    should_prune = search.create_pruning_predicate()
    for count in range(1, len(curve)):
        if should_prune(curve[:count], count / len(curve)):
            return count / len(curve)
    return None


@pytest.mark.parametrize("complete_point_count", [4, 7, 12])
@pytest.mark.parametrize("point_count", [4, 5, 12])
def test_curves_are_compared_at_equal_fractions_from_halfway(point_count, complete_point_count):
    complete_curves = [make_curve(complete_point_count)] * 4
    assert find_pruned_fraction(complete_curves, make_curve(point_count, offset=5)) is None
    expected_fraction = 0.6 if point_count == 5 else 0.5
    assert find_pruned_fraction(complete_curves, make_curve(point_count, -5)) == expected_fraction


def test_nothing_is_pruned_before_four_trials_are_complete():
    assert find_pruned_fraction([make_curve(4)] * 3, make_curve(4, offset=-15)) is None
