"""Prints a document on standard output."""

import re
import sys
from collections.abc import Iterable
from itertools import takewhile

import rich.box
import rich.table
from rich.console import Console

from harness.report.document import Block, Cell, Column, Heading, Note, RichCell, Table

# Control characters other than the newline, and lone surrogates.
_UNPRINTABLE_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MIN_SPLIT_VALUE_COLUMNS = 3  # the seeds and both scores stay in the first table
_REDIRECTED_WIDTH_CHARS = 1000  # keeps each row on one line in a pipe or a file


def _sanitize(text: Cell) -> str:
    """Returns `text` with no escape sequences, and encodable on standard output."""
    encoding = sys.stdout.encoding or "utf-8"
    printable = _UNPRINTABLE_CHARACTER.sub(" ", str(text))
    return printable.encode(encoding, "backslashreplace").decode(encoding)


def _convert_table(table: Table) -> rich.table.Table:
    rich_table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        rich_table.add_column(
            _sanitize(column.name),
            justify="right" if column.is_numeric else "left",
            overflow="fold",
        )
    for row in table.rows:
        rich_table.add_row(*map(_sanitize, row))
    return rich_table


def _fits_console(table: Table, console: Console) -> bool:
    unlimited_options = console.options.update_width(_REDIRECTED_WIDTH_CHARS)
    width = console.measure(_convert_table(table), options=unlimited_options).maximum
    return width <= console.width


def _split_wide_table(table: Table, console: Console) -> list[Table]:
    """Splits a table with cost columns in two, if it is too wide for `console`.

    The second has the row labels, the cost columns, any others that do not fit, and the hints.
    """
    if not any(column.is_cost for column in table.columns) or _fits_console(table, console):
        return [table]
    label_columns = list(takewhile(lambda column: not column.is_numeric, table.columns))
    first_table = table.select_columns(lambda column: not column.is_cost).remove_hints()
    min_column_count = len(label_columns) + _MIN_SPLIT_VALUE_COLUMNS
    while len(first_table.columns) > min_column_count and not _fits_console(first_table, console):
        first_table = first_table.select_columns(first_table.columns[:-1].__contains__)
    second_rows = []
    for row in table.rows:
        cells = {
            column: cell.text if isinstance(cell, RichCell) else cell
            for column, cell in zip(table.columns, row, strict=True)
            if column in label_columns or column not in first_table.columns
        }
        hints = [cell.hint for cell in row if isinstance(cell, RichCell) and cell.hint]
        second_rows.append(cells | {Column("Note"): "; ".join(hints)})
    return [first_table, Table.from_rows(second_rows)]


def print_blocks(blocks: Iterable[Block]) -> None:
    """Prints the headings, paragraphs and tables in `blocks`. Figures are skipped."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH_CHARS
    for block in blocks:
        match block:
            case Table():
                for table in _split_wide_table(block, console):
                    console.print(_convert_table(table))
            case Note():
                console.print(_sanitize(block.text), soft_wrap=True)
            case Heading():
                console.print(f"\n{_sanitize(block.text)}", style="bold")
            case str():
                console.print(_sanitize(block), soft_wrap=True)
