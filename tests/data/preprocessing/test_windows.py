import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.data.preprocessing.windows import (
    MAX_UNSPLIT_CHARS,
    select_top_windows,
    split_into_windows,
)


@given(
    fragments=st.lists(st.sampled_from(["word ", "end. ", "\n", "x" * 700, " " * 900]), min_size=1),
    repetition_count=st.integers(1, 60),
)
def test_windows_cover_every_word_and_have_bounded_length(fragments, repetition_count):
    context = "".join(fragments) * repetition_count
    is_covered = np.array([character.isspace() for character in context])
    for start, end in split_into_windows(context):
        is_covered[start:end] = True
        assert end - start <= MAX_UNSPLIT_CHARS
    assert is_covered.all()


def test_tf_idf_selects_window_most_similar_to_question():
    filler = "Some filler text. "
    context = filler * 900 + "The heron nests by the weir. " + filler * 300
    windows = split_into_windows(context)
    ((start, end),) = select_top_windows(windows, context, "Where does the heron nest?", count=1)
    assert "heron" in context[start:end]
