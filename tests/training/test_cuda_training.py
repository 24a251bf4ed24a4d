import numpy as np
import pytest
import torch

from harness.data.datasets.sample import generate_sample_examples
from harness.errors import UserError
from harness.runtime.device import CPU
from harness.training.executors.cuda import CudaStepExecutor
from harness.training.executors.packed_batch import pack_sample, unpack_sample
from harness.training.loss import compute_span_loss
from harness.training.sampling import BatchSampler
from tests.helpers.batches import make_collator, make_reader, needs_gpu
from tests.helpers.training import HookedReader, make_trainer

READERS = ["smarnet", "match-lstm", "mpm", "mpm-attention", "bidaf"]


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("sends_tokens", [False, True])
def test_padding_to_a_static_shape_changes_no_loss(name, sends_tokens):
    collator = make_collator(generate_sample_examples(0, 2))
    reader = make_reader(name, collator)
    sampler = BatchSampler(collator)
    sample = sampler.sample(np.arange(9), np.random.default_rng(0))
    tables = collator.get_tables(CPU)
    layout, tensors = pack_sample(sample, tables)
    padded = unpack_sample(layout, tensors if sends_tokens else tensors[:1], tables)
    assert padded[0].question.mask.shape[1] == 32
    actual, expected = (
        compute_span_loss(reader(batch), targets, allows_no_answer=False)
        for batch, targets in (padded, sampler.collate(sample))
    )
    torch.testing.assert_close(actual, expected)


def compute_losses(name, device, reader_settings, is_eager=False, **settings):
    """Each of three batch sizes comes often enough to be captured and replayed."""
    collator = make_collator(generate_sample_examples(0, 12), precision="float32", **settings)
    trainer = make_trainer(make_reader(name, collator, **reader_settings), collator, device)
    if is_eager:
        trainer.executor = CudaStepExecutor(trainer.executor._gradients)
    rng = np.random.default_rng(0)
    losses = [
        trainer.train_step(rng.permutation(60)[: 12 + step % 3], step, 2e-4 * step)
        for step in range(21)
    ]
    return torch.stack(losses).tolist()


@needs_gpu
@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("kernels", ["fused", "stock", "compiled"])
def test_gpu_losses_match_cpu_losses(name, kernels):
    actual = compute_losses(name, "cuda", {"dropout": 0}, kernels=kernels)
    expected = compute_losses(name, "cpu", {"dropout": 0}, kernels="stock")
    assert actual == pytest.approx(expected, rel=0.02)


@needs_gpu
@pytest.mark.parametrize("kernels", ["fused", "compiled"])
def test_soap_gpu_losses_match_cpu_losses(kernels):
    """The eigenbases differ between the devices, so the losses drift apart."""
    actual, expected = (
        compute_losses("smarnet", device, {"dropout": 0}, optimizer="soap", kernels=own_kernels)
        for device, own_kernels in (("cuda", kernels), ("cpu", "stock"))
    )
    assert actual == pytest.approx(expected, rel=0.03) and actual[-1] < 0.95 * actual[0]


@needs_gpu
@pytest.mark.parametrize("name, hidden", [("smarnet", 20), ("match-lstm", 20), ("mpm", 260)])
def test_replayed_step_draws_the_same_dropout_masks_as_an_eager_step(name, hidden):
    reader_settings = {"dropout": 0.4, "hidden": hidden}
    replayed, eager = (
        compute_losses(name, "cuda", reader_settings, is_eager, kernels="compiled")[:12]
        for is_eager in (False, True)
    )
    assert replayed == pytest.approx(eager, rel=0.005)


def count_forward_calls(kernels, hook=lambda batch: None):
    """Returns how often `forward` runs in Python during six steps of one shape."""
    calls = []
    collator = make_collator(generate_sample_examples(0, 2), kernels=kernels)
    reader = HookedReader(make_reader("mpm-plain", collator), lambda _, b: calls.append(hook(b)))
    trainer = make_trainer(reader, collator, "auto")
    calls.clear()
    for step in range(6):
        trainer.train_step(np.arange(6), step, 1e-3)
    return len(calls)


@needs_gpu
def test_reader_is_replayed_only_with_compiled_kernels():
    assert (count_forward_calls("fused"), count_forward_calls("compiled")) == (6, 2)


def test_compiled_kernels_refuse_a_reader_that_cannot_be_captured():
    with pytest.raises(UserError, match="kernels=compiled"):
        count_forward_calls("compiled", lambda batch: batch.passage.strings[0])
