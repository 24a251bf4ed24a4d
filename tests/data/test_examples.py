import pytest

from harness.data.examples import classify_question


@pytest.mark.parametrize(
    ("question", "expected_type"),
    [
        ("In which year?", "which"),
        ("To whom?", "who"),
        ("Isn't it?", "be"),
        ("Did he?", "do"),
        ("Name it.", "other"),
    ],
)
def test_question_is_classified_by_wh_word_or_leading_verb(question, expected_type):
    assert classify_question(question) == expected_type
