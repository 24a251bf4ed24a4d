"""`harness inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.cli.options import (
    BlankAnswersOption,
    ColumnOption,
    JsonOption,
    MergeRepeatsOption,
    SheetOption,
    create_read_options,
)
from harness.cli.output import command_output
lazy from harness.data.inspection import inspect_file
lazy from harness.report.sections.inspection import build_inspection_section


def inspect(
    file: Annotated[Path, Argument(help="A data file, or a directory of shards.")],
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    merge_repeats: MergeRepeatsOption = False,
    blank_answers: BlankAnswersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a data file's statistics, and examples of its issues."""
    with command_output(as_json) as result:
        options = create_read_options(
            columns, sheet=sheet, merge_repeats=merge_repeats, blank_answers=blank_answers
        )
        statistics = inspect_file(file, options)
        result.data = asdict(statistics)
        result.blocks = build_inspection_section(file.name, statistics)
