"""Writes the file of `harness compare --out`, which has one row for each question."""

import json
from collections.abc import Sequence
from pathlib import Path

from harness.analysis.error_analysis import QuestionComparison
from harness.data.examples import classify_question
from harness.errors import UserError
from harness.report.renderers.csv import render_csv_rows
from harness.utils.atomic_write import atomic_write

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = *_DELIMITERS, ".jsonl", ".json"
_F1_DECIMAL_PLACES = 2  # a record stores no more


def validate_question_file_suffix(output_path: Path) -> None:
    """Raises `UserError` unless the suffix of `output_path` names a supported format."""
    if output_path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"--out {output_path}: expected one of the suffixes {', '.join(_SUFFIXES)}")


def _build_row(question: QuestionComparison) -> dict[str, object]:
    return {
        "id": question.gold.id,
        "correct": question.outcome.value,
        "question": question.gold.question,
        "gold_answers": list(question.gold.answers or ()),
        "prediction_a": question.answer_a.text,
        "prediction_b": question.answer_b.text,
        "f1_a": round(100 * question.answer_a.f1, _F1_DECIMAL_PLACES),
        "f1_b": round(100 * question.answer_b.f1, _F1_DECIMAL_PLACES),
        "question_type": classify_question(question.gold.question),
        "passage": question.passage,
    }


def _render_rows(rows: Sequence[dict[str, object]], suffix: str) -> str:
    if suffix == ".json":
        return json.dumps(rows, ensure_ascii=False, indent=1) + "\n"
    if suffix == ".jsonl":
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    flat_rows = [
        row | {"gold_answers": json.dumps(row["gold_answers"], ensure_ascii=False)} for row in rows
    ]
    return render_csv_rows(list(rows[0]), flat_rows, delimiter=_DELIMITERS[suffix])


def write_question_file(output_path: Path, questions: Sequence[QuestionComparison]) -> None:
    """Writes `questions` to `output_path`, in the format that its suffix names."""
    validate_question_file_suffix(output_path)
    text = _render_rows(list(map(_build_row, questions)), output_path.suffix.lower())
    with atomic_write(output_path) as temporary_path:
        # The replacement of a lone surrogate is also its JSON escape.
        temporary_path.write_bytes(text.encode(errors="backslashreplace"))
