"""The run ids behind each row of the report."""

from collections.abc import Iterable

from harness.analysis.grouping import group_by
from harness.analysis.leaderboards import Leaderboard
from harness.records.run import RunRecord
from harness.report.document import Block, Cell, Heading, RichCell, Table
from harness.report.formatting import READER_COLUMN, format_run_label, get_runs_anchor_id
from harness.report.titles import LeaderboardTitles


def _list_shown_runs(leaderboard: Leaderboard) -> list[RunRecord]:
    """Returns `leaderboard.runs`, and any seeds of its rows that a filter removed from them."""
    variant_groups = [variant.group for study in leaderboard.studies for variant in study.variants]
    groups = leaderboard.ranking + leaderboard.unranked_groups + variant_groups
    runs = [*leaderboard.runs, *(run for group in groups for run in group.runs)]
    return list({run.id: run for run in runs}.values())


def build_run_index(leaderboards: Iterable[Leaderboard], titles: LeaderboardTitles) -> list[Block]:
    """Returns a table with a row for each configuration, superseded ones included."""
    rows_by_configuration: dict[str, list[Cell]] = {}
    for leaderboard in leaderboards:
        sorted_runs = sorted(
            _list_shown_runs(leaderboard),
            key=lambda run: (run.label, run.configuration_id, run.seed),
        )
        runs_by_configuration = group_by(sorted_runs, lambda run: run.configuration_id)
        for configuration_id, runs in runs_by_configuration.items():
            row: list[Cell] = [
                RichCell(
                    format_run_label(runs[0], leaderboard), anchor_id=get_runs_anchor_id(runs[0])
                ),
                titles.format_title(leaderboard),
                runs[0].data.scored_on,
                " ".join(run.id for run in runs),
            ]
            # External predictions can be on several leaderboards, and are listed under the first.
            rows_by_configuration.setdefault(configuration_id, row)
    if not rows_by_configuration:
        return []
    note = "Each configuration's runs, in seed order. In MLflow, a run's id is the tag harness.id."
    columns = READER_COLUMN, "Leaderboard", "Scored on", "Run ids"
    table = Table(columns, rows_by_configuration.values(), name="runs", caption=note)
    return [Heading(2, "Runs", is_collapsed=True), note, table]
