"""The GPU's code path on the `meta` device, which has shapes and no values, and needs no GPU."""

import random

import numpy as np
import pytest
import torch

from harness.inference.decoding import DecodingConfig, search_spans
from harness.inference.engine import InferenceEngine
from harness.runtime.context import ComputeContext
from harness.runtime.host_access import HostAccessDetector, HostAccessError
from harness.training.executors.cuda_graph import CudaGraphStepExecutor
from harness.training.gradients import GradientComputer
from harness.training.trainer import Trainer
from tests.helpers.batches import RECURRENT_READERS, make_collator, make_example, make_reader
from tests.helpers.training import HookedReader

META = ComputeContext(torch.device("meta"), "float32", "fused")
FAULTS = {
    "item": lambda _, batch: batch.passage.mask.sum().item(),
    "branch": lambda _, batch: bool(batch.passage.mask.any()),
    "copy to host": lambda _, batch: batch.passage.words.cpu(),
    "boolean index": lambda _, batch: batch.passage.words[batch.passage.mask],
    "unique": lambda _, batch: batch.passage.words.unique(),
    "host operand": lambda _, batch: batch.question_type + torch.ones(len(batch.question_type)),
    "host index": lambda _, batch: batch.vectors[torch.arange(2)],
    "blocking upload": lambda _, batch: torch.ones(2).to(batch.vectors.device),
}
CAPTURE_FAULTS = {
    "strings": lambda _, batch: batch.passage.strings,
    "offsets": lambda _, batch: batch.passage.offsets,
    "copies a tensor to the host": lambda _, batch: batch.passage.lengths.cpu(),
    "call_count": lambda reader, _: setattr(reader, "call_count", reader.call_count + 1),
    "Python's random": lambda *_: random.random(),
    "NumPy's random": lambda *_: np.random.rand(),
    "CPU generator": lambda *_: torch.rand(()),
}


@pytest.fixture(scope="module")
def collator():
    examples = [make_example("Which bird?", f"{word} heron.", "heron") for word in ("A", "The big")]
    return make_collator(examples, optimizer="soap")


def train_and_predict(reader, collator, step_count=1):
    trainer = Trainer(reader, collator, META, seed=0)
    collator.get_tables(META.device)
    questions = np.arange(2)
    with HostAccessDetector(allow_uploads=True):
        for step in range(step_count):
            loss = trainer.train_step(questions, step, 1e-3, use_excerpts=True)
        with trainer.use_ema_weights() as averaged:
            batches = InferenceEngine(averaged, collator, META).compute_window_logits(questions)
        weights = (1.0,) * batches[0].logits.shape[1]
        for method in "span", "maxima", "expected-f1":
            spans, _ = search_spans(batches, np.ones(2, int), DecodingConfig(weights, method))
    return loss, spans


def find_obstacle(reader, collator):
    gradients = GradientComputer(reader.to(META.device).train(), collator, META, seed=0)
    return CudaGraphStepExecutor(gradients, graphs=None).find_obstacle()


@pytest.mark.parametrize("name", RECURRENT_READERS)
def test_training_and_prediction_stay_on_the_device(collator, name):
    step_count = 4 if name == "smarnet" else 1  # SOAP's fourth step refreshes its eigenbases
    loss, spans = train_and_predict(make_reader(name, collator, dropout=0.1), collator, step_count)
    assert loss.is_meta and loss.shape == ()
    assert spans.probability.is_meta and spans.probability.shape == (2, 20)


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_host_access_is_detected(collator, fault):
    reader = HookedReader(make_reader("mpm-plain", collator), FAULTS[fault])
    with pytest.raises(HostAccessError):
        train_and_predict(reader, collator)


@pytest.mark.parametrize("name", RECURRENT_READERS)
def test_built_in_reader_is_capturable(collator, name):
    assert find_obstacle(make_reader(name, collator, dropout=0.1), collator) is None


@pytest.mark.parametrize("cause", CAPTURE_FAULTS)
def test_capture_obstacle_is_named(collator, cause):
    reader = HookedReader(make_reader("mpm-plain", collator), CAPTURE_FAULTS[cause])
    assert cause in find_obstacle(reader, collator)


def test_change_in_the_first_pass_alone_is_no_obstacle(collator):
    pending_draws = [random.random]
    reader = HookedReader(
        make_reader("mpm-plain", collator), lambda *_: pending_draws and pending_draws.pop()()
    )
    assert find_obstacle(reader, collator) is None
    assert not pending_draws
