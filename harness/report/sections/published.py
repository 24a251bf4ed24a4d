"""Scores from the literature, from `published.toml`."""

from collections.abc import Iterable, Mapping
from typing import Any

from harness.analysis.leaderboards import Leaderboard
from harness.report.document import Block, Column, Heading, RichCell, Table, create_score_column
from harness.report.resources import load_resource


def _build_table(table: Mapping[str, Any], published: Mapping[str, Any]) -> Table:
    text_count = table["text_columns"]
    model_name, *partition_names = table["columns"][:text_count]
    columns = [
        Column(model_name),
        *(Column(name, is_partition=True) for name in partition_names),
        *map(create_score_column, table["columns"][text_count:]),
    ]
    rows = []
    for row in table["rows"]:
        scores = row[text_count:]
        if row[0] not in published["unranked_rows"]:
            scores = [RichCell(score, value=float(score)) for score in scores]
        rows.append([*row[:text_count], *scores])
    caption = f"{table['title']}. {published['note']}"
    return Table(columns, rows, name=f"published-{table['name']}", caption=caption)


def build_published_section(leaderboards: Iterable[Leaderboard]) -> list[Block]:
    """Returns the published tables, if `leaderboards` has a run on one of their data sets."""
    published = load_resource("published.toml")
    dataset_names = {run.data.name for leaderboard in leaderboards for run in leaderboard.runs}
    if dataset_names.isdisjoint(published["datasets"]):
        return []
    blocks: list[Block] = [Heading(2, "Published scores", is_collapsed=True), published["note"]]
    for table in published["tables"]:
        blocks += [Heading(3, table["title"]), _build_table(table, published)]
    return blocks
