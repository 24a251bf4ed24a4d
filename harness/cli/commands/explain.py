"""`harness explain`."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.options import (
    BudgetFilterOption,
    ColumnOption,
    DatasetFilterOption,
    DeviceOption,
    FilePathOption,
    MergeRepeatsOption,
    ReaderFileOption,
    SheetOption,
    create_read_options,
    parse_key_value_pairs,
    validate_output_path,
)
from harness.errors import UserError
lazy from harness.data.examples import Example
lazy from harness.data.formats.registry import read_file_or_archive
lazy from harness.experiments.predictor_loading import load_predictor
lazy from harness.inference.explanation import explain_predictions
lazy from harness.report.renderers.explanations import render_explanations

_DEFAULT_QUESTION_COUNT = 5
_ID_HELP = f"A question to show. May be repeated.  [default: the first {_DEFAULT_QUESTION_COUNT}]"


def _select_examples(examples: Iterable[Example], ids: Sequence[str], file: Path) -> list[Example]:
    if not ids:
        return list(islice(examples, _DEFAULT_QUESTION_COUNT))
    selected = [example for example in examples if example.id in ids]
    if missing_ids := set(ids) - {example.id for example in selected}:
        raise UserError(f"{file} has no question with the id {min(missing_ids)!r}")
    return selected


def explain(
    run_name: Annotated[
        str, Argument(metavar="run", help="An id, a name or a checkpoint directory.")
    ],
    file: Annotated[Path, Argument(help="A data file of questions.")],
    question_ids: Annotated[list[str] | None, Option("--id", help=_ID_HELP)] = None,
    output_path: Annotated[Path, Option("--out", help="The HTML file to write.")] = Path(
        "explanation.html"
    ),
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    dataset: DatasetFilterOption = None,
    budget: BudgetFilterOption = None,
    reader_file: ReaderFileOption = None,
    file_paths: FilePathOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Write a page of a run's answers, attention and lexical gate."""
    validate_output_path(output_path, file)
    options = create_read_options(columns, sheet=sheet, merge_repeats=merge_repeats)
    all_examples = read_file_or_archive(file, options)
    examples = _select_examples(all_examples, question_ids or [], file)
    predictor = load_predictor(
        run_name,
        dataset=dataset,
        budget=budget,
        reader_file=reader_file,
        device=device,
        file_paths=parse_key_value_pairs(file_paths, "--set"),
    )
    if len(predictor.members) > 1:
        raise UserError("an ensemble has no attention weights: name one of its runs")
    checkpoint = predictor.members[0]
    page = render_explanations(
        checkpoint.metadata.reader, explain_predictions(checkpoint, examples)
    )
    output_path.write_text(page, "utf-8", errors="replace")
    print(output_path)
