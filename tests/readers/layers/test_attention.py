import pytest
import torch

from readers.layers.attention import WordSimilarity, record_attention
from tests.helpers.batches import collate_all, make_collator, make_example, make_reader


@pytest.fixture(scope="module")
def collator():
    return make_collator([make_example("a b c", "d e a g h"), make_example("x", "y x")])


@pytest.mark.parametrize(
    "name, expected_count", [("smarnet", 2), ("bidaf", 1), ("match-lstm", 2), ("mpm", 0)]
)
def test_recording_collects_normalized_maps_and_keeps_the_logits(name, expected_count, collator):
    reader = make_reader(name, collator)
    batch = collate_all(collator)
    with record_attention() as maps:
        recorded_logits = reader(batch)[0].start
    torch.testing.assert_close(recorded_logits, reader(batch)[0].start, atol=1e-4, rtol=1e-4)
    assert len(maps) == expected_count
    for weights in maps:
        assert weights.shape == (2, 5, 3)
        assert not weights.requires_grad
        torch.testing.assert_close(weights.sum(-1), torch.ones(2, 5))
        assert (weights[1, :, 1:] == 0).all()


def test_word_similarity_is_a_weighted_dot_product_of_word_vectors(collator):
    batch = collate_all(collator)
    layer = WordSimilarity(collator.inputs.vector_width)
    torch.nn.init.normal_(layer.weight)
    passage = batch.vectors[batch.passage.words]
    question = batch.vectors[batch.question.words]
    expected = torch.einsum("btd,d,bwd->btw", passage, layer.weight, question)
    torch.testing.assert_close(layer(batch), expected, atol=1e-4, rtol=1e-4)
