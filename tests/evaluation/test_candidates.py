import pytest

from harness.data.examples import GoldAnswer
from harness.evaluation.candidates import NBestPrediction, SpanCandidate, select_no_answer_threshold
from harness.evaluation.ensemble import combine_predictions


def make_prediction(confidences, no_answer_probability=0.0):
    """`confidences` is keyed by single characters, whose code points serve as their offsets."""
    candidates = [
        SpanCandidate(text, ord(text), ord(text) + 1, confidence)
        for text, confidence in confidences.items()
    ]
    return NBestPrediction(candidates, no_answer_probability)


def test_ensemble_selects_highest_total_confidence():
    predictions = make_prediction({"a": 0.5, "b": 0.4}), make_prediction({"c": 0.6, "b": 0.3})
    best_candidate = combine_predictions(predictions).candidates[0]
    assert best_candidate == SpanCandidate("b", 98, 99, pytest.approx(0.35))


def test_threshold_separates_answerable_from_unanswerable_questions():
    gold_answers = [
        GoldAnswer("", "", answers, None, False, 0, 1) for answers in (("x",), ("x",), (), ())
    ]
    predictions = [
        make_prediction({"x": 1 - probability}, probability)
        for probability in (0.05, 0.1, 0.3, 0.9)
    ]
    assert select_no_answer_threshold(gold_answers, predictions) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("answers", "expected_texts"),
    [
        ([("x",), ("y",), ("y",)], ["x", "x", "x"]),
        ([("y",), ("y",), ("y",)], ["x", "x", "x"]),
        ([("x",), ("y",), ()], ["x", "x", ""]),
        ([("x",), (), ("x",)], ["x", "x", "x"]),
    ],
)
def test_threshold_breaks_ties_in_favor_of_answering(answers, expected_texts):
    gold_answers = [GoldAnswer("", "", texts, None, False, 0, 1) for texts in answers]
    predictions = [
        make_prediction({"x": 1 - probability}, probability) for probability in (0.1, 0.3, 0.6)
    ]
    threshold = select_no_answer_threshold(gold_answers, predictions)
    assert [prediction.get_answer_text(threshold) for prediction in predictions] == expected_texts
    assert (threshold == 1) == all(answers)
