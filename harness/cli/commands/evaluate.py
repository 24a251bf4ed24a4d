"""`harness evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from harness.cli.options import (
    BlankAnswersOption,
    BudgetFilterOption,
    ColumnOption,
    DatasetFilterOption,
    DeviceOption,
    FilePathOption,
    JsonOption,
    MergeRepeatsOption,
    ReaderFileOption,
    RulesOption,
    SheetOption,
    create_read_options,
    parse_key_value_pairs,
)
from harness.cli.output import command_output
lazy from harness.analysis.run_groups import select_current_run_groups
lazy from harness.experiments.transfer_evaluation import evaluate_runs
lazy from harness.records.run import RunRecord
lazy from harness.report.sections.transfer import build_transfer_table
lazy from harness.tracking.run_lookup import resolve_run_names
lazy from harness.tracking.store import RunStore


def _serialize_evaluation(run: RunRecord, rules: str) -> dict[str, Any]:
    return {
        "id": run.id,
        "reader": run.label,
        "seed": run.seed,
        "set": run.data.scored_on,
        "rules": rules,
        **run.scores,
    }


def evaluate(
    run_names: Annotated[str, Argument(metavar="run", help="An id or a name, or several as a,b.")],
    files: Annotated[list[Path], Argument(help="Data files with gold answers.")],
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    blank_answers: BlankAnswersOption = None,
    rules: RulesOption = None,
    dataset: DatasetFilterOption = None,
    budget: BudgetFilterOption = None,
    reader_file: ReaderFileOption = None,
    file_paths: FilePathOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Score trained runs on other evaluation sets."""
    with command_output(as_json) as result:
        store = RunStore()
        runs_by_name = resolve_run_names(store, run_names.split(","), dataset, budget)
        runs = [run for seed_runs in runs_by_name for run in seed_runs]
        options = create_read_options(
            columns,
            sheet=sheet,
            merge_repeats=merge_repeats,
            blank_answers=blank_answers,
            rules=rules,
        )
        evaluations = list(
            evaluate_runs(
                store,
                runs,
                files,
                options,
                reader_file,
                device,
                file_paths=parse_key_value_pairs(file_paths, "--set"),
            )
        )
        question_sets = store.load_question_sets(evaluations)
        groups = select_current_run_groups(evaluations, question_sets)
        result.data = {
            "results": [
                _serialize_evaluation(run, question_sets[run.data.evaluation_set_id].rules)
                for run in evaluations
            ]
        }
        result.blocks = build_transfer_table(groups)
