import numpy as np
import pytest
import torch

from harness.benchmark.cost_counter import CostCounter
from harness.benchmark.flops import count_batch_flops
from harness.config.resolution import resolve_config
from harness.data.collation import BatchCollator
from harness.data.datasets.synthetic import SYNTHETIC_SETTINGS, create_dataset
from harness.data.preparation import prepare_dataset
from harness.plugins.discovery import find_plugins
from harness.plugins.factory import build_reader
from tests.helpers.plugins import write_plugin

QUESTION_INDICES = np.arange(40)
# The plugin's bidirectional GRU from 300 to 16 dimensions, and its linear layer.
TOKEN_FLOPS = 3 * 2 * (2 * 3 * 16 * (300 + 16) + 32 * 2)


def create_inputs(reader, **settings):
    spec = find_plugins(str(reader))[0].load_spec()
    config = resolve_config(spec, SYNTHETIC_SETTINGS, settings)
    dataset = prepare_dataset(create_dataset(len(QUESTION_INDICES)), config.settings)
    collator, _ = BatchCollator.create_train_dev_collators(dataset, config.settings)
    return config, collator


@pytest.mark.parametrize(
    "init", ["", "self.read = nn.GRU(300, 16, batch_first=True, bidirectional=True)"]
)
def test_counts_match_the_formula_of_a_gru(init, tmp_path):
    path = write_plugin(tmp_path, init=init)
    if init:
        path.write_text(path.read_text().replace(", p.lengths))", ")[0])"))
    config, collator = create_inputs(path, passes=2, excerpts=0.25, excerpt_tokens=20)
    token_count = 2 * (0.25 * 20 * 40 + 0.75 * collator.get_window_lengths(QUESTION_INDICES).sum())
    counter = CostCounter(config, collator, QUESTION_INDICES)
    rng_state = torch.get_rng_state()
    assert counter.count_parameters() == 2 * 3 * 16 * (300 + 16 + 2) + 33 * 2
    assert counter.estimate_training_flops() == pytest.approx(token_count * TOKEN_FLOPS, rel=0.03)
    assert torch.get_rng_state().equal(rng_state)


@pytest.mark.parametrize(
    ("layer", "call", "expected_flops"),
    [
        ("nn.LSTM(2, 8, batch_first=True)", "x", lambda length: length * 4 * 8 * (2 + 8)),
        (
            "nn.MultiheadAttention(2, 1, batch_first=True)",
            "x, x, x, need_weights=False",
            lambda length: length * 4 * 2 * 2 + 2 * length**2 * 2,
        ),
    ],
    ids=["lstm", "attention"],
)
def test_fused_torch_layers_are_counted(layer, call, expected_flops, tmp_path):
    path = write_plugin(tmp_path, init=f"self.extra = {layer}", forward=f"self.extra({call})")
    config, collator = create_inputs(path)
    reader = build_reader(config.spec, config.reader_config, config.settings, collator.inputs, 0)
    batch = collator.collate(np.array([0]))
    length = int(batch.passage.lengths[0])
    assert count_batch_flops(reader, batch) == length * TOKEN_FLOPS + 6 * expected_flops(length)


def test_max_pool_matching_is_counted():
    flops = []
    for strategy in "max_matching", "full_matching":
        config, collator = create_inputs("mpm", hidden=8, **{strategy: False})
        flops.append(CostCounter(config, collator, QUESTION_INDICES).estimate_training_flops())
    token_count = collator.get_window_lengths(QUESTION_INDICES).sum()
    one_word_flops = token_count * 3 * 2 * 2 * config.reader_config.perspectives * 8
    assert flops[1] - flops[0] > 5 * one_word_flops  # a question has more than 6 words


def test_reader_that_needs_a_larger_batch_has_no_count(tmp_path, caplog):
    path = write_plugin(tmp_path, forward="assert len(x) > 1")
    counter = CostCounter(*create_inputs(path), QUESTION_INDICES)
    assert counter.try_estimate_training_flops() is None
    assert "small: its FLOPs cannot be counted" in caplog.text
