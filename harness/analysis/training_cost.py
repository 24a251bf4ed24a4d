"""Training time and throughput, which are only comparable on the same hardware and precision."""

from typing import NamedTuple

from harness.analysis.grouping import group_by
from harness.analysis.run_groups import RunGroup
from harness.records.run import RunRecord


class Platform(NamedTuple):
    hardware: str  # empty if the run was not computed by the harness
    precision: str


def get_platform(run: RunRecord) -> Platform:
    """Returns the hardware and precision that `run` was trained with."""
    return Platform(run.machine.hardware, run.machine.precision)


def split_by_platform(group: RunGroup) -> dict[Platform, RunGroup]:
    """Returns the runs of `group` on each platform, sorted by platform."""
    runs_by_platform = group_by(group.runs, get_platform)
    return {
        platform: RunGroup(runs_by_platform[platform], group.question_set)
        for platform in sorted(runs_by_platform)
    }


def compute_throughput_per_thread(group: RunGroup) -> float:
    """Returns `group`'s mean training throughput, in questions per second per thread."""
    return group.compute_mean(lambda run: run.cost.train_qps / max(run.machine.threads, 1))
