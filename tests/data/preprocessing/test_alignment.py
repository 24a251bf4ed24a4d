import pytest

from harness.data.examples import AnswerMention, Example
from harness.data.preprocessing.alignment import align_answers


@pytest.mark.parametrize(
    ("text", "start", "expected_spans", "expected_repaired_count"),
    [
        ("red", 18, [(18, 21)], 0),
        ("red", 16, [(18, 21)], 1),
        ("red\n", 2, [(2, 5)], 0),
        (" red ", 1, [(2, 5)], 1),
        ("RED FOX", 0, [(2, 9)], 1),
        ("red", None, [(2, 5), (18, 21)], 1),
        ("blue", 2, [], 0),
    ],
)
def test_answer_aligns_to_nearest_occurrence(text, start, expected_spans, expected_repaired_count):
    example = Example("0", "Q?", "A red\nfox, bored; red.", (text,), (AnswerMention(text, start),))
    alignment = align_answers(example)
    assert alignment.spans == expected_spans
    assert len(alignment.repaired) == expected_repaired_count
    assert len(alignment.unaligned) == (0 if expected_spans else 1)


def test_distant_supervision_aligns_every_occurrence_of_every_alias():
    context = "The Isle of the Dogs, or ISLE-OF-DOGS, but not Dogsbody; dogs."
    example = Example("0", "Q?", context, ("isle of dogs", "dogs"), is_distantly_supervised=True)
    span_texts = [context[start:end] for start, end in align_answers(example).spans]
    assert span_texts == ["Isle of the Dogs", "Dogs", "ISLE-OF-DOGS", "DOGS", "dogs"]
