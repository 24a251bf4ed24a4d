"""CSV and TSV files. Their cells are never converted from text."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from harness.data.formats.field_mapping import RecordSchema
from harness.data.formats.file_io import MAX_FILE_BYTES, read_text
from harness.data.formats.records import Record
from harness.data.formats.tables import (
    MAX_HEADER_ROW_NUMBER,
    HeaderCandidate,
    iter_table_records,
    select_header,
)
from harness.errors import UserError

_DELIMITERS = ",", ";", "\t", "|"


def _parse_rows(
    lines: list[str], header: HeaderCandidate, path: Path
) -> list[tuple[int, list[str]]]:
    """Returns the first line number and the cells of each row after `header`."""
    body_lines = lines[header.row_number :]
    first_line_number = header.row_number + 1
    has_space_after_delimiter = all(name.startswith(" ") for name in header.column_names[1:])
    reader = csv.reader(
        body_lines,
        delimiter=header.delimiter,
        skipinitialspace=has_space_after_delimiter,
        strict=True,
    )
    rows = []
    line_number = first_line_number
    try:
        for cells in reader:
            rows.append((line_number, cells))
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        if header.delimiter != "\t":
            raise UserError(f"{path}, line {line_number}: invalid quoting ({error})") from error
        # Spreadsheets quote the cells of a TSV file. In other TSV files, a quote is literal.
        unquoted_rows = (line.rstrip("\r\n").split("\t") for line in body_lines)
        return list(enumerate(unquoted_rows, first_line_number))
    return rows


def iter_delimited_records(path: Path, schema: RecordSchema) -> Iterator[Record]:
    """Yields the records of the CSV or TSV file at `path`, detecting its header and delimiter."""
    csv.field_size_limit(MAX_FILE_BYTES - 1)
    lines = list(io.StringIO(read_text(path), newline=""))
    candidates = [
        HeaderCandidate(
            row_number=line_number,
            column_names=next(csv.reader([line], delimiter=delimiter), []),
            location=f"{path}, line {line_number}",
            delimiter=delimiter,
        )
        for line_number, line in enumerate(lines[:MAX_HEADER_ROW_NUMBER], 1)
        for delimiter in _DELIMITERS
    ]
    header = select_header(candidates, schema)
    rows = ((f"{path}, line {number}", cells) for number, cells in _parse_rows(lines, header, path))
    return iter_table_records(header.column_names, rows, schema)
