"""The Triton scan against torch's own layers. With no GPU, it runs in Triton's interpreter."""

import copy
from contextvars import Context
from types import SimpleNamespace

import pytest
import torch

from readers.kernels.dispatch import select_kernels
from readers.kernels.rnn import function
from readers.kernels.rnn.function import is_scan_supported, use_triton_backend
from readers.layers.match import MatchLSTM
from readers.layers.recurrent import GRU, LSTM, disable_fused_kernels
from tests.helpers.batches import compute_values_and_gradients, needs_gpu
lazy from readers.kernels.rnn.triton_backend import TritonScanBackend

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HIDDEN_SIZES = [1, 16, 37, *(pytest.param(size, marks=needs_gpu) for size in (100, 150, 256, 300))]


@pytest.fixture(autouse=True)
def _use_triton(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(function, "_create_backend", lambda cell, _: TritonScanBackend(cell))
    torch.manual_seed(0)
    with use_triton_backend():
        yield


def assert_matches_reference(layer, call, inputs, use_bfloat16=False):
    reference = copy.deepcopy(layer).double()
    disable_fused_kernels(reference)
    reference_inputs = [x.double().requires_grad_() for x in inputs]
    expected = compute_values_and_gradients(
        call(reference, *reference_inputs), *reference_inputs, *reference.parameters()
    )
    layer.to(DEVICE)
    inputs = [x.to(DEVICE).requires_grad_() for x in inputs]
    with torch.autocast(DEVICE, torch.bfloat16, use_bfloat16):
        states = call(layer, *inputs)
        with torch.no_grad():
            torch.testing.assert_close(call(layer, *inputs), states)
    actual = compute_values_and_gradients(states, *inputs, *layer.parameters())
    tolerance = 1e-4
    if use_bfloat16:
        tolerance = 0.06
    elif not is_scan_supported(inputs[0], states.shape[-1] // 2):
        tolerance = 2e-3  # cuDNN multiplies in TF32
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert (actual_tensor - expected_tensor).norm() <= tolerance * expected_tensor.norm()


def make_match_call(passage_lengths, question_lengths):
    def make_text(lengths, x):
        mask = torch.arange(x.shape[1]) < lengths[:, None]
        return SimpleNamespace(lengths=lengths, mask=mask.to(x.device))

    def call(layer, p, q):
        return layer(p, q, make_text(passage_lengths, p), make_text(question_lengths, q))

    return call


@pytest.mark.parametrize("layer_type", [GRU, LSTM])
@pytest.mark.parametrize("hidden", HIDDEN_SIZES)
def test_recurrent_layer_matches_torch(layer_type, hidden):
    lengths = torch.tensor([5, 1, 4])
    layer = layer_type(7, hidden, bidirectional=hidden != 16)
    assert_matches_reference(layer, lambda layer, x: layer(x, lengths), [torch.randn(3, 6, 7)])


@pytest.mark.parametrize("hidden", HIDDEN_SIZES)
def test_match_lstm_matches_its_reference_loop(hidden):
    call = make_match_call(torch.tensor([4, 1, 3]), torch.tensor([2, 35, 16]))
    inputs = [torch.randn(3, 5, 6), torch.randn(3, 36, 6)]
    assert_matches_reference(MatchLSTM(6, hidden), call, inputs)


@needs_gpu
@pytest.mark.parametrize("use_bfloat16", [False, True])
@pytest.mark.parametrize("layer_type", [GRU, LSTM, MatchLSTM])
def test_more_programs_than_multiprocessors(layer_type, use_bfloat16):
    lengths = torch.randint(1, 61, (100,))
    x = torch.randn(100, 60, 16)
    if layer_type is MatchLSTM:
        call = make_match_call(lengths, torch.randint(1, 21, (100,)))
        inputs = [x, torch.randn(100, 20, 16)]
        assert_matches_reference(MatchLSTM(16, 150), call, inputs, use_bfloat16)
    else:
        layer = layer_type(16, 100)
        assert_matches_reference(layer, lambda layer, x: layer(x, lengths), [x], use_bfloat16)


def test_triton_backend_is_selected_only_by_compiled_kernels(monkeypatch):
    monkeypatch.setattr(function, "_is_triton_usable", lambda: True)
    x = torch.empty(0, device="meta")

    def is_selected(kernels):
        with select_kernels(x.device, "float32", kernels):
            return is_scan_supported(x, 100)

    assert [Context().run(is_selected, name) for name in ("fused", "compiled")] == [False, True]
