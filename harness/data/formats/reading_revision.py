"""Detects the files that give other examples than they did in the first revision (up to 0.7.0).

A file's fingerprint is the hash of its bytes, which names its cached corpora and its stored runs.
It includes `READING_REVISION` only if the file is now parsed, aligned, tokenized or scored
differently. Such a file never reuses an earlier result, and every other file keeps its runs.
"""

import re
from typing import Any

from harness.data.examples import Example
from harness.data.formats.field_mapping import FieldMap, normalize_column_name
from harness.data.formats.file_io import DecimalText
from harness.data.formats.literals import parse_literal
from harness.data.formats.options import ColumnMapping, ScoringRules
from harness.data.formats.question_records import QuestionRow, parse_flag
from harness.data.formats.records import Record
from harness.data.preprocessing.alignment import has_rejected_occurrences
from harness.data.scripts import uses_character_tokens

READING_REVISION = 2

_FIRST_REVISION_ALIASES = frozenset(
    {"context", "passage", "paragraph", "document", "question", "query", "title", "article"}
    | {"answers", "answer", "answer_text", "answer_start", "is_impossible"}
    | {"id", "qid", "question_id"}
)
_FIRST_REVISION_PRINTED_CELL = re.compile(r"""\[?\{\s*['"](text|answer_start)['"]\s*:""")


def _format_scalar(value: Any) -> str:
    """Returns the text of `value` in the first revision, where NaN was "nan" and 1.50 "1.5"."""
    if isinstance(value, DecimalText):
        return str(float(value))
    return "" if value is None else str(value)


def _list_answers(value: Any) -> list[str] | None:
    """Returns the answers of `value` in the first revision, or None if its offsets were ignored."""
    if isinstance(value, dict):
        if "answer_start" not in value and value.keys() & {"start", "start_offset"}:
            return None
        return _list_answers(value["text"]) if "text" in value else None
    if isinstance(value, list):
        answers = []
        for element in value:
            if (element_answers := _list_answers(element)) is None:
                return None
            answers += element_answers
        return answers
    text = _format_scalar(value)
    return [text] if text.strip() else []


def is_parsed_as_in_first_revision(
    record: Record, field_map: FieldMap, row: QuestionRow, columns: ColumnMapping
) -> bool:
    """Returns whether the first revision also parsed `record` to `row`, given `columns`."""
    texts = {
        "context": row.context,
        "question": row.question,
        "title": row.article,
        "id": row.id or "",
    }
    for field, name in field_map.columns.items():
        if field not in columns and normalize_column_name(name) not in _FIRST_REVISION_ALIASES:
            return False
        if field in texts and _format_scalar(record.values[name]).strip() != texts[field].strip():
            return False
    cell = record.values[field_map.columns["answer"]] if "answer" in field_map.columns else None
    flag_column = field_map.columns.get("is_impossible")
    if flag_column is not None and parse_flag(record.values[flag_column]):
        return True
    if isinstance(cell, str) and _FIRST_REVISION_PRINTED_CELL.match(cell):
        try:
            cell = parse_literal(cell)
        except ValueError:
            return False
    return _list_answers(cell) == (row.answers or [])


def is_prepared_as_in_first_revision(example: Example) -> bool:
    """Returns whether the first revision aligned, tokenized and scored `example` as this one."""
    return (
        example.scoring_rules == ScoringRules.SQUAD
        and not uses_character_tokens(example)
        and not has_rejected_occurrences(example)
    )
