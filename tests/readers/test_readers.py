"""Properties that every recurrent reader has."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch

from harness.config.resolution import resolve_config
from harness.conformance.checks import run_reader_checks
from harness.data.datasets.sample import generate_sample_examples
from readers import registry
from readers.kernels.matmul import bfloat16
from readers.kernels.matmul.int16 import Int16MatmulMode
from tests.helpers.batches import (
    RECURRENT_READERS,
    collate_all,
    make_collator,
    make_example,
    make_reader,
)

FEATURES = ["pos", "ner", "term_frequency", "exact_match", "surprisal", "question_type"]
CHECK_COUNT = 7
QUESTION_TYPE_COUNT = 11


@pytest.fixture(scope="module")
def collator():
    short_example = make_example("Is it so?", "It is not so at all.", "not")
    return make_collator([*generate_sample_examples(0, 2)[::3], short_example])


def compute_logits(reader, batch):
    """Returns [2 * pointers, batch, time]."""
    pointers = reader(batch)
    return torch.stack([logits for pointer in pointers for logits in (pointer.start, pointer.end)])


def perturb_feature(batch, feature):
    if feature == "question_type":
        return replace(batch, question_type=(batch.question_type + 1) % QUESTION_TYPE_COUNT)
    if feature == "characters":
        return replace(batch, spellings=batch.spellings + 1)
    field = "entity" if feature == "ner" else feature
    passage, question = (
        replace(text, **{field: getattr(text, field) + 1})
        for text in (batch.passage, batch.question)
    )
    return replace(batch, passage=passage, question=question)


@pytest.mark.parametrize("name", RECURRENT_READERS)
def test_reader_passes_the_conformance_checks(name):
    results = list(run_reader_checks(resolve_config(registry.load_reader_spec(name))))
    assert [result for result in results if result.error_message] == []
    assert len(results) >= CHECK_COUNT


@pytest.mark.parametrize("name", RECURRENT_READERS)
@pytest.mark.parametrize(
    "precision_mode, tolerance", [(Int16MatmulMode, 0.01), (bfloat16.Bfloat16MatmulMode, 0.15)]
)
def test_16_bit_gradients_are_close_to_those_of_stock_layers(
    name, precision_mode, tolerance, monkeypatch
):
    monkeypatch.setattr(bfloat16, "IS_SUPPORTED", True)
    collator = make_collator(generate_sample_examples(0, 2))

    def compute_gradient(kernels, mode):
        reader = make_reader(name, collator, kernels=kernels)
        with mode:
            loss = compute_logits(reader, collate_all(collator)).log_softmax(-1)[..., 2].sum()
        gradients = torch.autograd.grad(loss, list(reader.parameters()))
        return torch.cat([gradient.flatten() for gradient in gradients])

    actual = compute_gradient("fused", precision_mode())
    expected = compute_gradient("stock", nullcontext())
    assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("name", RECURRENT_READERS)
def test_fused_kernels_match_stock_layers_in_values_and_gradients(name, collator):
    batch = collate_all(collator)

    def compute_outputs(kernels):
        reader = make_reader(name, collator, kernels=kernels)
        log_probabilities = compute_logits(reader, batch).log_softmax(-1)
        loss = log_probabilities[..., 2].sum()
        return [log_probabilities.exp(), *torch.autograd.grad(loss, list(reader.parameters()))]

    torch.testing.assert_close(
        compute_outputs("fused"), compute_outputs("stock"), atol=5e-4, rtol=2e-3
    )


@pytest.mark.parametrize("name", RECURRENT_READERS)
@pytest.mark.parametrize("use_bfloat16", [False, True])
def test_single_token_passage_has_probability_one_and_finite_gradients(name, use_bfloat16):
    for examples in (
        [make_example("I", "a")],
        [make_example("a b", "I"), make_example("Is it?", "to be or no")],
    ):
        collator = make_collator(examples)
        reader = make_reader(name, collator).train()
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            log_probabilities = compute_logits(reader, collate_all(collator)).log_softmax(-1)
        gradients = torch.autograd.grad(log_probabilities[..., 0].sum(), list(reader.parameters()))
        assert (log_probabilities[:, 0, 0] == 0).all()
        assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", ["smarnet", "match-lstm", "mpm", "bidaf"])
@pytest.mark.parametrize("feature", [*FEATURES, "characters"])
def test_feature_affects_the_logits_only_when_enabled(name, feature, collator):
    batch = collate_all(collator)
    for is_enabled in True, False:
        overrides = dict.fromkeys(FEATURES, True) | {feature: is_enabled}
        reader = make_reader(name, collator, **overrides)
        perturbed_logits = compute_logits(reader, perturb_feature(batch, feature))
        has_effect = not torch.equal(compute_logits(reader, batch), perturbed_logits)
        assert has_effect == is_enabled


@pytest.mark.parametrize(
    "name, overrides",
    [
        ("smarnet", {"lexical_gate": False}),
        ("smarnet", {"question_gate": False}),
        ("smarnet", {"self_alignment": False}),
        ("smarnet", {"hops": 1}),
        ("smarnet", {"similarity": "contextual"}),
        ("smarnet", {"aggregation": True, "residual": True}),
        ("smarnet", dict.fromkeys(FEATURES, False)),
        ("match-lstm", {"preprocessing_output_gate": True}),
        ("match-lstm", {"preprocessing_merge": "concat"}),
        ("match-lstm", {"shared_match_cell": False}),
        ("match-lstm", {"bidirectional_preprocessing": False}),
        ("match-lstm", {"bidirectional_pointer": False}),
    ],
)
def test_ablation_changes_the_parameters_and_leaves_none_unused(name, overrides, collator):
    def get_parameter_shapes(reader):
        return {key: parameter.shape for key, parameter in reader.named_parameters()}

    reader = make_reader(name, collator, **overrides)
    total = compute_logits(reader, collate_all(collator))[..., 0].sum()
    gradients = torch.autograd.grad(total, list(reader.parameters()), allow_unused=True)
    assert all(gradient is not None for gradient in gradients)
    assert get_parameter_shapes(reader) != get_parameter_shapes(make_reader(name, collator))


def test_smarnet_alpha_changes_only_the_weight_of_the_second_answer(collator):
    batch = collate_all(collator)
    reader = make_reader("smarnet", collator, alpha=2)
    equal_weight_reader = make_reader("smarnet", collator, alpha=1)
    assert torch.equal(compute_logits(reader, batch), compute_logits(equal_weight_reader, batch))
    assert [pointer.weight for pointer in reader(batch)] == [1, 2]
