"""A study's tables and its figure."""

from collections.abc import Sequence
from functools import partial

from harness.analysis.studies import Comparison, StudyAnalysis, VariantResult
from harness.evaluation.confidence_intervals import CONFIDENCE_LEVEL, Verdict
from harness.report.document import Block, Cell, Column, Figure, Heading, Note, Row, Table
from harness.report.figures import plot_differences, plot_sweep
from harness.report.formatting import (
    READER_COLUMN,
    SINGLE_SEED_NOTE,
    UNCONVERGED_NOTE,
    append_failed_seeds,
    build_score_cells,
    describe_spread,
    join_words,
    slugify,
)
from harness.report.reader_styles import ReaderStyles
from harness.report.sections.comparisons import (
    BASELINE_COLUMN,
    COMPARISON_COLUMNS,
    SINGLE_RUN_NOTE,
    VARIANT_COLUMN,
    build_comparison_cells,
    choose_decimal_places,
    collect_baseline_names,
    format_treatment_name,
    get_compared_names,
    get_reader_name,
)
from harness.report.sections.cost import CostColumns
from harness.report.spread import Spread
from harness.report.style import ReportStyle

_MAX_PLOTTED_COMPARISONS = 40
_FOREST_PLOT_MARGIN_INCHES = 1.2
_FOREST_PLOT_ROW_INCHES = 0.28
_EQUALIZED_QUANTITIES = {"parameters": "parameter count", "flops": "training FLOPs"}


def _list_reader_names(study: StudyAnalysis) -> list[str]:
    return list(dict.fromkeys(map(get_reader_name, study.variants)))


def _build_rows(
    study: StudyAnalysis,
    variants: Sequence[VariantResult],
    comparisons: Sequence[Comparison],
    spread: Spread,
) -> list[Row]:
    """Returns a row for each of `variants`, with the comparison in which it is the treatment."""
    comparisons_by_variant = {comparison.treatment.key: comparison for comparison in comparisons}
    shows_reader = len(_list_reader_names(study)) > 1 or bool(study.reader_comparisons)
    shows_baseline = len(collect_baseline_names(comparisons)) > 1 or any(
        comparison.is_across_readers for comparison in comparisons
    )
    decimal_places = choose_decimal_places(comparisons)
    cost_columns = CostColumns(variant.group for variant in study.variants)
    # A reference has these cells too, so that its cost columns do not come before them.
    comparison_columns = [BASELINE_COLUMN, *COMPARISON_COLUMNS]
    rows: list[Row] = []
    for variant in variants:
        row: dict[Column, Cell] = {
            READER_COLUMN: get_reader_name(variant) if shows_reader else "",
            VARIANT_COLUMN: append_failed_seeds(
                variant.membership.variant_label, variant.failed_seeds
            ),
            **build_score_cells(variant.group, spread),
            **dict.fromkeys(comparison_columns, ""),
            **cost_columns.build_cells(variant.group),
        }
        if comparison := comparisons_by_variant.get(variant.key):
            _, baseline_name = get_compared_names(comparison)
            row[BASELINE_COLUMN] = baseline_name if shows_baseline else ""
            row |= build_comparison_cells(comparison, decimal_places)
        rows.append(row)
    return rows


def _build_tables(study: StudyAnalysis, *, name: str, caption: str, spread: Spread) -> list[Block]:
    """Returns one table, or two if `study` compares both variants and readers."""
    comparisons = study.variant_comparisons or study.reader_comparisons
    rows = _build_rows(study, study.variants, comparisons, spread)
    tables: list[Block] = [Table.from_rows(rows, name=name, caption=caption)]
    if study.variant_comparisons and study.reader_comparisons:
        treatments = [comparison.treatment for comparison in study.reader_comparisons]
        rows = _build_rows(study, treatments, study.reader_comparisons, spread)
        table = Table.from_rows(rows, name=f"{name}-readers", caption=caption)
        tables.append(table.select_columns(lambda column: not column.is_cost))
    return tables


def _describe_comparisons(study: StudyAnalysis) -> list[str]:
    """Returns sentences on how to read the differences of `study`, which must have some."""
    sentences = []
    differences = [comparison.difference for comparison in study.comparisons]
    reference_names = collect_baseline_names(study.variant_comparisons)
    if len(reference_names) == 1:
        sentences.append(f"Differences are relative to {reference_names.pop()}.")
    if differences[0].confidence_level > CONFIDENCE_LEVEL:
        sentences.append(
            "The study's differences have simultaneous 95% intervals (Bonferroni), with the seed "
            "variance shared among variants."
        )
    else:
        sentences.append("The difference has a 95% interval.")
    if any(difference.verdict is Verdict.NEGLIGIBLE for difference in differences):
        sentences.append(f"Negligible means within ±{differences[0].negligible_threshold:g} F1.")
    if any(comparison.is_unconverged for comparison in study.comparisons):
        sentences.append(UNCONVERGED_NOTE)
    sources = {
        comparison.treatment.membership.source
        for comparison in study.comparisons
        if comparison.published_difference
    }
    if sources:
        citation = ", ".join(sorted(sources - {""})) or "each reader's own paper"
        sentences.append(f"The published differences ({citation}) are from longer training.")
    return sentences


def _describe_method(study: StudyAnalysis, spread: Spread) -> str:
    sentences = [describe_spread(spread)]
    if len(reader_names := _list_reader_names(study)) == 1:
        sentences.insert(0, f"The reader is {reader_names[0]}.")
    if measure := study.membership.equalize:
        sentences.append(
            f"Hidden sizes are fitted to the reference's {_EQUALIZED_QUANTITIES[measure]}, "
            "within 3%."
        )
    if study.comparisons:
        sentences += _describe_comparisons(study)
    if any(len(variant.group.runs) == 1 for variant in study.variants):
        sentences.append(SINGLE_SEED_NOTE)
    return " ".join(sentences)


def _format_plot_label(comparison: Comparison, study: StudyAnalysis) -> str:
    name = format_treatment_name(comparison, study)
    _, baseline_name = get_compared_names(comparison)
    return f"{name} vs {baseline_name}" if comparison.is_across_readers else name


def _build_figure(study: StudyAnalysis, name: str, styles: ReaderStyles) -> Figure | None:
    comparisons = study.comparisons
    if not comparisons:
        return None
    if all(variant.membership.axis for variant in study.variants):
        caption = "Dev F1 with its 95% interval. Each dash is one run."
        return Figure(name, caption, partial(plot_sweep, study.variants, styles))
    if len(comparisons) > _MAX_PLOTTED_COMPARISONS:
        return None
    labels = [_format_plot_label(comparison, study) for comparison in comparisons]
    return Figure(
        name=name,
        caption="Each difference from its baseline, with its 95% interval.",
        plot=partial(plot_differences, comparisons, labels, styles),
        height_inches=_FOREST_PLOT_MARGIN_INCHES + _FOREST_PLOT_ROW_INCHES * len(comparisons),
    )


def build_study_heading(study: StudyAnalysis) -> Heading:
    """Returns `study`'s name with its command-line overrides, and its title."""
    membership = study.membership
    name = membership.study
    if membership.override_label:
        name += f" ({membership.override_label})"
    return Heading(3, name, membership.title)


def build_study_body(
    study: StudyAnalysis, leaderboard_title: str, style: ReportStyle
) -> list[Block]:
    """Returns the tables, note and figure of `study`. File names include `leaderboard_title`."""
    membership = study.membership
    name = slugify(membership.study, membership.override_label, leaderboard_title)
    method = _describe_method(study, style.spread)
    conditions = ", ".join(filter(None, [leaderboard_title, membership.override_label]))
    caption = f"{membership.title or membership.study} ({conditions}). {method}"
    blocks = _build_tables(study, name=name, caption=caption, spread=style.spread)
    cost_note = CostColumns(variant.group for variant in study.variants).format_note()
    blocks.append(Note(join_words(method, cost_note)))
    if figure := _build_figure(study, name, style.readers):
        blocks.append(figure)
    return blocks


def build_study_section(study: StudyAnalysis) -> list[Block]:
    """Returns the section on `study` for the terminal."""
    blocks = [build_study_heading(study), *build_study_body(study, "", ReportStyle())]
    if any(comparison.published_difference for comparison in study.comparisons):
        blocks.append(Note(SINGLE_RUN_NOTE))
    return blocks
