import json

import pytest

from harness.config.resolution import resolve_config
from harness.conformance.attention import measure_same_word_attention
from harness.conformance.checks import run_reader_checks
from harness.conformance.context import CheckContext
from harness.conformance.device_agreement import check_device_agreement
from harness.plugins.contract import ContractViolationError
from harness.plugins.discovery import find_plugins
from tests.helpers.batches import needs_gpu
from tests.helpers.plugins import find_line_number, write_plugin


def create_context(reader, device="cpu", **overrides):
    (plugin,) = find_plugins(str(reader))
    return CheckContext.from_config(resolve_config(plugin.load_spec(), overrides), device)


@pytest.mark.parametrize(
    ("init", "forward", "failed_check"),
    [
        ("", "return [Pointer(x[:, 1:, 0], x[:, 1:, 1])]", "shapes"),
        ("", "return [Pointer(x[..., 0], x[..., 1])]", "no probability on padding"),
        ("", "x = x * (1 + x.shape[1] / 50)", "the same result alone and in a batch"),
        ("self.unused = nn.Linear(2, 2)", "", "a gradient for every parameter"),
        ("self.scale = 1 + torch.rand(2)", "x = x * self.scale.to(x.device)", "saving and loading"),
        (
            "self.out.weight.data += int.from_bytes(os.urandom(4)) / 1e10",
            "",
            "the same result for the same seed",
        ),
        (
            "",
            "x = x.tanh() * 1e-3 + torch.arange(x.shape[1], device=x.device)[:, None]",
            "overfitting a few questions",
        ),
    ],
)
def test_first_failed_check_names_the_planted_fault(init, forward, failed_check, tmp_path):
    (plugin,) = find_plugins(str(write_plugin(tmp_path, init, forward)))
    results = run_reader_checks(resolve_config(plugin.load_spec()))
    assert next(result.name for result in results if result.error_message) == failed_check


def test_correct_reader_passes_with_unknown_attention(tmp_path, run_cli):
    output = run_cli("check", write_plugin(tmp_path), "--json").json
    assert len(output["checks"]) >= 7
    assert all(row["passed"] for row in output["checks"])
    assert output["same_word_attention"] == {"small": None}


def test_reader_exception_is_reported_with_its_file_and_line(tmp_path, run_cli):
    path = write_plugin(tmp_path, forward="x = self.out(x)")
    result = run_cli("check", path, "--json")
    (row,) = json.loads(result.out)["checks"]
    assert result.status == 1
    assert row["cause"].startswith("RuntimeError: ")
    assert row["cause"].endswith(f"({path}:{find_line_number(path, 'x = self.out(x)')})")


def write_attention_plugin(directory, similarity):
    statements = [
        "from readers.layers.attention import attend",
        "q = batch.question",
        "is_same = p.words[:, :, None] == q.words[:, None]",
        f"attend({similarity}, batch.vectors[q.words], q.mask)",
    ]
    return write_plugin(directory, forward="; ".join(statements))


@pytest.mark.parametrize(("scale", "expected_weight"), [(50, 1), (-50, 0), (0, None)])
def test_same_word_attention_matches_a_known_similarity(scale, expected_weight, tmp_path):
    context = create_context(write_attention_plugin(tmp_path, f"{scale}.0 * is_same"))
    attention = measure_same_word_attention(context)
    assert 0.05 < attention.uniform_weight < 0.5
    if expected_weight is None:
        expected_weight = attention.uniform_weight
    assert attention.weights == pytest.approx([expected_weight], abs=1e-5)


def test_check_prints_same_word_attention(tmp_path, run_cli):
    assert "100%" in run_cli("check", write_attention_plugin(tmp_path, "50.0 * is_same")).out


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("reader", ["smarnet", "match-lstm", "mpm", "bidaf"])
def test_built_in_reader_agrees_with_the_reference_path(reader, device):
    check_device_agreement(create_context(reader, device, hidden=16))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1.2 * x", "a probability differs"),
        ("1.2 * x - 0.2 * x.detach()", "the gradient of read"),
    ],
)
def test_disagreement_with_the_reference_path_is_detected(fault, message, tmp_path):
    """Only the reference path disables fused kernels, so on a CPU that flag tells it apart."""
    path = write_plugin(tmp_path, forward=f"x = {fault} if self.read.fused else x")
    with pytest.raises(ContractViolationError, match=message):
        check_device_agreement(create_context(path))
