"""The output of `harness compare`."""

from collections.abc import Sequence

from harness.analysis.error_analysis import Outcome
from harness.analysis.pairwise import Disagreement, PairwiseComparison
from harness.analysis.recipes import RecipeDifferences
from harness.analysis.run_groups import RunGroup
from harness.config.formatting import format_settings
from harness.report.document import Block, Column, Heading, Row, Table, create_numeric_column
from harness.report.formatting import (
    READER_COLUMN,
    SINGLE_SEED_NOTE,
    SLICE_DIMENSION_NAMES,
    build_score_cells,
    build_verdict_cell,
    format_estimate,
    format_slice_name,
)

_MAX_EXAMPLE_CHARS = 70
_OUTCOME_NAMES = {
    Outcome.BOTH: "Both",
    Outcome.ONLY_A: "Only A",
    Outcome.ONLY_B: "Only B",
    Outcome.NEITHER: "Neither",
}


def _build_side_row(side: str, group: RunGroup, recipe_differences: RecipeDifferences) -> Row:
    run = group.first_run
    return {
        Column("Side"): side,
        READER_COLUMN: run.label,
        Column("Budget"): run.budget,
        **build_score_cells(group),
        Column("Earlier recipe"): format_settings(dict(recipe_differences.get(run.id, {}))),
    }


def _build_outcome_blocks(comparison: PairwiseComparison) -> list[Block]:
    question_count = sum(comparison.outcome_counts.values())
    rows = [
        [_OUTCOME_NAMES[outcome], f"{count:,}", f"{count / question_count:.1%}"]
        for outcome, count in comparison.outcome_counts.items()
    ]
    columns = map(create_numeric_column, ("Questions", "Fraction"))
    blocks: list[Block] = [Table(["Exact match", *columns], rows)]
    runs_a = comparison.group_a.runs
    runs_b = comparison.group_b.runs
    if max(len(runs_a), len(runs_b)) > 1:
        blocks.append(
            f"These counts and the examples are of seed {runs_a[0].seed} of A and seed "
            f"{runs_b[0].seed} of B."
        )
    return blocks


def _build_slice_tables(comparison: PairwiseComparison) -> list[Block]:
    columns = [create_numeric_column(name) for name in ("Questions", "F1 of A", "F1 of B", "A - B")]
    tables: list[Block] = []
    for dimension, slices in comparison.slices.items():
        rows = []
        for question_slice in slices:
            f1_a = question_slice.compute_f1(comparison.group_a)
            f1_b = question_slice.compute_f1(comparison.group_b)
            name = format_slice_name(question_slice)
            count = f"{question_slice.question_count:,}"
            rows.append([name, count, f"{f1_a:.1f}", f"{f1_b:.1f}", f"{f1_a - f1_b:+.1f}"])
        tables.append(Table([SLICE_DIMENSION_NAMES[dimension], *columns], rows))
    return tables


def _build_disagreement_table(disagreements: Sequence[Disagreement]) -> Table:
    rows = []
    for example in disagreements:
        texts = example.question, example.gold_answer, example.answer_a, example.answer_b
        rows.append([text[:_MAX_EXAMPLE_CHARS] for text in texts])
    return Table(["Question", "Gold", "A", "B"], rows)


def build_pairwise_section(
    comparison: PairwiseComparison, recipe_differences: RecipeDifferences
) -> list[Block]:
    """Returns both sides' scores, their difference overall and by slice, and example questions."""
    difference = comparison.f1_difference
    side_rows = [
        _build_side_row("A", comparison.group_a, recipe_differences),
        _build_side_row("B", comparison.group_b, recipe_differences),
    ]
    interval = format_estimate(difference, signed=True, decimal_places=2)
    blocks: list[Block] = [
        Table.from_rows(side_rows),
        f"A - B = {interval} F1 (95%): {build_verdict_cell(difference)}.",
    ]
    if difference.seed_count == 1:
        blocks.append(SINGLE_SEED_NOTE)
    blocks += _build_outcome_blocks(comparison)
    blocks += _build_slice_tables(comparison)
    if comparison.disagreements:
        blocks.append(Heading(3, "Largest differences"))
        blocks.append(_build_disagreement_table(comparison.disagreements))
    return blocks
