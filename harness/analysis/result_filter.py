"""Narrows results to some studies, readers, data sets or budgets.

A filter is applied after the analysis, so it changes no interval and no verdict.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from harness.analysis.leaderboards import Leaderboard
from harness.analysis.recipes import has_tuned_settings
from harness.analysis.run_groups import RunGroup
from harness.analysis.studies import Comparison, StudyAnalysis
from harness.errors import UserError, create_unknown_name_error
from harness.records.benchmark import BenchmarkRecord
from harness.records.run import RunRecord
from harness.records.tuning import TuningRecord

# One name, several as `a,b`, or a sequence of either. None selects every name.
NameSelection = str | Sequence[str] | None


def _resolve_names(
    category: str, selection: NameSelection, valid_names: Collection[str]
) -> frozenset[str]:
    """Returns the names in `selection`. Raises `UserError` for one outside `valid_names`."""
    names: set[str] = set()
    for value in [selection] if isinstance(selection, str) else selection or ():
        if value in valid_names:  # a name may contain a comma
            names.add(value)
        elif value == "all":
            return frozenset()
        else:
            names.update(name.strip() for name in value.split(","))
    if unknown_names := names.difference(valid_names):
        raise create_unknown_name_error(category, min(unknown_names), valid_names)
    return frozenset(names)


def _is_selected(name: str, names: frozenset[str]) -> bool:
    return not names or name in names


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """A filter as the user gave it."""

    study: NameSelection = None
    reader: NameSelection = None
    dataset: NameSelection = None
    budget: NameSelection = None


@dataclass(frozen=True, kw_only=True)
class ResultFilter:
    """The selected names of each kind. An empty set selects every name."""

    studies: frozenset[str]
    readers: frozenset[str]
    datasets: frozenset[str]
    budgets: frozenset[str]

    @classmethod
    def from_options(
        cls,
        options: FilterOptions,
        leaderboards: Sequence[Leaderboard],
        benchmarks: Sequence[BenchmarkRecord],
    ) -> ResultFilter:
        """Returns the filter of `options`. Raises `UserError` for a name that no result has."""
        runs = [run for leaderboard in leaderboards for run in leaderboard.runs]
        tunings = [tuning for leaderboard in leaderboards for tuning in leaderboard.tunings]
        records: list[RunRecord | TuningRecord | BenchmarkRecord] = [*runs, *tunings, *benchmarks]
        studies = {membership.study for run in runs for membership in run.study_memberships}
        datasets = {leaderboard.dataset_name for leaderboard in leaderboards}
        budgets = {leaderboard.budget for leaderboard in leaderboards} - {""}
        return cls(
            studies=_resolve_names("study", options.study, studies),
            readers=_resolve_names("reader", options.reader, {record.reader for record in records}),
            datasets=_resolve_names("data set", options.dataset, datasets),
            budgets=_resolve_names("budget", options.budget, budgets),
        )

    def format_options(self) -> str:
        """Returns the equivalent command-line options, or "" if nothing is filtered."""
        names_by_option = {
            "--study": self.studies,
            "--reader": self.readers,
            "--dataset": self.datasets,
            "--budget": self.budgets,
        }
        return " ".join(
            f"{option} {','.join(sorted(names))}"
            for option, names in names_by_option.items()
            if names
        )

    def includes_study(self, name: str) -> bool:
        """Returns whether the study `name` is selected."""
        return _is_selected(name, self.studies)

    def apply(
        self, leaderboards: Iterable[Leaderboard], benchmarks: Iterable[BenchmarkRecord]
    ) -> tuple[list[Leaderboard], list[BenchmarkRecord]]:
        """Returns the selected part of the arguments. Raises `UserError` if that is empty."""
        narrowed = [
            self._narrow_leaderboard(leaderboard)
            for leaderboard in leaderboards
            if _is_selected(leaderboard.dataset_name, self.datasets)
            and _is_selected(leaderboard.budget, self.budgets)
        ]
        selected_leaderboards = [
            leaderboard for leaderboard in narrowed if leaderboard.runs or leaderboard.tunings
        ]
        selected_benchmarks = []
        if not (self.studies or self.datasets or self.budgets):  # a benchmark has none of these
            selected_benchmarks = [
                record for record in benchmarks if _is_selected(record.reader, self.readers)
            ]
        if not (selected_leaderboards or selected_benchmarks):
            raise UserError(f"no stored run matches all of {self.format_options()}")
        return selected_leaderboards, selected_benchmarks

    def _includes_run(self, run: RunRecord) -> bool:
        is_in_study = not self.studies or any(
            membership.study in self.studies for membership in run.study_memberships
        )
        return is_in_study and _is_selected(run.reader, self.readers)

    def _includes_reader(self, group: RunGroup) -> bool:
        return _is_selected(group.first_run.reader, self.readers)

    def _includes_leaderboard_row(self, group: RunGroup) -> bool:
        """A study selects a row only if it ranks it, and not if the row is merely its reference."""
        is_ranked_by_study = not self.studies or any(
            membership.study in self.studies and membership.show_on_leaderboard
            for run in group.runs
            for membership in run.study_memberships
        )
        return is_ranked_by_study and self._includes_reader(group)

    def _narrow_study(self, study: StudyAnalysis) -> StudyAnalysis:
        def select(comparisons: Iterable[Comparison]) -> list[Comparison]:
            return [item for item in comparisons if self._includes_reader(item.treatment.group)]

        return replace(
            study,
            variants=[item for item in study.variants if self._includes_reader(item.group)],
            variant_comparisons=select(study.variant_comparisons),
            reader_comparisons=select(study.reader_comparisons),
        )

    def _narrow_leaderboard(self, leaderboard: Leaderboard) -> Leaderboard:
        runs = list(filter(self._includes_run, leaderboard.runs))
        readers = {run.reader for run in runs}
        studies = [
            self._narrow_study(study)
            for study in leaderboard.studies
            if self.includes_study(study.membership.study)
        ]
        tunings = [
            tuning
            for tuning in leaderboard.tunings
            if _is_selected(tuning.reader, self.readers)
            and (not self.studies or any(has_tuned_settings(run, tuning) for run in runs))
        ]
        return replace(
            leaderboard,
            runs=runs,
            ranking=list(filter(self._includes_leaderboard_row, leaderboard.ranking)),
            unranked_groups=list(
                filter(self._includes_leaderboard_row, leaderboard.unranked_groups)
            ),
            studies=[study for study in studies if study.variants],
            tunings=tunings,
            transfer_groups=[
                group
                for group in leaderboard.transfer_groups
                if self._includes_run(group.first_run)
            ],
            earlier_settings=[item for item in leaderboard.earlier_settings if item[0] in readers],
        )
