"""The analyzed and filtered results that the report and `load_results` present."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.dataset_names import rename_file_datasets
from harness.analysis.leaderboards import Leaderboard, build_leaderboards
from harness.analysis.recipes import RecipeDifferences, find_recipe_differences
from harness.analysis.result_filter import FilterOptions, ResultFilter
from harness.analysis.run_groups import QuestionSets
from harness.config.settings import BUDGETS
from harness.errors import UserError
from harness.records.benchmark import BenchmarkRecord
from harness.records.run import RunRecord
from harness.records.serialization import Record
from harness.report.reader_styles import ReaderStyles
from harness.report.resources import load_resource
from harness.report.titles import LeaderboardTitles
lazy from harness.tracking.store import RunStore

NO_FILTER = FilterOptions()


@dataclass(frozen=True, kw_only=True)
class ReportContents:
    leaderboards: list[Leaderboard]  # in the order of `_sort_leaderboards`
    benchmarks: list[BenchmarkRecord]
    question_sets: QuestionSets
    recipe_differences: RecipeDifferences
    result_filter: ResultFilter
    # These two come from the unfiltered results, so that no filter changes a name or a colour.
    titles: LeaderboardTitles
    reader_styles: ReaderStyles

    def list_runs(self) -> list[RunRecord]:
        """Returns each selected run once, by data set, budget, label and seed."""
        runs = {run.id: run for leaderboard in self.leaderboards for run in leaderboard.runs}
        return sorted(
            runs.values(), key=lambda run: (run.data.name, run.budget, run.label, run.seed, run.id)
        )


def _sort_leaderboards(leaderboards: Sequence[Leaderboard]) -> list[Leaderboard]:
    """Data sets with more runs come first, and demo data last. Then current, then large budgets."""
    run_counts = Counter(
        leaderboard.dataset_fingerprint for leaderboard in leaderboards for _ in leaderboard.runs
    )

    def get_sort_key(leaderboard: Leaderboard) -> tuple[int | str, ...]:
        budgets = [*reversed(BUDGETS), leaderboard.budget]
        return (
            leaderboard.dataset_name in load_resource("datasets.toml")["demo_datasets"],
            -run_counts[leaderboard.dataset_fingerprint],
            leaderboard.dataset_name,
            leaderboard.dataset_fingerprint,
            leaderboard.is_earlier_recipe,
            budgets.index(leaderboard.budget),
            leaderboard.budget,
        )

    return sorted(leaderboards, key=get_sort_key)


def analyze_records(
    records: Sequence[Record],
    question_sets: QuestionSets,
    recipe_differences: RecipeDifferences,
    filter_options: FilterOptions = NO_FILTER,
) -> ReportContents:
    """Returns the results in `records` that `filter_options` select.

    `recipe_differences` is the result of `find_recipe_differences`.
    """
    all_leaderboards = build_leaderboards(records, question_sets, recipe_differences)
    all_benchmarks = [record for record in records if isinstance(record, BenchmarkRecord)]
    result_filter = ResultFilter.from_options(filter_options, all_leaderboards, all_benchmarks)
    leaderboards, benchmarks = result_filter.apply(all_leaderboards, all_benchmarks)
    return ReportContents(
        leaderboards=_sort_leaderboards(leaderboards),
        benchmarks=benchmarks,
        question_sets=question_sets,
        recipe_differences=recipe_differences,
        result_filter=result_filter,
        titles=LeaderboardTitles(all_leaderboards),
        reader_styles=ReaderStyles(record for record in records if isinstance(record, RunRecord)),
    )


def load_report_contents(store_uri: str | None, filter_options: FilterOptions) -> ReportContents:
    """Returns the results that `filter_options` select in the MLflow store at `store_uri`."""
    stored_records, question_sets = RunStore(store_uri).load_all_records()
    if not stored_records:
        raise UserError(
            "the store holds no runs: create some with `harness run`, or load some with "
            "`harness import`"
        )
    records = rename_file_datasets(stored_records, load_resource("datasets.toml")["dev_set_names"])
    differences = find_recipe_differences(run for run in records if isinstance(run, RunRecord))
    return analyze_records(records, question_sets, differences, filter_options)
