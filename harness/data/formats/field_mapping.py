"""Maps the column names of a record to the fields of a question or of a prediction."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from harness.data.formats.options import ColumnMapping
from harness.data.formats.records import Record
from harness.errors import UserError, create_unknown_name_error

QUESTION_FIELD_ALIASES = {
    "context": ("context", "passage", "paragraph", "document"),
    "question": ("question", "query"),
    "answer": ("answers", "answer", "answer_text", "answers.text", "answers_text", "answer.text"),
    "answer_start": ("answer_start", "answers.answer_start", "answers_answer_start"),
    "id": ("id", "qid", "question_id"),
    "title": ("title", "article"),
    "is_impossible": ("is_impossible",),
}
PREDICTION_FIELDS = "prediction", "prediction_id"
_PREDICTION_ID_ALIASES = *QUESTION_FIELD_ALIASES["id"], "qas_id", "example_id"
_PREDICTION_NAME = re.compile(
    r"(pred|predict|predicted|prediction)s?(_?(answer|text|string|answer_text)s?)?"
    r"|model_answer|answer_pred(icted|iction)?"
)
# These hold a prediction in some files, and the gold answer in others.
_GENERIC_ANSWER_ALIASES = "answer", "answer_text", "text"
GOLD_ANSWER_NAME = re.compile(r"answers(\..*)?|(gold|true|reference|ground_truth|target).*")
_NUMBERED_ANSWER_SUFFIX = r"[._]?(\d+)"
# Columns about an answer that hold no gold answer.
_ANSWER_METADATA_NAME = re.compile(
    r"start|end|span|offset|type|categor|(^|[._])id$|answerable|has_answer|no_answer"
    r"|plausible|detected|pred|^orig_answer$"
)
_SUPPORTED_LAYOUTS = (
    "flat records, columns, SQuAD, a list of SQuAD paragraphs, MRQA, TriviaQA and Label Studio"
)
UNSUPPORTED_LAYOUT_MESSAGE = f"the supported layouts are {_SUPPORTED_LAYOUTS}"


def normalize_column_name(name: str) -> str:
    """Returns `name` in lowercase, with an underscore for each run of spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _index_column_names(column_names: tuple[str, ...]) -> dict[str, str]:
    """Returns each column name by its normalized forms: `answerStart` is also `answer_start`."""
    by_snake_case = {
        normalize_column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)): name
        for name in column_names
    }
    return by_snake_case | {normalize_column_name(name): name for name in column_names}


def _find_column(index: dict[str, str], aliases: Iterable[str]) -> str | None:
    for alias in aliases:
        if (name := index.get(normalize_column_name(alias))) is not None:
            return name
    return None


@dataclass(frozen=True)
class FieldMap:
    """The role of each column of a record."""

    columns: dict[str, str]  # the column name of each field that was found
    missing_field: str | None  # the first required field that was not found
    # `answer2`, `answer3` and so on, each with its column of offsets if it has one.
    numbered_answers: tuple[tuple[str, str | None], ...] = ()
    # Columns that were not mapped, though their names suggest an answer or a prediction.
    unread_columns: tuple[str, ...] = ()
    is_prediction_generic: bool = False  # its column's name could also mean the gold answer

    @property
    def used_columns(self) -> list[str]:
        """The names of the columns that are read."""
        numbered = [name for pair in self.numbered_answers for name in pair if name is not None]
        return list(dict.fromkeys([*self.columns.values(), *numbered]))


class RecordSchema(ABC):
    """The fields of one kind of record. `columns` replaces the aliases of the fields it names."""

    id_field: ClassVar[str]
    cell_fields: ClassVar[tuple[str, ...]]  # a table row must have a cell for each that is mapped

    def __init__(self, columns: ColumnMapping) -> None:
        valid_fields = [*QUESTION_FIELD_ALIASES, *PREDICTION_FIELDS]
        for field in columns:
            if field not in valid_fields:
                raise create_unknown_name_error("field", field, valid_fields)
        self.columns = columns
        self._field_maps: dict[tuple[str, ...], FieldMap] = {}

    def map_fields(self, column_names: Iterable[str]) -> FieldMap:
        """Returns the roles of `column_names`."""
        names = tuple(column_names)
        field_map = self._field_maps.get(names)
        if field_map is None:
            field_map = self._create_field_map(_index_column_names(names))
            self._field_maps[names] = field_map
        return field_map

    def require_fields(self, record: Record) -> FieldMap:
        """Returns the field map of `record`. Raises `UserError` if a required field is missing."""
        field_map = self.map_fields(record.values)
        if field_map.missing_field is None:
            return field_map
        field = field_map.missing_field
        unmapped = {
            name: value
            for name, value in record.values.items()
            if name not in field_map.columns.values()
        }
        message = self.describe_missing_field(field, can_be_named=_could_hold_field(unmapped))
        raise UserError(f"{record.location}: {message}")

    def describe_missing_field(self, field: str, *, can_be_named: bool) -> str:
        """Returns the error message for `field`, with `--column` advice if it `can_be_named`."""
        column_name = self.columns.get(field, field.removeprefix("prediction_"))
        advice = f"name it with --column {field}=NAME"
        return f"no {column_name!r} column; {advice if can_be_named else self.layout_advice}"

    def add_id(self, values: dict[str, Any], id_: object) -> dict[str, Any]:
        """Returns `values`, with `id_` as their id unless they have an id column."""
        if self.id_field in self.map_fields(values).columns:
            return values
        return {self.columns.get(self.id_field, "id"): id_} | values

    @property
    @abstractmethod
    def layout_advice(self) -> str:
        """The part of an error message that lists the supported layouts."""

    @abstractmethod
    def _create_field_map(self, index: dict[str, str]) -> FieldMap:
        """`index` gives each column's name by its normalized name."""


def _could_hold_field(unmapped_values: dict[str, Any]) -> bool:
    """Returns whether `--column` could help: there is a scalar, and no nested list of questions."""
    for name, value in unmapped_values.items():
        children = value if isinstance(value, list) else [value]
        if isinstance(value, list | dict) and "question" in name.lower():
            return False
        if any(isinstance(child, dict) and "question" in child for child in children[:1]):
            return False
    return any(not isinstance(value, list | dict) for value in unmapped_values.values())


class QuestionSchema(RecordSchema):
    """The fields of a question: `QUESTION_FIELD_ALIASES`."""

    id_field = "id"
    cell_fields = "context", "question", "answer"
    layout_advice = UNSUPPORTED_LAYOUT_MESSAGE

    def _create_field_map(self, index: dict[str, str]) -> FieldMap:
        found = {}
        for field, aliases in QUESTION_FIELD_ALIASES.items():
            name = _find_column(index, [self.columns[field]] if field in self.columns else aliases)
            if name is not None:
                found[field] = name
        numbered_answers = self._find_numbered_answers(index, found.get("answer"))
        if numbered_answers and "answer" not in found and "answer" not in self.columns:
            (found["answer"], start_column), *numbered_answers = numbered_answers
            if start_column and "answer_start" not in self.columns:
                found["answer_start"] = start_column
        if "text" in index and index["text"] not in found.values():
            self._map_text_column(index["text"], found)

        named_fields = [field for field in self.columns if field in QUESTION_FIELD_ALIASES]
        required_fields = "context", "question", *named_fields
        read_columns = {*found.values(), *(name for name, _ in numbered_answers)}
        unread_columns = dict.fromkeys(
            name
            for normalized_name, name in index.items()
            if "answer" in normalized_name
            and name not in read_columns
            and not _ANSWER_METADATA_NAME.search(normalized_name)
        )
        return FieldMap(
            columns=found,
            missing_field=next((field for field in required_fields if field not in found), None),
            numbered_answers=tuple(numbered_answers),
            unread_columns=() if "answer" in self.columns else tuple(unread_columns),
        )

    def _map_text_column(self, name: str, found: dict[str, str]) -> None:
        """`text` is the context beside an answer, and the answer beside its offset or label."""
        unnamed_fields = {"context", "answer"} - found.keys() - self.columns.keys()
        if unnamed_fields == {"context"}:
            found["context"] = name
        elif unnamed_fields == {"answer"} and found.keys() & {"answer_start", "is_impossible"}:
            found["answer"] = name

    def _find_numbered_answers(
        self, index: dict[str, str], answer_column: str | None
    ) -> list[tuple[str, str | None]]:
        """Returns the columns such as `answer2` in numeric order, each with its offset column."""
        stem = r"answers?(?:_text)?"
        if "answer" in self.columns:
            stem = re.escape(normalize_column_name(self.columns["answer"]))
        columns_by_number = {}
        for normalized_name, name in index.items():
            match = re.fullmatch(stem + _NUMBERED_ANSWER_SUFFIX, normalized_name)
            if match and name != answer_column:
                number = match[1]
                start_names = (
                    f"{normalized_name}_start",
                    *(f"answer_start{separator}{number}" for separator in ("", "_", ".")),
                )
                columns_by_number[len(number), number, name] = _find_column(index, start_names)
        return [(key[-1], columns_by_number[key]) for key in sorted(columns_by_number)]


class PredictionSchema(RecordSchema):
    """The fields of a prediction: `PREDICTION_FIELDS`."""

    id_field = "prediction_id"
    cell_fields = PREDICTION_FIELDS
    layout_advice = "expected an object that maps ids to answers, or a record for each question"

    def _create_field_map(self, index: dict[str, str]) -> FieldMap:
        id_names = [self.columns.get("id", "id"), *_PREDICTION_ID_ALIASES]
        if "prediction_id" in self.columns:
            id_names = [self.columns["prediction_id"]]
        id_column = _find_column(index, id_names)

        is_generic = False
        if "prediction" in self.columns:
            candidates = [_find_column(index, [self.columns["prediction"]])]
        else:
            candidates = [name for key, name in index.items() if _PREDICTION_NAME.fullmatch(key)]
            if not candidates:
                is_generic = True
                generic_column = _find_column(index, _GENERIC_ANSWER_ALIASES)
                candidates = [generic_column or _find_only_other_column(index, id_column)]
        prediction_column, *other_candidates = dict.fromkeys(candidates)

        names = {"prediction_id": id_column, "prediction": prediction_column}
        return FieldMap(
            columns={field: name for field, name in names.items() if name is not None},
            missing_field=next((field for field, name in names.items() if name is None), None),
            unread_columns=tuple(filter(None, other_candidates)),
            is_prediction_generic=is_generic,
        )


def _find_only_other_column(index: dict[str, str], id_column: str | None) -> str | None:
    """Returns the second column of a table of ids and predictions, whatever its name is."""
    other_columns = {name for name in index.values() if name != id_column and name.strip()}
    if id_column is None or len(other_columns) != 1:
        return None
    (name,) = other_columns
    normalized_name = normalize_column_name(name)
    input_names = *QUESTION_FIELD_ALIASES["context"], *QUESTION_FIELD_ALIASES["question"]
    if normalized_name in input_names or GOLD_ANSWER_NAME.fullmatch(normalized_name):
        return None
    return name
