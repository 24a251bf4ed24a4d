"""A leaderboard's tables: its ranking, and the rows that do not share its ranks."""

from collections.abc import Sequence

from harness.analysis.leaderboards import Leaderboard, is_external
from harness.analysis.run_groups import RunGroup
from harness.analysis.training_diagnostics import find_failed_seeds
from harness.report.document import (
    Block,
    Note,
    Row,
    Table,
    create_numeric_column,
    create_score_column,
)
from harness.report.formatting import (
    READER_COLUMN,
    SINGLE_SEED_NOTE,
    append_failed_seeds,
    build_number_cell,
    build_score_cells,
    describe_spread,
    format_run_label,
    join_words,
    slugify,
)
from harness.report.sections.cost import CostColumns
from harness.report.spread import Spread

_RANK_COLUMN = create_numeric_column("#")
_OPTIONAL_SCORE_COLUMNS = {
    "answerable_f1": create_score_column("Answerable F1"),
    "unanswerable_f1": create_score_column("Unanswerable F1"),
}


def _build_rows(
    groups: Sequence[RunGroup], leaderboard: Leaderboard, spread: Spread
) -> tuple[list[Row], Note]:
    """Returns a row for each of `groups`, and a note on how to read them."""
    cost_columns = CostColumns(groups, has_throughput=True)
    rows: list[Row] = []
    for group in groups:
        run = group.first_run
        label = append_failed_seeds(format_run_label(run, leaderboard), find_failed_seeds(group))
        optional_scores = {
            column: build_number_cell(group.compute_mean_score(name))
            for name, column in _OPTIONAL_SCORE_COLUMNS.items()
        }
        published_f1 = str(run.published.f1) if run.published else ""
        rows.append(
            {
                READER_COLUMN: label,
                **build_score_cells(group, spread),
                **optional_scores,
                create_numeric_column("Published F1"): published_f1,
                **cost_columns.build_cells(group),
            }
        )
    sentences = [describe_spread(spread)]
    if spread is Spread.INTERVAL and any(len(group.runs) == 1 for group in groups):
        sentences.append(SINGLE_SEED_NOTE)
    if any(group.first_run.settings.get("excerpts") for group in groups):
        sentences.append("Throughput counts a question on an excerpt as one question.")
    return rows, Note(join_words(*sentences, cost_columns.format_note()))


def build_ranking_table(leaderboard: Leaderboard, title: str, spread: Spread) -> list[Block]:
    """Returns the table of `leaderboard.ranking`, and a note on how to read it."""
    rows, note = _build_rows(leaderboard.ranking, leaderboard, spread)
    ranked_rows = [
        {_RANK_COLUMN: "" if is_external(group.first_run) else str(rank), **row}
        for rank, (group, row) in enumerate(zip(leaderboard.ranking, rows, strict=True), 1)
    ]
    caption = f"Readers at their own recipes, on the dev set ({title}). {describe_spread(spread)}"
    return [Table.from_rows(ranked_rows, name=slugify("ranking", title), caption=caption), note]


def build_unranked_table(leaderboard: Leaderboard, title: str, spread: Spread) -> list[Block]:
    """Returns the table of `leaderboard.unranked_groups`, and a note on how to read it."""
    rows, note = _build_rows(leaderboard.unranked_groups, leaderboard, spread)
    caption = f"Other recipes and versions, on the dev set ({title}). {describe_spread(spread)}"
    return [Table.from_rows(rows, name=slugify("other-recipes", title), caption=caption), note]
