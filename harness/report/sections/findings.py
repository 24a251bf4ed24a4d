"""What a study found, in one sentence."""

from collections.abc import Sequence

from harness.analysis.grouping import group_by
from harness.analysis.highlights import is_significant
from harness.analysis.studies import Comparison, StudyAnalysis
from harness.evaluation.confidence_intervals import Verdict
from harness.report.formatting import UNCONVERGED_MARK, format_count, format_estimate
from harness.report.sections.comparisons import (
    choose_decimal_places,
    collect_baseline_names,
    format_treatment_name,
    get_compared_names,
)

_MAX_NAMED_DIFFERENCES = 3
_MAX_NAMED_CHARS = 90  # fewer differences are named if their text is longer than this


def _format_difference(comparison: Comparison, study: StudyAnalysis, *, has_baseline: bool) -> str:
    decimal_places = choose_decimal_places(study.comparisons)
    estimate = format_estimate(comparison.difference, signed=True, decimal_places=decimal_places)
    text = f"{format_treatment_name(comparison, study)}: {estimate}"
    _, baseline_name = get_compared_names(comparison)
    return f"{text} vs {baseline_name}" if has_baseline else text


def _format_verdict_counts(comparisons: Sequence[Comparison]) -> str:
    comparisons_by_verdict = group_by(comparisons, lambda item: item.difference.verdict)
    return ", ".join(
        f"{len(comparisons_by_verdict[verdict])} {verdict.value if verdict else 'with one seed'}"
        for verdict in (*Verdict, None)
        if verdict in comparisons_by_verdict
    )


def _describe_significant(comparisons: Sequence[Comparison], study: StudyAnalysis) -> str:
    """Names as many significant `comparisons` as fit, in order, and counts the rest."""
    baseline_names = collect_baseline_names(comparisons)
    has_several_baselines = len(baseline_names) > 1
    named = list(filter(is_significant, comparisons))[:_MAX_NAMED_DIFFERENCES]
    texts = [_format_difference(item, study, has_baseline=has_several_baselines) for item in named]
    while len(texts) > 1 and sum(map(len, texts)) > _MAX_NAMED_CHARS:
        texts.pop()
        named.pop()
    text = "; ".join(texts)
    if not has_several_baselines:
        text += f" vs {min(baseline_names)}"
    if others := [item for item in comparisons if all(item is not other for other in named)]:
        text += f". Others: {_format_verdict_counts(others)}"
    return f"{text}."


def describe_finding(study: StudyAnalysis) -> str:
    """Returns the largest significant differences of `study`, and a count of its other verdicts."""
    comparisons = sorted(
        study.variant_comparisons or study.reader_comparisons,
        key=lambda comparison: -abs(comparison.difference.value),
    )
    if not comparisons:
        return f"{format_count(len(study.variants), 'variant')}, with nothing to compare."
    verdicts = {comparison.difference.verdict for comparison in comparisons}
    largest = _format_difference(comparisons[0], study, has_baseline=True)
    if any(map(is_significant, comparisons)):
        text = _describe_significant(comparisons, study)
    elif verdicts == {Verdict.NEGLIGIBLE}:
        threshold = comparisons[0].difference.negligible_threshold
        text = f"negligible: every difference is within ±{threshold:g}."
    elif verdicts == {None}:
        text = f"no verdict with one seed. The largest is {largest}."
    elif len(comparisons) == 1:
        text = f"{largest}, not resolved."
    else:
        text = f"{_format_verdict_counts(comparisons)}. The largest is {largest}."
    is_unconverged = any(comparison.is_unconverged for comparison in comparisons)
    return text + UNCONVERGED_MARK if is_unconverged else text
