"""The names and cells of a comparison, for study tables, the claims and the summary."""

from collections.abc import Sequence

from harness.analysis.claims import judge_claim
from harness.analysis.studies import Comparison, StudyAnalysis, VariantResult
from harness.records.study_membership import PublishedResult
from harness.report.document import Cell, Column, RichCell, Row, create_numeric_column
from harness.report.formatting import build_verdict_cell, format_estimate, join_words, link_to_runs

VARIANT_COLUMN = Column("Variant", is_condition=True)
BASELINE_COLUMN = Column("Baseline", is_condition=True)
COMPARISON_COLUMNS = (
    create_numeric_column("Δ F1"),
    Column("Verdict"),
    create_numeric_column("Published Δ"),
    Column("Claim"),
)
SINGLE_RUN_NOTE = "The papers' figures are single runs, with no interval of their own."


def get_reader_name(variant: VariantResult) -> str:
    """Returns the name under which the study ran `variant`'s reader."""
    return variant.membership.group or variant.group.first_run.reader


def get_compared_names(comparison: Comparison) -> tuple[str, str]:
    """Returns the names of the treatment and the baseline: two readers, or two variants."""
    treatment = comparison.treatment.membership
    baseline = comparison.baseline.membership
    if comparison.is_across_readers:
        return treatment.group, baseline.group
    return treatment.variant_label, baseline.variant_label


def collect_baseline_names(comparisons: Sequence[Comparison]) -> set[str]:
    """Returns the distinct names of the baselines of `comparisons`."""
    return {baseline_name for _, baseline_name in map(get_compared_names, comparisons)}


def format_treatment_name(comparison: Comparison, study: StudyAnalysis) -> str:
    """Returns the treatment's reader, its variant, or both if `study` varies both."""
    membership = comparison.treatment.membership
    has_several_readers = len({variant.membership.group for variant in study.variants}) > 1
    has_several_variants = len({variant.membership.variant for variant in study.variants}) > 1
    if has_several_variants and (has_several_readers or comparison.is_across_readers):
        return join_words(membership.group, membership.variant_label)
    treatment_name, _ = get_compared_names(comparison)
    return treatment_name


def choose_decimal_places(comparisons: Sequence[Comparison]) -> int:
    """Returns 2 if every interval lies within ±1 F1, and otherwise 1."""
    bounds = [
        abs(comparison.difference.value) + comparison.difference.margin
        for comparison in comparisons
    ]
    return 2 if max(bounds, default=1) < 1 else 1


def _format_published_difference(published: PublishedResult | None) -> str:
    if published is None:
        return ""
    return str(published.expect) if published.f1 is None else f"{published.f1:+.1f}"


def build_comparison_cells(comparison: Comparison, decimal_places: int) -> Row:
    """Returns the measured difference, its verdict, the published one, and the claim's status."""
    difference = comparison.difference
    text = format_estimate(difference, signed=True, decimal_places=decimal_places)
    status = judge_claim(comparison)
    cells: list[Cell] = [
        link_to_runs(comparison.treatment.group, text),
        build_verdict_cell(difference, is_unconverged=comparison.is_unconverged),
        _format_published_difference(comparison.published_difference),
        RichCell(status.value, category=status.value) if status else "",
    ]
    return dict(zip(COMPARISON_COLUMNS, cells, strict=True))
