"""Parses the value of an answer field, for gold files and prediction files alike."""

import math
import re
from datetime import date, time, timedelta
from itertools import chain, repeat
from typing import Any

from harness.data.examples import AnswerMention
from harness.data.formats.file_io import DecimalText
from harness.data.formats.literals import parse_literal

_NULL_OFFSETS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"})
_TEXT_KEYS = "text", "answer", "answer_text", "prediction_text"
_START_KEYS = "answer_start", "start", "start_offset"
_END_KEYS = "answer_end", "end", "end_offset"
_COLLECTION_START = re.compile(r"\s*[\[{]")
# The start of a list or an object of strings, which plain answers such as "[sic]" do not have.
_QUOTED_COLLECTION_START = re.compile(r"""\s*[\[{][\[{\s]*['"]""")


def is_null(value: Any) -> bool:
    """Returns whether `value` is None, or the NaN that pandas writes for a missing value."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def parse_text(value: Any, field: str) -> str:
    """Returns the scalar `value` as text, or "" if it is null. `field` is for the error message."""
    if type(value) is str:
        return value
    if isinstance(value, list | tuple | dict | bytes):
        raise ValueError(f"the {field} is not text")
    return "" if is_null(value) else str(value)


def _parse_offset(value: Any) -> int | None:
    if type(value) is not int:
        if value is None or str(value).strip().lower() in _NULL_OFFSETS:
            return None
        try:
            value = int(float(value))
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"answer_start is not a number: {value!r:.40}") from error
    return value if value >= 0 else None


def _parse_answer_text(value: Any, context: str) -> str:
    text = parse_text(value, "answer")
    if isinstance(value, float | DecimalText) and text not in context:
        return text.removesuffix(".0")  # pandas converts a column of integers that has a NaN
    if isinstance(value, date | time | timedelta) and text not in context:
        raise ValueError(
            f"the answer is stored as a date or time ({text}), which loses its spelling; "
            "format the column as text and enter it again"
        )
    return text


def _get_first_value(span: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in span:
            return span[key]
    return None


def _slice_span(start_value: Any, end_value: Any, context: str) -> AnswerMention:
    start = _parse_offset(start_value)
    end = _parse_offset(end_value)
    if start is None or end is None:
        raise ValueError("an answer has neither a 'text' nor a 'start' and an 'end'")
    if not start < end <= len(context):
        raise ValueError(f"the span from {start} to {end} is not within the context")
    return AnswerMention(context[start:end], start)


def _collect_mentions(value: Any, starts: Any, context: str) -> list[AnswerMention]:
    if isinstance(value, dict):
        start = _get_first_value(value, _START_KEYS)
        for key in _TEXT_KEYS:
            if key in value:
                return _collect_mentions(value[key], start, context)
        if isinstance(value.get("value"), dict):  # a result of Label Studio
            return _collect_mentions(value["value"], None, context)
        return [_slice_span(start, _get_first_value(value, _END_KEYS), context)]
    if isinstance(value, list):
        mentions = []
        all_starts = chain(starts if isinstance(starts, list) else [starts], repeat(None))
        for element, start in zip(value, all_starts, strict=False):
            match element:
                case [int(span_start), int(span_end), str()]:  # doccano's span and its label
                    mentions.append(_slice_span(span_start, span_end, context))
                case [str(text), float() | DecimalText()]:  # a candidate and its score
                    mentions.append(AnswerMention(text))
                case _:
                    mentions += _collect_mentions(element, start, context)
        return mentions
    if isinstance(starts, list) and len(starts) <= 1:
        starts = starts[0] if starts else None
    return [AnswerMention(_parse_answer_text(value, context), _parse_offset(starts))]


def decode_printed_cell(value: Any, context: str = "") -> Any:
    """Returns the list or dict that the string `value` prints, or else `value` itself.

    A string that occurs in `context`, such as the citation "[1]", is an answer and not a list.
    """
    if not (isinstance(value, str) and _COLLECTION_START.match(value)):
        return value
    if value.strip() != "[]" and value.strip() in context:
        return value
    try:
        return parse_literal(value)
    except ValueError as error:
        if _QUOTED_COLLECTION_START.match(value):
            raise ValueError(
                f"the answer {value!r:.60} is not a complete list or object of literals"
            ) from error
        return value


def parse_answer_cell(value: Any, starts: Any, context: str) -> list[AnswerMention] | None:
    """Returns the answers in `value` in order, or None if it is a blank scalar.

    `value` is a scalar, a span object, an object of parallel lists, or a list of any of those.
    `starts` has the offsets of answers that carry none. An answer in a list may be empty.
    Raises `ValueError` if either is malformed.
    """
    if is_null(value) or (isinstance(value, str) and not value.strip()):
        return None
    return _collect_mentions(value, starts, context)
