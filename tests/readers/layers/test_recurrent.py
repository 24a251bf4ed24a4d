import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import readers
from readers.kernels.matmul.int16 import Int16MatmulMode
from readers.kernels.rnn.cudnn import run_cudnn_rnn
from readers.layers.recurrent import GRU, LSTM, final_states
from tests.helpers.batches import compute_values_and_gradients


def run_packed_rnn(rnn, x, lengths):
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(rnn(packed)[0], batch_first=True, total_length=x.shape[1])[0]


@pytest.mark.parametrize("layer_class", [GRU, LSTM])
@given(
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=19),
    hidden_size=st.integers(1, 52),
    is_bidirectional=st.booleans(),
)
def test_every_backend_matches_torch_on_ragged_batches(
    layer_class, lengths, hidden_size, is_bidirectional
):
    torch.manual_seed(0)
    layer = layer_class(7, hidden_size, is_bidirectional)
    lengths = torch.tensor(lengths)
    x = torch.randn(len(lengths), int(lengths.max()) + 1, 7, requires_grad=True)
    leaves = [x, *layer.parameters()]
    expected = compute_values_and_gradients(run_packed_rnn(layer.rnn, x, lengths), *leaves)
    for backend in layer, partial(run_cudnn_rnn, layer.rnn):
        actual = compute_values_and_gradients(backend(x, lengths), *leaves)
        torch.testing.assert_close(actual, expected, atol=5e-5, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(layer(x, lengths), expected[0], atol=1e-5, rtol=0)


@pytest.mark.parametrize("layer_class", [GRU, LSTM])
@pytest.mark.parametrize("hidden_size", [1, 37, 100])
@pytest.mark.parametrize(
    "precision_mode, expected_dtype, tolerance",
    [
        (partial(torch.autocast, "cpu"), torch.bfloat16, 0.02),
        (Int16MatmulMode, torch.float32, 0.001),
    ],
)
def test_16_bit_precision_is_close_to_float32(
    layer_class, hidden_size, precision_mode, expected_dtype, tolerance
):
    torch.manual_seed(0)
    layer = layer_class(70, hidden_size)
    lengths = torch.tensor([40, 3, 17, 1, 25, 40, 9, 31, 12])
    x = torch.randn(9, 40, 70, requires_grad=True)
    leaves = [x, *layer.parameters()]
    with precision_mode():
        states = layer(x, lengths)
    assert states.dtype == expected_dtype
    actual_tensors = compute_values_and_gradients(states, *leaves)
    expected_tensors = compute_values_and_gradients(run_packed_rnn(layer.rnn, x, lengths), *leaves)
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).norm() / expected.norm() < tolerance


@pytest.mark.slow
def test_scan_is_correct_when_compiled_for_a_generic_cpu(tmp_path):
    generic_cpu_environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-k", "ragged or 16_bit"]
    assert subprocess.run(command, env=generic_cpu_environment).returncode == 0


def test_editing_any_kernel_invalidates_the_jit_cache(tmp_path):
    shutil.copytree(Path(readers.__file__).parent, tmp_path / "readers")
    program = (
        "from readers.kernels.rnn.cpu_scan import scan_forward_kernel as kernel\n"
        "print(kernel._cache._cache_file._index_name)"
    )

    def get_cache_file_name():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)

    original_name = get_cache_file_name()
    with (tmp_path / "readers/kernels/matmul/microkernel.py").open("a") as file:
        file.write("# changed")
    assert get_cache_file_name() != original_name


def test_final_states_equal_the_last_hidden_states_of_torch():
    layer = GRU(4, 6)
    lengths = torch.tensor([5, 1, 3])
    x = torch.randn(3, 5, 4)
    _, last_states = layer.rnn(
        pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    )
    expected = torch.cat(last_states.unbind(), -1)
    torch.testing.assert_close(final_states(layer(x, lengths), lengths), expected)
