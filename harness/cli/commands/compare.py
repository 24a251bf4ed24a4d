"""`harness compare`."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from harness.cli.options import (
    BudgetFilterOption,
    ColumnOption,
    DatasetFilterOption,
    JsonOption,
    MergeRepeatsOption,
    SheetOption,
    create_read_options,
    validate_output_path,
)
from harness.cli.output import command_output
from harness.data.formats.options import ReadOptions
from harness.errors import UserError
lazy from harness.analysis.error_analysis import (
    QuestionComparison,
    StoredPredictions,
    compare_questions,
)
lazy from harness.analysis.pairwise import PairwiseComparison, compare_pair
lazy from harness.analysis.passages import find_passages, read_passages
lazy from harness.analysis.recipes import find_recipe_differences
lazy from harness.analysis.run_groups import RunGroup
lazy from harness.evaluation.confidence_intervals import IntervalEstimate
lazy from harness.experiments.run_scoring import load_run_predictions
lazy from harness.report.formatting import SLICE_DIMENSION_NAMES, format_slice_name
lazy from harness.report.question_export import validate_question_file_suffix, write_question_file
lazy from harness.report.sections.pairwise import build_pairwise_section
lazy from harness.tracking.run_lookup import resolve_run_names
lazy from harness.tracking.store import RunStore

_RUN_HELP = "A run's id, or a variant's name such as 'smarnet hops=3'."
_OUT_HELP = "Write every question with both predictions to a .csv, .tsv, .jsonl or .json file."
_DATA_HELP = "The file that the runs were scored on, if its passages are not in the cache."


def _serialize_group(group: RunGroup) -> dict[str, Any]:
    run_ids = [run.id for run in group.runs]
    return {"name": group.first_run.label, "runs": run_ids, "f1": group.f1.value}


def _serialize_difference(difference: IntervalEstimate) -> dict[str, Any]:
    bounds = [difference.value - difference.margin, difference.value + difference.margin]
    return {
        "difference": difference.value,
        "interval": bounds if math.isfinite(difference.margin) else None,
        "verdict": difference.verdict,
        "seeds_needed": difference.required_seed_count
        if difference.verdict == "not resolved"
        else None,
    }


def _serialize_comparison(comparison: PairwiseComparison) -> dict[str, Any]:
    return {
        "a": _serialize_group(comparison.group_a),
        "b": _serialize_group(comparison.group_b),
        "f1": _serialize_difference(comparison.f1_difference),
        "exact_match": _serialize_difference(comparison.exact_match_difference),
        "correct": dict(comparison.outcome_counts),
        "slices": {
            SLICE_DIMENSION_NAMES[dimension]: [
                {
                    "part": format_slice_name(question_slice),
                    "questions": question_slice.question_count,
                    "a": question_slice.compute_f1(comparison.group_a),
                    "b": question_slice.compute_f1(comparison.group_b),
                }
                for question_slice in slices
            ]
            for dimension, slices in comparison.slices.items()
        },
        "examples": [
            {
                "id": example.question_id,
                "question": example.question,
                "gold": example.gold_answer,
                "a": example.answer_a,
                "b": example.answer_b,
            }
            for example in comparison.disagreements
        ],
    }


def _require_predictions(group: RunGroup, stored: StoredPredictions | None) -> StoredPredictions:
    if stored is None:
        raise UserError(
            f"--out needs the predictions of run {group.first_run.id} ({group.first_run.label}), "
            "but an imported run has only its scores"
        )
    return stored


def _list_questions(
    comparison: PairwiseComparison,
    *,
    predictions_a: StoredPredictions | None,
    predictions_b: StoredPredictions | None,
    data_path: Path | None,
    read_options: ReadOptions,
) -> list[QuestionComparison]:
    group_a = comparison.group_a
    group_b = comparison.group_b
    predictions_a = _require_predictions(group_a, predictions_a)
    predictions_b = _require_predictions(group_b, predictions_b)
    gold_answers, _ = predictions_a
    if data_path:
        passages = read_passages(data_path, read_options, gold_answers)
    else:
        passages = find_passages([group_a.first_run.data, group_b.first_run.data], gold_answers)
    return compare_questions(
        group_a,
        group_b,
        predictions_a=predictions_a,
        predictions_b=predictions_b,
        passages=passages,
    )


def compare(
    name_a: Annotated[str, Argument(metavar="a", help=_RUN_HELP)],
    name_b: Annotated[str, Argument(metavar="b", help=_RUN_HELP)],
    dataset: DatasetFilterOption = None,
    budget: BudgetFilterOption = None,
    output_path: Annotated[Path | None, Option("--out", help=_OUT_HELP)] = None,
    data_path: Annotated[Path | None, Option("--data", help=_DATA_HELP)] = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Test whether A is better than B, and show where they differ."""
    if output_path:
        validate_output_path(output_path, data_path)
        validate_question_file_suffix(output_path)
    elif data_path:
        raise UserError("--data supplies the passages of --out, so it needs --out")
    read_options = create_read_options(columns, sheet=sheet, merge_repeats=merge_repeats)
    with command_output(as_json) as result:
        store = RunStore()
        runs_a, runs_b = resolve_run_names(store, [name_a, name_b], dataset, budget)
        question_sets = store.load_question_sets([runs_a[0], runs_b[0]])
        predictions_a = load_run_predictions(store, runs_a[0])
        predictions_b = load_run_predictions(store, runs_b[0])
        comparison = compare_pair(
            RunGroup.from_runs(runs_a, question_sets),
            RunGroup.from_runs(runs_b, question_sets),
            predictions_a=predictions_a,
            predictions_b=predictions_b,
        )
        result.data = _serialize_comparison(comparison)
        if not as_json:  # resolving the recipes imports the readers, which takes seconds
            recipe_differences = find_recipe_differences([*runs_a, *runs_b])
            result.blocks = build_pairwise_section(comparison, recipe_differences)
        if output_path:
            questions = _list_questions(
                comparison,
                predictions_a=predictions_a,
                predictions_b=predictions_b,
                data_path=data_path,
                read_options=read_options,
            )
            write_question_file(output_path, questions)
            result.blocks.append(f"Wrote {len(questions):,} questions to {output_path}.")
