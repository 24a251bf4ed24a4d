import pytest
import torch

from readers.layers.attention import record_attention
from tests.helpers.batches import collate_all, make_collator, make_example, make_reader

WORDS = [f"{letter * 3}word" for letter in "abcdefghijkl"]
HIDDEN_SIZES = {"smarnet": 100, "bidaf": 100, "bidaf-lite": 100, "match-lstm": 150, "mpm": 100}


@pytest.fixture(scope="module")
def collator():
    """The passage is the question reversed, so token i is question token 11 - i."""
    return make_collator([make_example(" ".join(WORDS), " ".join(reversed(WORDS)))])


def measure_same_word_attention(name, collator, **overrides):
    reader = make_reader(name, collator, hidden=HIDDEN_SIZES[name], **overrides)
    with torch.no_grad(), record_attention() as maps:
        reader(collate_all(collator))
    return maps[0][0].flip(0).diagonal().mean().item()


@pytest.mark.parametrize(
    "name, overrides",
    [
        ("smarnet", {"similarity": "contextual"}),
        ("smarnet", {"similarity": "contextual", "lexical_gate": False}),
        ("smarnet", {"similarity": "contextual", "word_width": None}),
        ("bidaf", {}),
        ("bidaf-lite", {}),
        ("match-lstm", {}),
        ("match-lstm", {"preprocessing_output_gate": True}),
    ],
)
def test_aligned_initialization_attends_to_the_same_word(name, overrides, collator):
    overrides = overrides | {"exact_match": False}
    aligned = measure_same_word_attention(name, collator, **overrides)
    random = measure_same_word_attention(name, collator, initialization="random", **overrides)
    assert aligned > 0.5
    assert aligned > random + 0.1


def test_word_similarity_attends_to_the_same_word_from_random_weights(collator):
    contextual = measure_same_word_attention(
        "smarnet", collator, initialization="random", similarity="contextual"
    )
    assert contextual < 0.15
    assert measure_same_word_attention("smarnet", collator, initialization="random") > 0.9


@pytest.mark.parametrize("name", [*HIDDEN_SIZES, "mpm-attention"])
def test_initialization_changes_weight_values_but_not_their_names_or_shapes(name, collator):
    aligned = make_reader(name, collator).state_dict()
    random = make_reader(name, collator, initialization="random").state_dict()
    assert [(key, value.shape) for key, value in aligned.items()] == [
        (key, value.shape) for key, value in random.items()
    ]
    assert any(not torch.equal(aligned[key], random[key]) for key in aligned)


@pytest.mark.parametrize("name", ["smarnet", "mpm-plain"])
def test_separate_encoders_start_equal_but_are_not_tied(name, collator):
    reader = make_reader(name, collator)
    for passage_weight, question_weight in zip(
        reader.read_passage.parameters(), reader.read_question.parameters(), strict=True
    ):
        assert torch.equal(passage_weight, question_weight)
        assert passage_weight.data_ptr() != question_weight.data_ptr()
