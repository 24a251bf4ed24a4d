"""The columns for the size and the training cost of a table's rows."""

from collections.abc import Iterable

from harness.analysis.run_groups import RunGroup
from harness.analysis.training_cost import (
    Platform,
    compute_throughput_per_thread,
    get_platform,
    split_by_platform,
)
from harness.report.document import Cell, Column, RichCell, Row
from harness.report.formatting import format_duration, format_quantity

PARAMETERS_COLUMN = Column("Parameters", is_numeric=True, is_cost=True, is_condition=True)
FLOPS_COLUMN = Column("Training FLOPs", is_numeric=True, is_cost=True, is_condition=True)
_TIME_COLUMN = Column("Training time", is_cost=True, is_machine_specific=True)
_THROUGHPUT_COLUMN = Column(
    "Questions/s per thread", is_numeric=True, is_cost=True, is_machine_specific=True
)
_HARDWARE_COLUMN = Column("Hardware", is_numeric=True, is_cost=True, is_machine_specific=True)


def format_platform(platform: Platform) -> str:
    """Returns text such as `AMD EPYC (AVX2) in float32`."""
    return f"{platform.hardware} in {platform.precision}"


def _compute_mean_seconds(group: RunGroup) -> float:
    return group.compute_mean(lambda run: run.cost.train_seconds)


def format_training_time(group: RunGroup) -> str:
    """Returns the mean training time of `group`, whose runs must share one platform."""
    duration = format_duration(_compute_mean_seconds(group))
    min_threads = min(run.machine.threads for run in group.runs)
    max_threads = max(run.machine.threads for run in group.runs)
    if min_threads != max_threads:
        return f"{duration} on {min_threads} to {max_threads} threads"
    return duration if max_threads == 1 else f"{duration} on {max_threads} threads"


def _build_quantity_cell(value: float | None) -> Cell:
    return RichCell(format_quantity(value), value=value) if value else ""


class CostColumns:
    """Builds the cost cells of one table. Times from different platforms are never averaged."""

    def __init__(self, groups: Iterable[RunGroup], *, has_throughput: bool = False) -> None:
        """`groups` are all of the table's rows."""
        self._has_throughput = has_throughput
        self._platforms = sorted(
            {get_platform(run) for group in groups for run in group.runs if run.machine.hardware}
        )

    def build_cells(self, group: RunGroup) -> Row:
        """Returns `group`'s cells. Those that depend on the platform list a value for each."""
        cells: dict[Column, Cell] = {
            PARAMETERS_COLUMN: _build_quantity_cell(group.first_run.cost.parameters),
            FLOPS_COLUMN: _build_quantity_cell(group.train_flops),
            _TIME_COLUMN: "",
            _THROUGHPUT_COLUMN: "",
            _HARDWARE_COLUMN: "",
        }
        subgroups = split_by_platform(group)
        if group.first_run.cost.train_seconds:
            times = ", ".join(map(format_training_time, subgroups.values()))
            cells[_TIME_COLUMN] = RichCell(times, value=round(_compute_mean_seconds(group)))
        if self._has_throughput:
            throughputs = map(compute_throughput_per_thread, subgroups.values())
            cells[_THROUGHPUT_COLUMN] = ", ".join(f"{value:.0f}" for value in throughputs if value)
        if len(self._platforms) > 1:
            cells[_HARDWARE_COLUMN] = ", ".join(
                str(number)
                for number, platform in enumerate(self._platforms, 1)
                if platform in subgroups
            )
        return cells

    def format_note(self) -> str:
        """Returns a sentence that names the platforms, or "" if there is none."""
        names = list(map(format_platform, self._platforms))
        if len(names) > 1:
            names = [f"({number}) {name}" for number, name in enumerate(names, 1)]
        return f"Measured on {'; '.join(names)}." if names else ""
