"""Each reader's F1 by question type, answer length and passage length."""

from collections.abc import Sequence

from harness.analysis.question_slices import build_question_slices
from harness.analysis.run_groups import RunGroup
from harness.report.document import Block, Table, create_score_column
from harness.report.formatting import (
    SLICE_DIMENSION_NAMES,
    build_number_cell,
    format_slice_name,
    link_to_runs,
    slugify,
)


def build_slice_tables(groups: Sequence[RunGroup], leaderboard_title: str) -> list[Block]:
    """Returns a table for each dimension, with a row for each of `groups`."""
    tables: list[Block] = []
    for dimension, slices in build_question_slices(groups[0].question_set).items():
        dimension_name = SLICE_DIMENSION_NAMES[dimension]
        columns = [
            create_score_column(f"{format_slice_name(item)} ({item.question_count:,})")
            for item in slices
        ]
        rows = [
            [
                link_to_runs(group, group.first_run.label),
                *(build_number_cell(item.compute_f1(group)) for item in slices),
            ]
            for group in groups
        ]
        caption = (
            f"Dev F1 by {dimension_name.lower()}, with the number of questions in parentheses "
            f"({leaderboard_title})."
        )
        name = slugify(dimension.name, leaderboard_title)
        tables.append(Table([dimension_name, *columns], rows, name=name, caption=caption))
    return tables
