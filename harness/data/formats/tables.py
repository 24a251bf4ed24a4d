"""Finds the header and the records in the rows of a CSV file or a worksheet."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from harness.data.formats.field_mapping import RecordSchema
from harness.data.formats.records import Record
from harness.errors import UserError

MAX_HEADER_ROW_NUMBER = 20


class HeaderCandidate(NamedTuple):
    """A row that may be a table's header."""

    row_number: int  # from 1
    column_names: list[str]
    location: str
    delimiter: str = ""


def select_header(candidates: Sequence[HeaderCandidate], schema: RecordSchema) -> HeaderCandidate:
    """Returns the first of `candidates` that has every required column.

    If there is none, raises the `UserError` of the first one that has the most.
    """

    def rank_candidate(candidate: HeaderCandidate) -> tuple[bool, int]:
        field_map = schema.map_fields(candidate.column_names)
        if field_map.missing_field is None:
            return False, 0
        return True, -len(field_map.columns)

    header = min(candidates, key=rank_candidate)
    field_map = schema.map_fields(header.column_names)
    if field_map.missing_field is not None:
        message = schema.describe_missing_field(field_map.missing_field, can_be_named=True)
        raise UserError(f"{header.location}: {message}")
    normalized_names = [name.strip().casefold() for name in header.column_names]
    for name in field_map.used_columns:
        if normalized_names.count(name.strip().casefold()) > 1:
            raise UserError(f"{header.location}: two columns are named {name!r}")
    return header


def _are_blank(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def iter_table_records(
    column_names: list[str], rows: Iterable[tuple[str, list[Any]]], schema: RecordSchema
) -> Iterator[Record]:
    """Yields a record for each of `rows`, a location and its cells, unless the row is blank."""
    columns = schema.map_fields(column_names).columns
    column_count = len(column_names)
    min_cell_count = 1 + max(
        column_names.index(columns[field]) for field in schema.cell_fields if field in columns
    )
    for location, cells in rows:
        if _are_blank(cells):
            continue
        if len(cells) < min_cell_count or not _are_blank(cells[column_count:]):
            raise UserError(f"{location}: {len(cells)} cells, where the header has {column_count}")
        padded_cells = cells + [""] * (column_count - len(cells))
        values = dict(zip(column_names, padded_cells, strict=False))
        yield Record(values, location, is_table_row=True)
