"""`harness score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import (
    BlankAnswersOption,
    ColumnOption,
    JsonOption,
    MergeRepeatsOption,
    RulesOption,
    SheetOption,
    create_read_options,
)
from harness.cli.output import command_output
lazy from harness.experiments.external_predictions import load_external_predictions
lazy from harness.experiments.run_scoring import save_scored_run
lazy from harness.report.sections.scores import build_score_table
lazy from harness.tracking.store import RunStore


def score(
    gold_file: Annotated[Path, Argument(metavar="gold", help="A data file with gold answers.")],
    prediction_file: Annotated[
        Path, Argument(metavar="predictions", help="Predicted answers, by question id.")
    ],
    name: Annotated[
        str | None, Option(help="Store the result under this name, for the report.")
    ] = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    blank_answers: BlankAnswersOption = None,
    rules: RulesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a prediction file with the official metrics."""
    with command_output(as_json) as result:
        options = create_read_options(
            columns,
            sheet=sheet,
            merge_repeats=merge_repeats,
            blank_answers=blank_answers,
            rules=rules,
        )
        external = load_external_predictions(gold_file, prediction_file, name or "", options)
        scored_run = external.score()
        run = scored_run.record
        question_set = scored_run.question_set
        counts = {
            "questions": len(question_set.ids),
            "unanswerable": sum(not gold.answers for gold in external.golds),
            "missing": external.missing_count,
            "extra": external.extra_count,
            "unaligned": external.unaligned_count,
        }
        payload = {**run.scores, **counts, "rules": question_set.rules}
        if name:
            save_scored_run(RunStore(), scored_run)
            payload["id"] = run.id
        result.data = payload
        result.blocks = [build_score_table(question_set.rules, run.scores, counts)]
        if external.unaligned_count:
            result.blocks.append(
                "Unaligned gold answers are not in their context, which can mean that the file is "
                f"misread. `harness inspect {gold_file}` shows examples."
            )
