"""The results as tidy rows, for the CSV files and for `load_results`. docs/report.md lists them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.analysis.claims import judge_claim
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.studies import Comparison, StudyAnalysis
from harness.config.formatting import format_settings
from harness.records.run import ResourceUsage, RunRecord
from harness.report.contents import ReportContents

ResultRow = dict[str, object]

_SETTING_PREFIX = "setting_"  # for a setting whose name is taken by another column
_LABEL_COLUMNS = "id", "dataset", "budget", "scored_on", "reader", "changes", "recipe", "seed"
_ORIGIN_COLUMNS = "origin", "ensemble_size"
_MAIN_SCORE_COLUMNS = "exact_match", "f1"
_MACHINE_COLUMNS = "hardware", "precision", "threads"
_PROVENANCE_COLUMNS = "configuration", "data_fingerprint", "code", "older_version", "earlier_recipe"
_STUDY_COLUMNS = "dataset", "budget", "study", "reader", "variant"
_STUDY_CONDITION_COLUMNS = "study_changes", "recipe", "data_fingerprint"
_COMPARISON_COLUMNS = (
    *_STUDY_COLUMNS,
    *("reference", "seeds", "difference", "low", "high", "verdict", "paper_difference", "claim"),
    *("reference_reader", "paper_direction", "unconverged"),
    *_STUDY_CONDITION_COLUMNS,
)
_VARIANT_COLUMNS = *_STUDY_COLUMNS, "display_name", "id", "failed", *_STUDY_CONDITION_COLUMNS


class ResultTable(NamedTuple):
    columns: Sequence[str]
    rows: list[ResultRow]  # None stands for a missing value


def _format_recipe(is_earlier: bool) -> str:
    return "earlier" if is_earlier else "current"


def _build_run_row(
    run: RunRecord, contents: ReportContents, *, is_older_version: bool
) -> ResultRow:
    """Returns every column but the settings."""
    differences = contents.recipe_differences.get(run.id, {})
    row: ResultRow = {
        "id": run.id,
        "dataset": run.data.name,
        "budget": run.budget,
        "scored_on": run.data.scored_on,
        "reader": run.reader,
        "changes": format_settings(run.overrides),
        "recipe": _format_recipe(bool(differences)),
        "seed": run.seed,
        "origin": run.origin,
        "ensemble_size": max(len(run.members), 1),
        "configuration": run.configuration_id,
        "data_fingerprint": run.data.fingerprint,
        "code": run.reader_version,
        "older_version": is_older_version,
        "earlier_recipe": format_settings(dict(differences)),
    }
    machine = {name: getattr(run.machine, name) for name in _MACHINE_COLUMNS}
    return run.scores | dict(run.cost) | machine | row


def build_run_table(contents: ReportContents) -> ResultTable:
    """Returns a row for each run, with a column for each score, cost and setting."""
    runs = contents.list_runs()
    older_run_ids = {
        run.id
        for leaderboard in contents.leaderboards
        for run in leaderboard.runs
        if leaderboard.is_older_version(run)
    }
    other_scores = {name for run in runs for name in run.scores} - set(_MAIN_SCORE_COLUMNS)
    fixed_columns = dict.fromkeys(
        [
            *_LABEL_COLUMNS,
            *_ORIGIN_COLUMNS,
            *_MAIN_SCORE_COLUMNS,
            *sorted(other_scores),
            *ResourceUsage.model_fields,
            *_MACHINE_COLUMNS,
            *_PROVENANCE_COLUMNS,
        ]
    )
    rows = []
    setting_columns = set()
    for run in runs:
        row = _build_run_row(run, contents, is_older_version=run.id in older_run_ids)
        # The differences include the values of settings that were added after the run.
        settings = {**contents.recipe_differences.get(run.id, {}), **run.settings}
        for name, value in settings.items():
            is_taken = name in fixed_columns or name.startswith(_SETTING_PREFIX)
            column = _SETTING_PREFIX + name if is_taken else name
            setting_columns.add(column)
            row[column] = value
        rows.append(row)
    return ResultTable([*fixed_columns, *sorted(setting_columns)], rows)


def _iter_studies(contents: ReportContents) -> Iterator[tuple[StudyAnalysis, ResultRow]]:
    """Yields each study with the columns that are equal in all of its rows."""
    for leaderboard in contents.leaderboards:
        for study in leaderboard.studies:
            yield study, _build_study_cells(study, leaderboard)


def _build_study_cells(study: StudyAnalysis, leaderboard: Leaderboard) -> ResultRow:
    return {
        "dataset": leaderboard.dataset_name,
        "budget": leaderboard.budget,
        "study": study.membership.study,
        "study_changes": study.membership.override_label,
        "recipe": _format_recipe(leaderboard.is_earlier_recipe),
        "data_fingerprint": leaderboard.dataset_fingerprint,
    }


def _build_comparison_cells(comparison: Comparison) -> ResultRow:
    difference = comparison.difference
    has_interval = math.isfinite(difference.margin)
    published = comparison.published_difference
    status = judge_claim(comparison)
    return {
        "reader": comparison.treatment.group.first_run.reader,
        "variant": comparison.treatment.membership.variant,
        "reference": comparison.baseline.membership.variant,
        "seeds": difference.seed_count,
        "difference": difference.value,
        "low": difference.low if has_interval else None,
        "high": difference.high if has_interval else None,
        "verdict": difference.verdict.value if difference.verdict else None,
        "paper_difference": published.f1 if published else None,
        "claim": status.value if status else None,
        "reference_reader": comparison.baseline.group.first_run.reader,
        "paper_direction": published.expect if published else None,
        "unconverged": comparison.is_unconverged,
    }


def build_comparison_table(contents: ReportContents) -> ResultTable:
    """Returns a row for each comparison of each study. Differences are in F1 points."""
    rows = [
        study_cells | _build_comparison_cells(comparison)
        for study, study_cells in _iter_studies(contents)
        for comparison in study.comparisons
    ]
    return ResultTable(_COMPARISON_COLUMNS, rows)


def build_variant_table(contents: ReportContents) -> ResultTable:
    """Returns a row for each run of each variant of each study. Studies can share a run."""
    rows: list[ResultRow] = [
        {
            **study_cells,
            "reader": run.reader,
            "variant": variant.membership.variant,
            "display_name": variant.membership.variant_label,
            "id": run.id,
            "failed": run.seed in variant.failed_seeds,
        }
        for study, study_cells in _iter_studies(contents)
        for variant in study.variants
        for run in variant.group.runs
    ]
    return ResultTable(_VARIANT_COLUMNS, rows)
