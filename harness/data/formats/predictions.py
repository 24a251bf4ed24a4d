"""Reads a file of another system's predictions."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.data.examples import Example
from harness.data.formats.answer_cells import (
    decode_printed_cell,
    is_null,
    parse_answer_cell,
    parse_text,
)
from harness.data.formats.containers import iter_records
from harness.data.formats.field_mapping import (
    GOLD_ANSWER_NAME,
    FieldMap,
    PredictionSchema,
    QuestionSchema,
    normalize_column_name,
)
from harness.data.formats.file_io import convert_resource_errors
from harness.data.formats.options import ColumnMapping
from harness.data.formats.records import Record
from harness.errors import UserError

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf", re.IGNORECASE)
_SCORE_NAME = re.compile(r".*(score|confidence|prob|logit).*")
# Columns that cannot hold the prediction, whatever their values are.
_METADATA_NAME = re.compile(
    r"|model(_name)?|system|split|dataset|alternatives|(.*_)?(id|start|end)|unnamed:_\d+|index"
    r"|.*score.*|.*confidence.*|.*prob.*|.*logit.*|f1|em|exact(_match)?"
)


def _check_prediction_column(
    record: Record, field_map: FieldMap, question_schema: QuestionSchema
) -> None:
    """Raises `UserError` if the mapped column could hold something else, such as gold answers."""
    column = field_map.columns["prediction"]
    other_candidates = list(field_map.unread_columns)
    if field_map.is_prediction_generic:
        input_columns = question_schema.map_fields(record.values).columns
        normalized_names = {
            name: normalize_column_name(name)
            for name in record.values
            if name not in field_map.columns.values()
        }
        is_model_output = any(
            GOLD_ANSWER_NAME.fullmatch(name) or _SCORE_NAME.fullmatch(name)
            for name in normalized_names.values()
        )
        if {"context", "question"} <= input_columns.keys() and not is_model_output:
            raise UserError(
                f"{record.location}: this is the layout of a gold file; name the column of "
                f"predictions, as in --column prediction={column}"
            )
        other_candidates = [
            name
            for name, normalized_name in normalized_names.items()
            if name not in input_columns.values()
            and not isinstance(record.values[name], bool)
            and not _METADATA_NAME.fullmatch(normalized_name)
            and not GOLD_ANSWER_NAME.fullmatch(normalized_name)
            and not _NUMBER.fullmatch(str(record.values[name]))
        ]
    if other_candidates:
        raise UserError(
            f"{record.location}: the prediction could be any of {[column, *other_candidates]}; "
            "choose one with --column prediction=NAME"
        )


def _parse_prediction(
    record: Record, field_map: FieldMap, contexts: Mapping[str, str]
) -> tuple[str, str]:
    """Returns the id and the answer. Of an n-best list, the first candidate counts."""
    id_ = parse_text(record.values[field_map.columns["prediction_id"]], "id").strip()
    if not id_:
        raise ValueError("the id is blank")
    context = contexts.get(id_, "")
    cell = record.values[field_map.columns["prediction"]]
    if record.is_table_row:  # a JSON string is always the answer itself, as in official scorers
        cell = decode_printed_cell(cell, context)
    if type(cell) is str or is_null(cell):
        return id_, cell if isinstance(cell, str) else ""
    mentions = parse_answer_cell(cell, None, context)
    return id_, mentions[0].text if mentions else ""


def _are_scores(predictions: Mapping[str, str], examples: Sequence[Example]) -> bool:
    """Returns whether all predictions are numbers, though the gold answers are mostly not."""
    if not all(_NUMBER.fullmatch(text) for text in predictions.values()):
        return False
    predicted = [example for example in examples if example.id in predictions]
    numeric_count = sum(any(map(_NUMBER.fullmatch, example.answers or ())) for example in predicted)
    extracted_count = sum(
        bool(re.search(rf"(?<!\d){re.escape(predictions[example.id])}(?!\d)", example.context))
        for example in predicted
    )
    return 2 * max(numeric_count, extracted_count) < len(predicted)


def read_predictions(
    path: Path, examples: Sequence[Example], columns: ColumnMapping
) -> dict[str, str]:
    """Returns the predicted answer for each question id in the file or directory `path`.

    `examples` are the gold file's, and `columns` may name the `PREDICTION_FIELDS`.
    """
    schema = PredictionSchema(columns)
    question_schema = QuestionSchema({})
    contexts = {example.id: example.context for example in examples}
    predictions: dict[str, str] = {}
    with convert_resource_errors(path):
        for record in iter_records(path, schema):
            field_map = schema.require_fields(record)
            _check_prediction_column(record, field_map, question_schema)
            try:
                id_, text = _parse_prediction(record, field_map, contexts)
            except ValueError as error:
                raise UserError(f"{record.location}: {error}") from error
            if predictions.setdefault(id_, text) != text:
                raise UserError(f"{record.location}: the id {id_!r} has two different predictions")
    if not predictions:
        raise UserError(f"{path}: the file contains no predictions")
    if _are_scores(predictions, examples):
        id_, text = next(iter(predictions.items()))
        raise UserError(
            f"{path}: these are scores, not answers ({id_!r} has {text}); "
            "give the file of predicted answer texts"
        )
    return predictions
