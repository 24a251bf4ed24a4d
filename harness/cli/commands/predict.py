"""`harness predict`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from harness.cli.options import (
    BudgetFilterOption,
    ColumnOption,
    DatasetFilterOption,
    DeviceOption,
    FilePathOption,
    JsonOption,
    MergeRepeatsOption,
    ReaderFileOption,
    SheetOption,
    create_read_options,
    parse_key_value_pairs,
    validate_output_path,
)
from harness.cli.output import command_output
from harness.errors import UserError
lazy from harness.data.formats.file_io import read_text
lazy from harness.data.formats.question_records import create_unlabeled_example
lazy from harness.data.formats.registry import read_file_or_archive
lazy from harness.evaluation.candidates import SpanCandidate
lazy from harness.experiments.predictor_loading import load_predictor
lazy from harness.inference.predictor import Answer
lazy from harness.report.sections.predictions import build_answer_table, build_n_best_table
lazy from harness.utils.atomic_write import atomic_write

_RUN_HELP = "An id, a name or a checkpoint directory. Several, as a,b, form an ensemble."


def _serialize_span(span: Answer | SpanCandidate) -> dict[str, Any]:
    return {
        "answer": span.text,
        "start": span.start,
        "end": span.end,
        "confidence": span.confidence,
    }


def _serialize_answer(answer: Answer) -> dict[str, Any]:
    alternatives = [_serialize_span(candidate) for candidate in answer.alternatives]
    return {**_serialize_span(answer), "alternatives": alternatives}


def predict(
    run_names: Annotated[str, Argument(metavar="run", help=_RUN_HELP)],
    file: Annotated[Path | None, Argument(help="A data file of questions.")] = None,
    question: Annotated[str | None, Option(help="One question, instead of a file.")] = None,
    context: Annotated[str | None, Option(help="The question's context.")] = None,
    context_file: Annotated[Path | None, Option(help="A UTF-8 file with the context.")] = None,
    output_path: Annotated[
        Path | None, Option("--out", help="Write predictions here, in the official format.")
    ] = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    dataset: DatasetFilterOption = None,
    budget: BudgetFilterOption = None,
    reader_file: ReaderFileOption = None,
    file_paths: FilePathOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Answer one question about a context, or a file of questions."""
    context_source_count = sum(source is not None for source in (file, context, context_file))
    question_source_count = sum(source is not None for source in (file, question))
    if context_source_count != 1 or question_source_count != 1:
        raise UserError("give a FILE of questions, or --question with --context or --context-file")
    with command_output(as_json) as result:
        if output_path:
            validate_output_path(output_path, file or context_file)
        if file:
            options = create_read_options(columns, sheet=sheet, merge_repeats=merge_repeats)
            examples = list(read_file_or_archive(file, options))
        else:
            context = read_text(context_file) if context_file else context
            examples = [create_unlabeled_example(question, context)]
        predictor = load_predictor(
            run_names,
            dataset=dataset,
            budget=budget,
            reader_file=reader_file,
            device=device,
            file_paths=parse_key_value_pairs(file_paths, "--set"),
        )
        answers = predictor.answer_batch(examples)
        predictions = list(zip((example.id for example in examples), answers, strict=True))
        if output_path:
            texts = {question_id: answer.text for question_id, answer in predictions}
            with atomic_write(output_path) as temporary_path:
                temporary_path.write_text(json.dumps(texts))
        if not file:
            result.data = _serialize_answer(answers[0])
            result.blocks = [build_n_best_table(answers[0])]
            return
        result.data = {
            "predictions": [
                {"id": question_id, **_serialize_answer(answer)}
                for question_id, answer in predictions
            ]
        }
        if output_path:
            result.blocks = [f"Wrote {len(predictions):,} predictions to {output_path}"]
        else:
            result.blocks = [build_answer_table("Id", predictions)]
