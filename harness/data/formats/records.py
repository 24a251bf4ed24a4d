"""The flat record that every container and layout is reduced to."""

from typing import Any, NamedTuple


class Record(NamedTuple):
    """One question or one prediction, before its fields are mapped."""

    values: dict[str, Any]  # by column name
    location: str  # the file and the line, row or key, which prefixes error messages
    is_table_row: bool = False  # its cells are typed text, as in a CSV file or a workbook
    is_paragraph_question: bool = False  # it is from the `qas` of a SQuAD or MRQA paragraph
