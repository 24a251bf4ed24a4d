"""The record of an evaluation set."""

from typing import Literal

from harness.records.base import BaseRecord, EncodedVector


class QuestionSetRecord(BaseRecord):
    """The attributes of each question of an evaluation set, without any of its text."""

    kind: Literal["questions"] = "questions"
    rules: str  # the scoring protocol
    ids: list[str]
    passage: EncodedVector  # the index of the question's passage
    type: EncodedVector  # an index into `QUESTION_TYPES`
    answer_words: EncodedVector  # the word count of the first gold answer
    passage_words: EncodedVector
