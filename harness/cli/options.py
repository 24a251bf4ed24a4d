"""Options that several commands share, and their parsing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.data.formats.options import BlankAnswerPolicy, ReadOptions, ScoringRules
from harness.errors import UserError

READER_HELP = "A name, a .py file, several as a,b, or all."

JsonOption = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting. May be repeated."),
]
FilePathOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=PATH",
        help="The current path of a file that a setting names, such as vectors. May be repeated.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=NAME",
        help="The file's column for a field, such as context or answer. May be repeated.",
    ),
]
SheetOption = Annotated[
    str | None, Option("--sheet", metavar="NAME", help="The workbook's sheet of questions.")
]
BlankAnswersOption = Annotated[
    BlankAnswerPolicy | None, Option("--blank-answers", help="What a blank answer cell means.")
]
MergeRepeatsOption = Annotated[
    bool,
    Option("--merge-repeats", help="Merge the rows that have no id and the same question."),
]
RulesOption = Annotated[
    ScoringRules | None,
    Option("--rules", help="How answers are compared.  [default: by the contexts' script]"),
]
DeviceOption = Annotated[str, Option("--device", help="auto, cpu or cuda.")]
DatasetFilterOption = Annotated[
    str | None, Option("--dataset", help="Match names only among the runs on this data set.")
]
BudgetFilterOption = Annotated[
    str | None, Option("--budget", help="Match names only among the runs at this budget.")
]
ReaderFileOption = Annotated[
    str | None,
    Option("--reader", metavar="FILE.py", help="The source of a reader that is not installed."),
]


def parse_key_value_pairs(assignments: Sequence[str] | None, option_name: str) -> dict[str, str]:
    """Returns the `KEY=VALUE` `assignments` as a dict. `option_name` is for error messages."""
    values: dict[str, str] = {}
    for assignment in assignments or ():
        key, separator, value = (part.strip() for part in assignment.partition("="))
        if not (key and separator):
            raise UserError(f"{option_name} takes KEY=VALUE, not {assignment!r}")
        if values.get(key, value) != value:
            raise UserError(f"{option_name} {key} is given twice, with different values")
        values[key] = value
    return values


def create_read_options(
    columns: Sequence[str] | None,
    *,
    sheet: str | None,
    merge_repeats: bool,
    blank_answers: BlankAnswerPolicy | None = None,
    rules: ScoringRules | None = None,
) -> ReadOptions:
    """Returns the options for reading a data file. `columns` are the values of `--column`."""
    return ReadOptions(
        columns=parse_key_value_pairs(columns, "--column"),
        sheet=sheet,
        blank_answers=blank_answers,
        merge_repeats=merge_repeats,
        rules=rules,
    )


def validate_output_path(output_path: Path, input_path: Path | None) -> None:
    """Raises `UserError` unless `output_path` can be written without overwriting `input_path`."""
    if output_path.is_dir():
        raise UserError(f"--out {output_path}: expected a file, but it is a directory")
    if not output_path.parent.is_dir():
        raise UserError(f"--out {output_path}: the directory {output_path.parent} does not exist")
    if input_path and output_path.resolve() == input_path.resolve():
        raise UserError(f"--out {output_path}: it would overwrite the input file")
