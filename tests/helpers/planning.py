"""Plans a study without training it."""

from harness import Request
from harness.experiments.finished_runs import FinishedRuns
from harness.experiments.runner import create_planner
from harness.experiments.validation import validate_study


def plan_runs(store, **request_fields):
    study = validate_study(Request(**{"dataset": "sample"} | request_fields))
    return create_planner(study, store).plan_runs(study.groups, FinishedRuns(store))


def plan_run_spec(store, **request_fields):
    """Returns the spec of seed 0 of a study that has one variant."""
    (planned_run,) = plan_runs(store, seeds=1, **request_fields)
    return planned_run.spec
