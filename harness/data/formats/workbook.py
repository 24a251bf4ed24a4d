"""Excel workbooks."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from harness.data.formats.field_mapping import RecordSchema
from harness.data.formats.file_io import check_file_size, read_bytes
from harness.data.formats.records import Record
from harness.data.formats.tables import (
    MAX_HEADER_ROW_NUMBER,
    HeaderCandidate,
    iter_table_records,
    select_header,
)
from harness.errors import UserError, create_unknown_name_error


def _convert_cell(cell: Any) -> Any:
    """A workbook stores every number as a float, and shows an integer without a fraction."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _read_rows(sheet: CalamineSheet) -> list[list[Any]]:
    """Returns the cells from A1. A cell that is merged over several rows is in each of them."""
    rows = [list(map(_convert_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
        for row in rows[first_row + 1 : last_row + 1]:
            if column < len(row):
                row[column] = rows[first_row][column]
    return rows


def _read_sheets(path: Path, sheet_name: str | None) -> dict[str, list[list[Any]]]:
    """Returns the rows of the sheet `sheet_name`, or of each visible sheet if that is None."""
    stream = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(stream) as archive:
            check_file_size(path, sum(member.file_size for member in archive.infolist()))
        stream.seek(0)
        with CalamineWorkbook.from_filelike(stream) as workbook:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
            if sheet_name is not None:
                if sheet_name not in workbook.sheet_names:
                    raise create_unknown_name_error("sheet", sheet_name, workbook.sheet_names)
                names = [sheet_name]
            return {
                name: _read_rows(workbook.get_sheet_by_name(name, load_merged_cells=True))
                for name in names
            }
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise UserError(f"{path}: not a readable workbook ({error})") from error


def iter_workbook_records(
    path: Path, schema: RecordSchema, sheet_name: str | None
) -> Iterator[Record]:
    """Yields the records of the sheet `sheet_name`, or of the only one that has the columns."""
    sheets = _read_sheets(path, sheet_name)
    sheet_by_location = {}
    candidates = []
    for name, rows in sheets.items():
        for row_number, cells in enumerate(rows[:MAX_HEADER_ROW_NUMBER], 1):
            location = f"{path}, sheet {name!r}, row {row_number}"
            sheet_by_location[location] = name
            candidates.append(HeaderCandidate(row_number, list(map(str, cells)), location))
    if not candidates:
        raise UserError(f"{path}: the workbook is empty")
    header = select_header(candidates, schema)
    name, *other_names = dict.fromkeys(
        sheet_by_location[candidate.location]
        for candidate in candidates
        if schema.map_fields(candidate.column_names).missing_field is None
    )
    if other_names:
        advice = "choose one with --sheet NAME" if schema.id_field == "id" else "keep only one"
        raise UserError(f"{path}: the sheets {[name, *other_names]} each have a table; {advice}")
    located_rows = (
        (f"{path}, sheet {name!r}, row {row_number}", cells)
        for row_number, cells in enumerate(sheets[name], 1)
        if row_number > header.row_number
    )
    return iter_table_records(header.column_names, located_rows, schema)
