"""Converts one record of a gold file to a question and its labels."""

from dataclasses import dataclass
from typing import Any

from harness.data.examples import NO_ANSWER_MARKERS, AnswerMention, Example
from harness.data.formats.answer_cells import decode_printed_cell, parse_answer_cell, parse_text
from harness.data.formats.field_mapping import UNSUPPORTED_LAYOUT_MESSAGE, FieldMap
from harness.data.formats.json_layouts import iter_children
from harness.data.formats.records import Record
from harness.data.preprocessing.alignment import have_same_normalized_words
from harness.errors import UserError

MAX_CONTEXT_CHARS = 5_000_000
MAX_QUESTION_CHARS = 50_000
MAX_QUESTION_WORDS = 1_000
_FLAG_VALUES = {
    **dict.fromkeys(["true", "1", "1.0", "yes"], True),
    **dict.fromkeys(["false", "0", "0.0", "no"], False),
    **dict.fromkeys(["", "none", "null", "nan", "na", "n/a", "<na>"]),
}


@dataclass(slots=True)
class QuestionRow:
    """A parsed record, before missing ids and blank answers are resolved over its file."""

    location: str
    id: str | None  # None if the record has no id column, and "" if its cell is blank
    question: str
    context: str
    article: str
    answers: list[str] | None  # None if the cell is blank or missing, and [] for an empty list
    mentions: list[AnswerMention]
    is_impossible: bool | None  # None if the record does not say


def _check_length_limits(context: str, question: str) -> None:
    if len(context) > MAX_CONTEXT_CHARS:
        raise ValueError(f"the context is over the limit of {MAX_CONTEXT_CHARS:,} characters")
    if len(question) > MAX_QUESTION_CHARS:
        raise ValueError(f"the question is over the limit of {MAX_QUESTION_CHARS:,} characters")
    if len(question) > MAX_QUESTION_WORDS and len(question.split()) > MAX_QUESTION_WORDS:
        raise ValueError(f"the question is over the limit of {MAX_QUESTION_WORDS:,} words")


def create_unlabeled_example(question: object, context: object) -> Example:
    """Returns the example with the id "0". Raises `UserError` if a text is over its limit."""
    try:
        example = Example("0", parse_text(question, "question"), parse_text(context, "context"))
        _check_length_limits(example.context, example.question)
    except ValueError as error:
        raise UserError(f"the input: {error}") from error
    return example


def parse_flag(value: Any) -> bool | None:
    """Returns the truth value of an `is_impossible` cell, or None if it is blank."""
    text = str(value).strip().lower()
    if text not in _FLAG_VALUES:
        raise ValueError(f"is_impossible must be true or false, not {value!r:.40}")
    return _FLAG_VALUES[text]


def _parse_mentions(
    values: dict[str, Any], field_map: FieldMap, context: str
) -> list[AnswerMention] | None:
    """Returns the non-empty answers of all the answer columns, or None if every cell is blank.

    An empty list is not blank, but a list of empty answers is.
    """
    if "answer" not in field_map.columns:
        return None
    first_columns = field_map.columns["answer"], field_map.columns.get("answer_start")
    mentions: list[AnswerMention] | None = None
    for answer_column, start_column in first_columns, *field_map.numbered_answers:
        cell = decode_printed_cell(values[answer_column], context)
        starts = None if start_column is None else decode_printed_cell(values[start_column])
        cell_mentions = parse_answer_cell(cell, starts, context)
        non_empty = [mention for mention in cell_mentions or () if mention.text.strip()]
        if non_empty or cell_mentions == []:
            mentions = (mentions or []) + non_empty
    return mentions


def _parse_detected_answers(record: Record, context: str) -> list[AnswerMention]:
    """MRQA's spans include their end, and may omit the answer's articles and punctuation."""

    def create_mention(answer_text: str, start: int, inclusive_end: int) -> AnswerMention:
        span_text = context[start : inclusive_end + 1]
        if have_same_normalized_words(span_text, answer_text):
            return AnswerMention(span_text, start)
        return AnswerMention(answer_text, start)

    try:
        return [
            create_mention(str(answer["text"]), int(start), int(end))
            for answer, _ in iter_children(record.values, "detected_answers", record.location)
            for start, end in answer["char_spans"]
        ]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError("a detected answer needs 'text' and 'char_spans'") from error


def _parse_row(record: Record, field_map: FieldMap) -> QuestionRow:
    values = record.values
    columns = field_map.columns
    try:
        context = parse_text(values[columns["context"]], "context")
        question = parse_text(values[columns["question"]], "question")
    except ValueError as error:
        raise ValueError(f"{error}; {UNSUPPORTED_LAYOUT_MESSAGE}") from error
    _check_length_limits(context, question)
    mentions = _parse_mentions(values, field_map, context)
    is_impossible = None
    if "is_impossible" in columns:
        is_impossible = parse_flag(values[columns["is_impossible"]])
    if mentions:
        spans = [mention for mention in mentions if mention.text.strip() not in NO_ANSWER_MARKERS]
        if 2 * len(spans) <= len(mentions):  # QuAC's scorer gives a tie to the marker
            is_impossible = True
        mentions = spans
    if is_impossible:
        mentions = []
    answers = None if mentions is None else [mention.text for mention in mentions]
    if record.is_paragraph_question and values.get("detected_answers"):
        mentions = _parse_detected_answers(record, context)
    return QuestionRow(
        location=record.location,
        id=parse_text(values[columns["id"]], "id").strip() if "id" in columns else None,
        question=question,
        context=context,
        article=parse_text(values[columns["title"]], "title") if "title" in columns else "",
        answers=answers,
        mentions=mentions or [],
        is_impossible=is_impossible,
    )


def parse_question_record(record: Record, field_map: FieldMap) -> QuestionRow:
    """Returns the question in `record`. Raises `UserError`, with its location, if it is invalid."""
    try:
        return _parse_row(record, field_map)
    except ValueError as error:
        raise UserError(f"{record.location}: {error}") from error
