"""The text of values that several sections show."""

import math
import re
from collections.abc import Sequence

from harness.analysis.leaderboards import Leaderboard, is_external
from harness.analysis.question_slices import LengthBucket, QuestionSlice, SliceDimension
from harness.analysis.run_groups import Metric, RunGroup
from harness.evaluation.confidence_intervals import IntervalEstimate, Verdict
from harness.records.run import RunRecord
from harness.report.document import (
    Cell,
    Column,
    RichCell,
    Row,
    create_score_column,
)
from harness.report.spread import Spread
from harness.report.titles import SHORT_HASH_LENGTH

MISSING_VALUE = "–"
SINGLE_SEED_NOTE = (
    "With one seed, the seed variance is unknown: the interval covers only the sampling of "
    "passages, and there is no verdict."
)
UNCONVERGED_MARK = "†"
UNCONVERGED_NOTE = (
    f"{UNCONVERGED_MARK} Learning curves still rising: more training may change this."
)
# These are also keys in the output of `harness compare --json`.
SLICE_DIMENSION_NAMES = {
    SliceDimension.QUESTION_TYPE: "Question type",
    SliceDimension.ANSWER_LENGTH: "Answer length (words)",
    SliceDimension.PASSAGE_LENGTH: "Passage length (words)",
}
READER_COLUMN = Column("Reader")
SEEDS_COLUMN = Column("Seeds", is_numeric=True, is_condition=True)

_SI_PREFIXES = "", "k", "M", "G", "T", "P", "E", "Z"
_MAX_SLUG_LENGTH = 100
_MAX_DURATION_VALUE = 100  # from here on, a duration is shown in the next larger unit


def join_words(*words: str) -> str:
    """Returns the non-empty `words`, separated by spaces."""
    return " ".join(word for word in words if word)


def format_count(count: int, noun: str) -> str:
    """Returns `count` with the singular or the regular plural of `noun`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_quantity(value: float) -> str:
    """Returns `value` to three significant digits with an SI prefix, such as `2.21M`."""
    rounded = float(f"{value:.3g}")
    exponent = min(int(math.log10(max(rounded, 1)) // 3), len(_SI_PREFIXES) - 1)
    if exponent == 0:
        return f"{rounded:g}"
    return f"{rounded / 1000**exponent:#.3g}".removesuffix(".") + _SI_PREFIXES[exponent]


def slugify(*words: str) -> str:
    """Returns a file name stem made of `words`: lowercase letters, digits and hyphens."""
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-")[:_MAX_SLUG_LENGTH]


def format_duration(seconds: float) -> str:
    """Returns a duration such as `42 s`, `7.5 min` or `2.1 h`."""
    if seconds < _MAX_DURATION_VALUE:
        return f"{seconds:.0f} s"
    minutes = seconds / 60
    return f"{minutes:.1f} min" if minutes < _MAX_DURATION_VALUE else f"{minutes / 60:.1f} h"


def format_estimate(
    estimate: IntervalEstimate, *, signed: bool = False, decimal_places: int = 1
) -> str:
    """Returns `value ± margin`, or only the value if the margin is infinite."""
    value = f"{estimate.value:{'+' if signed else ''}.{decimal_places}f}"
    if not math.isfinite(estimate.margin):
        return value
    return f"{value} ± {estimate.margin:.{decimal_places}f}"


def build_verdict_cell(difference: IntervalEstimate, *, is_unconverged: bool = False) -> RichCell:
    """Returns the verdict. Its hint says what an unresolved `difference` needs."""
    verdict = difference.verdict.value if difference.verdict else "no verdict"
    hint = ""
    if difference.verdict is Verdict.NOT_RESOLVED:
        seed_count = difference.required_seed_count
        hint = f"needs about {seed_count} seeds" if seed_count else "needs more passages"
    mark = UNCONVERGED_MARK if is_unconverged else ""
    return RichCell(verdict + mark, hint=hint, category=verdict)


def format_run_label(run: RunRecord, leaderboard: Leaderboard) -> str:
    """Returns `run`'s label, marked if it is external or of an older version on `leaderboard`."""
    if is_external(run):
        return f"{run.label} (external predictions)"
    if leaderboard.is_older_version(run):
        return f"{run.label} (older version {run.reader_version[:SHORT_HASH_LENGTH]})"
    return run.label


def append_failed_seeds(label: str, failed_seeds: Sequence[int]) -> str:
    """Returns `label`, followed by the `failed_seeds` if there are any."""
    if not failed_seeds:
        return label
    noun = "seed" if len(failed_seeds) == 1 else "seeds"
    return f"{label} ({noun} {', '.join(map(str, failed_seeds))} failed to learn)"


def describe_spread(spread: Spread) -> str:
    """Returns a sentence that says what follows the ± of a score."""
    if spread is Spread.STD:
        return "Scores are the mean ± standard deviation over seeds, or one seed's score."
    return "Scores are the mean over seeds, with 95% intervals."


def format_slice_name(question_slice: QuestionSlice) -> str:
    """Returns a question type, or a range of lengths such as `2`, `3–4` or `8+`."""
    if not isinstance(question_slice.category, LengthBucket):
        return question_slice.category
    start, stop = question_slice.category
    if stop is None:
        return f"{start}+"
    return str(start) if stop == start + 1 else f"{start}–{stop - 1}"


def get_runs_anchor_id(run: RunRecord) -> str:
    """Returns the id of the run index's row for `run`'s configuration."""
    return f"runs-{run.configuration_id}"


def link_to_runs(group: RunGroup, text: str, value: float | None = None) -> RichCell:
    """Returns a cell with `text` and `value` that links to `group`'s row in the run index."""
    return RichCell(text, value=value, link_id=get_runs_anchor_id(group.first_run))


def build_number_cell(score: float | None, decimal_places: int = 1) -> Cell:
    """Returns `score`, or an empty cell for None. Scores that look equal have equal values."""
    if score is None:
        return ""
    return RichCell(f"{score:.{decimal_places}f}", value=round(score, decimal_places))


def build_score_cell(group: RunGroup, metric: Metric, spread: Spread) -> RichCell:
    """Returns `group`'s mean of `metric` with its `spread`, linked to its runs."""
    estimate = group.f1 if metric == "f1" else group.exact_match
    if spread is Spread.INTERVAL:
        text = format_estimate(estimate)
    elif len(group.runs) == 1:
        text = f"{estimate.value:.1f}"
    else:
        deviation = group.get_score_matrix(metric).mean(1).std(ddof=1)
        text = f"{estimate.value:.1f} ± {deviation:.1f}"
    return link_to_runs(group, text, round(estimate.value, 1))


def build_score_cells(group: RunGroup, spread: Spread = Spread.INTERVAL) -> Row:
    """Returns `group`'s seed count, exact match and F1."""
    return {
        SEEDS_COLUMN: str(len(group.runs)),
        create_score_column("EM"): build_score_cell(group, "exact_match", spread),
        create_score_column("F1"): build_score_cell(group, "f1", spread),
    }
