"""Tables in the layout that papers use for a scoring protocol. `datasets.toml` defines them."""

from collections.abc import Iterable, Sequence

from harness.analysis.leaderboards import Leaderboard
from harness.analysis.run_groups import RunGroup
from harness.report.document import Block, Cell, Column, Heading, Table, create_score_column
from harness.report.formatting import MISSING_VALUE, build_number_cell, link_to_runs, slugify
from harness.report.resources import load_resource
from harness.report.titles import LeaderboardTitles


def _build_row(group: RunGroup, leaderboard_title: str, score_names: Iterable[str]) -> list[Cell]:
    scores = map(group.compute_mean_score, score_names)
    return [
        link_to_runs(group, group.first_run.label),
        leaderboard_title,
        *(build_number_cell(score, decimal_places=2) or MISSING_VALUE for score in scores),
    ]


def build_protocol_sections(
    leaderboards: Sequence[Leaderboard], titles: LeaderboardTitles
) -> list[Block]:
    """Returns a section for each protocol that has a table layout and ranked runs."""
    blocks: list[Block] = []
    for protocol, layout in load_resource("datasets.toml")["protocol_tables"].items():
        rows = [
            _build_row(group, titles.format_title(leaderboard), layout.values())
            for leaderboard in leaderboards
            for group in leaderboard.listed_groups
            if group.question_set.rules == protocol
        ]
        if rows:
            domain_column = Column("Domain", is_partition=True)
            columns = [Column("Model"), domain_column, *map(create_score_column, layout)]
            caption = f"Dev scores on {protocol}: the mean over seeds."
            table = Table(columns, rows, name=slugify(protocol), caption=caption)
            blocks += [Heading(2, protocol, is_collapsed=True), table]
    return blocks
