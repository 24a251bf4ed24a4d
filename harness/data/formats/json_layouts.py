"""Finds the flat records in a nested value, which is a JSON document or a Parquet row."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.data.formats.field_mapping import PredictionSchema, RecordSchema
from harness.data.formats.file_io import iter_json_values
from harness.data.formats.records import Record
from harness.errors import UserError

TRIVIAQA_RECORDS_KEY = "Data"
_WRAPPER_KEYS = "data", "predictions", "records", "rows", "examples", "items", "results"


def iter_children(parent: Any, key: str, location: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Yields each object in the list `parent[key]`, and its location. One object needs no list."""
    children = parent.get(key)
    if isinstance(children, dict):
        children = [children]
    if not (isinstance(children, list) and all(isinstance(child, dict) for child in children)):
        raise UserError(f"{location}: expected a list of objects under {key!r}")
    for index, child in enumerate(children):
        yield child, f"{location}, {key}[{index}]"


def _iter_paragraph(paragraph: dict[str, Any], location: str) -> Iterator[Record]:
    """`paragraph` is a SQuAD paragraph or a line of an MRQA file."""
    shared_values = {key: value for key, value in paragraph.items() if key not in ("id", "qas")}
    for question, question_location in iter_children(paragraph, "qas", location):
        values = shared_values | question
        if "qid" in question:
            values["id"] = question["qid"]
        yield Record(values, question_location, is_paragraph_question=True)


def _iter_article(article: dict[str, Any], location: str) -> Iterator[Record]:
    for paragraph, paragraph_location in iter_children(article, "paragraphs", location):
        yield from _iter_paragraph({"title": article.get("title")} | paragraph, paragraph_location)


def _flatten_label_studio_task(task: dict[str, Any], schema: RecordSchema, location: str) -> Record:
    """Labeled spans become the answers, and each text area a column of its own name."""
    values = dict(task["data"])
    results = [
        result
        for annotation, annotation_location in iter_children(
            {"annotations": []} | task, "annotations", location
        )
        if not annotation.get("was_cancelled")
        for result, _ in iter_children(annotation, "result", annotation_location)
    ]
    spans = []
    for result in results:
        match result:
            case {"value": {"start": _} as span}:
                spans.append(span)
            case {"from_name": str(name), "value": {"text": [text]}}:
                values[name] = text
    answer_column = schema.map_fields(values).columns.get("answer")
    if spans or answer_column is None:
        values[answer_column or "answer"] = spans or None
    return Record(schema.add_id(values, task.get("id")), location)


def _get_row_keys(value: dict[str, Any]) -> list[Any] | None:
    """Returns the keys or indices of the rows if `value` has parallel columns, or else None."""
    first_column = next(iter(value.values()), None)
    if isinstance(first_column, dict):
        if all(
            isinstance(column, dict) and column.keys() == first_column.keys()
            for column in value.values()
        ):
            return list(first_column)
    elif isinstance(first_column, list) and all(
        isinstance(column, list) and len(column) == len(first_column) for column in value.values()
    ):
        return list(range(len(first_column)))
    return None


def _iter_column_rows(
    columns: dict[str, Any], row_keys: list[Any], schema: RecordSchema, location: str
) -> Iterator[Record]:
    """The keys, which are a pandas index, are ids unless they only count the rows."""
    are_keys_ids = any(str(key) != str(index) for index, key in enumerate(row_keys))
    for key in row_keys:
        values = {name: column[key] for name, column in columns.items()}
        if are_keys_ids or (isinstance(schema, PredictionSchema) and isinstance(key, str)):
            values = schema.add_id(values, key)
        yield Record(values, f"{location}, index {key}")


def _iter_keyed_records(
    value: dict[str, Any], schema: RecordSchema, location: str
) -> Iterator[Record]:
    """`value` maps each id to a record, or to a prediction."""
    prediction_column = schema.columns.get("prediction", "prediction")
    for key, child in value.items():
        if not (isinstance(child, dict) and schema.map_fields(child).columns):
            child = {prediction_column: child}
        yield Record(schema.add_id(child, key), f"{location}, key {key!r}")


def _is_keyed_by_id(value: dict[str, Any], schema: RecordSchema) -> bool:
    if isinstance(schema, PredictionSchema):
        return True
    return all(
        isinstance(child, dict) and "question" in schema.map_fields(child).columns
        for child in value.values()
    )


def _iter_wrapped_records(
    wrapper: dict[str, Any], key: str, schema: RecordSchema, location: str
) -> Iterator[Record]:
    match wrapper:
        case {"columns": list(names), "data": list(rows)}:  # pandas' orient="split"
            for index, row in enumerate(rows):
                row_location = f"{location}, data[{index}]"
                if not (isinstance(row, list) and len(row) == len(names)):
                    raise UserError(f"{row_location}: expected a list of {len(names)} cells")
                yield Record(dict(zip(map(str, names), row, strict=True)), row_location)
        case {"data": dict(data)} if wrapper.keys() & {"annotations", "id"} and not (
            data.keys() & {"paragraphs", "qas"}
        ):
            yield _flatten_label_studio_task(wrapper, schema, location)
        case _:
            for child, child_location in iter_children(wrapper, key, location):
                yield from find_records(child, schema, child_location)


def find_records(value: Any, schema: RecordSchema, location: str) -> Iterator[Record]:
    """Yields the records in the object `value`, whose layout is detected by its keys.

    An object of no known layout is yielded as one record, so that its missing field is reported.
    """
    if not isinstance(value, dict):
        raise UserError(f"{location}: expected an object; {schema.layout_advice}")
    if "qas" in value:
        yield from _iter_paragraph(value, location)
        return
    field_map = schema.map_fields(value)
    if field_map.missing_field is not None and TRIVIAQA_RECORDS_KEY not in value:
        if "paragraphs" in value and "question" not in field_map.columns:
            yield from _iter_article(value, location)
            return
        for key in _WRAPPER_KEYS:
            if isinstance(value.get(key), list | dict):
                yield from _iter_wrapped_records(value, key, schema, location)
                return
        if value and not field_map.columns and _is_keyed_by_id(value, schema):
            yield from _iter_keyed_records(value, schema, location)
            return
    row_keys = None if TRIVIAQA_RECORDS_KEY in value else _get_row_keys(value)
    if row_keys is None:
        yield Record(value, location)
    else:
        yield from _iter_column_rows(value, row_keys, schema, location)


def iter_json_records(path: Path, schema: RecordSchema) -> Iterator[Record]:
    """Yields the records of the JSON or JSON Lines file at `path`."""
    for line_number, value in iter_json_values(path):
        match value:
            case {"header": _} if len(value) == 1:  # MRQA's first line
                pass
            case list():
                for record_number, element in enumerate(value, 1):
                    yield from find_records(element, schema, f"{path}, record {record_number}")
            case {"data": list()}:
                yield from find_records(value, schema, str(path))
            case _:
                yield from find_records(value, schema, f"{path}, line {line_number}")
