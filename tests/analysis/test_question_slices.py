from harness.analysis.question_slices import SliceDimension, build_question_slices
from harness.records.serialization import encode_vector
from harness.report.formatting import format_slice_name
from tests.helpers.records import make_question_set


def test_length_buckets_include_their_start_and_empty_ones_are_omitted():
    answer_lengths = encode_vector([1, 3, 4, 5, 7, 8, 50])
    question_set = make_question_set(7).model_copy(update={"answer_words": answer_lengths})
    slices = build_question_slices(question_set)[SliceDimension.ANSWER_LENGTH]
    indices_by_name = {
        format_slice_name(question_slice): question_slice.mask.nonzero()[0].tolist()
        for question_slice in slices
    }
    assert indices_by_name == {"1": [0], "3–4": [1, 2], "5–7": [3, 4], "8+": [5, 6]}
