import pytest
import torch

from readers.kernels.rnn.cell_type import CellType
from readers.kernels.rnn.function import AttentionMemory, fused_rnn_scan
from readers.kernels.rnn.reference import rnn_scan_reference
from tests.helpers.batches import compute_values_and_gradients

PROJECTION_BLOCK_COUNTS = {CellType.GRU: 3, CellType.LSTM: 4, CellType.MATCH_LSTM: 5}


def make_leaf(*shape, scale=1.0):
    return (scale * torch.randn(shape)).requires_grad_()


@pytest.mark.parametrize("cell_type", CellType)
@pytest.mark.parametrize("hidden_size, direction_count", [(1, 2), (16, 1), (37, 2)])
def test_scan_matches_reference_in_values_and_gradients(cell_type, hidden_size, direction_count):
    torch.manual_seed(0)
    lengths = torch.tensor([6, 1, 3, 7, 2, 7, 4, 1, 5])  # more sequences than one tile holds
    batch_size = len(lengths)
    projection_size = PROJECTION_BLOCK_COUNTS[cell_type] * hidden_size
    input_projection = make_leaf(batch_size, 8, direction_count, projection_size)
    weight = make_leaf(direction_count, projection_size, hidden_size, scale=hidden_size**-0.5)
    bias = make_leaf(direction_count, projection_size)
    arguments = [cell_type, input_projection, lengths, weight, bias]
    leaves = [input_projection, weight, bias]
    if cell_type == CellType.MATCH_LSTM:
        question_lengths = torch.tensor([4, 1, 2, 3, 4, 1, 2, 3, 4])
        keys = make_leaf(batch_size, direction_count, 4, hidden_size)
        values = make_leaf(batch_size, direction_count, 4, 4 * hidden_size)
        score_weight = make_leaf(direction_count, hidden_size, scale=hidden_size**-0.5)
        arguments.append(AttentionMemory(question_lengths, keys, values, score_weight))
        leaves += [keys, values, score_weight]

    actual = compute_values_and_gradients(fused_rnn_scan(*arguments), *leaves)
    expected = compute_values_and_gradients(rnn_scan_reference(*arguments), *leaves)
    torch.testing.assert_close(actual, expected, atol=5e-5, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(fused_rnn_scan(*arguments), expected[0], atol=1e-5, rtol=0)
