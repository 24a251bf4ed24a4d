"""Reads a gold file into examples: assigns ids, merges rows, and interprets blank answers."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.data.examples import Example
from harness.data.formats.containers import iter_records
from harness.data.formats.field_mapping import FieldMap, QuestionSchema
from harness.data.formats.file_io import convert_resource_errors
from harness.data.formats.json_layouts import TRIVIAQA_RECORDS_KEY
from harness.data.formats.options import BlankAnswerPolicy, ReadOptions
from harness.data.formats.question_records import QuestionRow, parse_question_record
from harness.data.formats.reading_revision import is_parsed_as_in_first_revision
from harness.data.formats.records import Record
from harness.data.formats.triviaqa import read_triviaqa_file
from harness.errors import UserError

logger = logging.getLogger(__name__)

_MAX_LISTED_LOCATIONS = 5


@dataclass
class QuestionFile:
    """The examples of a file, and what was ambiguous in it."""

    path: Path
    examples: list[Example] = field(default_factory=list)
    # The questions that have a blank answer of unknown meaning. Their examples are unlabeled.
    blank_rows: list[QuestionRow] = field(default_factory=list)
    skipped_count: int = 0  # by `--blank-answers skip`
    merged_count: int = 0  # rows that `--merge-repeats` merged into an earlier one
    repeated_count: int = 0  # questions with no id that occur again with other answers
    unread_columns: dict[str, None] = field(default_factory=dict)  # an ordered set
    is_revised: bool = False  # a record is parsed otherwise than in the first revision

    def describe_blank_answers(self) -> str:
        """Returns a message that names the `blank_rows` and the option that settles them."""
        locations = [
            row.location.removeprefix(f"{self.path}, ")
            for row in self.blank_rows[:_MAX_LISTED_LOCATIONS]
        ]
        if len(self.blank_rows) > _MAX_LISTED_LOCATIONS:
            locations.append("…")
        summary = f"{self.path}: {len(self.blank_rows):,} blank answers ({'; '.join(locations)})"
        advice = "give --blank-answers skip to leave these questions out"
        if any(row.is_impossible is False for row in self.blank_rows):
            return f"{summary}, where is_impossible is false; fill them in, or {advice}"
        return f"{summary}; {advice}, or --blank-answers unanswerable if they have no answer"

    def list_warnings(self) -> list[str]:
        """Returns a message for each part of the file that was skipped or may be misread."""
        warnings = []
        if self.skipped_count:
            warnings.append(f"skipped {self.skipped_count:,} questions with a blank answer")
        if self.repeated_count:
            warnings.append(
                f"{self.repeated_count:,} questions repeat with other answers; to merge each into "
                "one question, give --merge-repeats, or give its rows the same id"
            )
        if self.unread_columns:
            warnings.append(
                f"the columns {list(self.unread_columns)} are not read as answers; select one "
                "with --column answer=NAME, or name them answer2, answer3 and so on"
            )
        return [f"{self.path}: {warning}" for warning in warnings]


def _is_repeated_header(record: Record) -> bool:
    return record.is_table_row and all(name == cell for name, cell in record.values.items())


def _is_summary_row(record: Record, field_map: FieldMap) -> bool:
    """Returns whether `record` has no context and no question, as a row of totals has not."""
    if not record.is_table_row or "answer" not in field_map.columns:
        return False
    cells = (record.values[field_map.columns[name]] for name in ("context", "question"))
    return not "".join(map(str, cells)).strip()


def _read_rows(
    file: QuestionFile, options: ReadOptions, detect_revision: bool
) -> list[QuestionRow]:
    """Returns the parsed records. Those of TriviaQA are appended to `file.examples` instead."""
    schema = QuestionSchema(options.columns)
    interned_contexts: dict[str, str] = {}  # a flat file repeats a context for each question
    rows = []
    for record in iter_records(file.path, schema, options.sheet):
        if TRIVIAQA_RECORDS_KEY in record.values and schema.map_fields(record.values).missing_field:
            file.examples += read_triviaqa_file(record.values, file.path)
            continue
        field_map = schema.require_fields(record)
        if _is_summary_row(record, field_map):
            logger.warning(
                "%s: skipped, as it has neither a context nor a question", record.location
            )
            continue
        if _is_repeated_header(record):
            logger.warning("%s: skipped, as it repeats the header", record.location)
            file.is_revised = True
            continue
        row = parse_question_record(record, field_map)
        row.context = interned_contexts.setdefault(row.context, row.context)
        rows.append(row)
        for name in field_map.unread_columns:
            file.unread_columns[name] = None
        if detect_revision and not file.is_revised:
            file.is_revised = not is_parsed_as_in_first_revision(
                record, field_map, row, options.columns
            )
    return rows


def _assign_ids(file: QuestionFile, rows: Sequence[QuestionRow], merge_repeats: bool) -> None:
    """Gives each row with no id its 0-based index, or that of its first row if `merge_repeats`."""
    given_ids = {row.id for row in rows if row.id}
    rows_by_question = defaultdict(list)
    for index, row in enumerate(rows):
        if row.id:
            continue
        if given_ids and (row.id == "" or str(index) in given_ids):
            raise UserError(f"{row.location}: the id is blank, though other questions have one")
        row.id = str(index)
        rows_by_question[row.question, row.context].append(row)
    for first_row, *repeats in rows_by_question.values():
        if merge_repeats:
            for row in repeats:
                row.id = first_row.id
            file.merged_count += len(repeats)
        elif any(row.answers != first_row.answers for row in repeats):
            file.repeated_count += 1


def _merge_rows(rows: Sequence[QuestionRow]) -> QuestionRow:
    """Returns the question of `rows`, which share an id, with the answers of each distinct row."""
    first_row = rows[0]
    for row in rows:
        if (row.question, row.context) != (first_row.question, first_row.context):
            raise UserError(
                f"{row.location}: the id {row.id!r} is used for two different records "
                f"(the first is at {first_row.location})"
            )
    answered_rows = [row for row in rows if row.answers]
    unanswerable_row = next((row for row in rows if row.answers == []), None)
    if not answered_rows:
        return unanswerable_row or first_row
    if unanswerable_row:
        raise UserError(
            f"{unanswerable_row.location}: the question {first_row.id!r} is unanswerable here, "
            f"and has an answer at {answered_rows[0].location}; remove one of these records"
        )
    labels = dict.fromkeys((tuple(row.answers or ()), tuple(row.mentions)) for row in answered_rows)
    return replace(
        answered_rows[0],
        answers=[answer for answers, _ in labels for answer in answers],
        mentions=[mention for _, mentions in labels for mention in mentions],
    )


def _merge_by_id(rows: list[QuestionRow]) -> list[QuestionRow]:
    if len({row.id for row in rows}) == len(rows):
        return rows
    rows_by_id = defaultdict(list)
    for row in rows:
        rows_by_id[row.id].append(row)
    return [_merge_rows(id_rows) for id_rows in rows_by_id.values()]


def _append_examples(file: QuestionFile, rows: Sequence[QuestionRow], policy: str | None) -> None:
    """A file is unlabeled if it has no answer, unless it marks every question as impossible."""
    is_labeled = any(row.answers for row in rows) or all(row.is_impossible for row in rows)
    file_has_offsets = any(mention.start is not None for row in rows for mention in row.mentions)
    for row in rows:
        answers = None
        if is_labeled:
            is_marked_answerable = row.is_impossible is False
            if row.answers or (row.answers == [] and not is_marked_answerable):
                answers = tuple(row.answers)
            elif policy == BlankAnswerPolicy.UNANSWERABLE and not is_marked_answerable:
                answers = ()
            elif policy == BlankAnswerPolicy.SKIP:
                file.skipped_count += 1
                continue
            else:
                file.blank_rows.append(row)
        example = Example(
            id=str(row.id),
            question=row.question,
            context=row.context,
            answers=answers,
            mentions=tuple(row.mentions),
            article=row.article,
            file_has_offsets=file_has_offsets,
        )
        file.examples.append(example)


def _deduplicate_triviaqa_examples(file: QuestionFile) -> None:
    """As in the other formats, a question with no answer beside answered ones is unanswerable."""
    examples_by_id: dict[str, Example] = {}
    is_labeled = any(example.answers for example in file.examples)
    for example in file.examples:
        if is_labeled and example.answers is None:
            example = replace(example, answers=())
        if examples_by_id.setdefault(example.id, example) != example:
            raise UserError(f"{file.path}: the id {example.id!r} is used for two different records")
    file.examples = list(examples_by_id.values())


def read_question_file(
    path: Path, options: ReadOptions, *, detect_revision: bool = False
) -> QuestionFile:
    """Returns the distinct examples in the file or directory `path`.

    `is_revised` of the result is meaningful only with `detect_revision`.
    """
    file = QuestionFile(path)
    with convert_resource_errors(path):
        rows = _read_rows(file, options, detect_revision)
        _deduplicate_triviaqa_examples(file)
        _assign_ids(file, rows, options.merge_repeats)
        _append_examples(file, _merge_by_id(rows), options.blank_answers)
    if not file.examples:
        raise UserError(f"{path}: the file contains no questions")
    return file
