import numpy as np
import pytest

from harness.data.preprocessing.word_vectors import WordVectors, prepare_vectors
from harness.errors import UserError
from tests.helpers.batches import make_corpus, make_example
from tests.helpers.files import write_text_file


@pytest.mark.parametrize(
    ("file_name", "header"), [("glove.txt", ""), ("word2vec.txt.gz", "\ufeff4 2\r\n")]
)
def test_lookup_falls_back_to_lowercase_and_then_to_random_vector(file_name, header, tmp_path):
    content = header + "heron 2 0 \r\nweir -2 0\r\n. . . 0 1\r\nWeir 0 -1\r\n\r\n"
    path = write_text_file(tmp_path / file_name, content)
    vectors = WordVectors(prepare_vectors("blank:en", str(path), str(path)))
    words = make_corpus([make_example("Heron", "weir Weir otter Otter")]).words
    actual = vectors.table[vectors.get_row_indices(words)]
    np.testing.assert_allclose(actual[:3], np.array([[1, 0], [-1, 0], [0, -1]]) * 2**0.5, atol=1e-3)
    np.testing.assert_array_equal(actual[3], actual[4])
    assert actual[3].any()


def test_invalid_vector_file_error_has_line_number(tmp_path):
    path = write_text_file(tmp_path / "vectors.txt", "a 1 2\nb 1\n")
    with pytest.raises(UserError, match="line 2: expected a word and 2 numbers"):
        prepare_vectors("blank:en", str(path), str(path))
