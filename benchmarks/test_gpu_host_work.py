"""The host's own work in a GPU training step on SQuAD. No kernel is launched."""

import os
from itertools import count, cycle

import pytest
import torch

from harness.config.resolution import resolve_config
from harness.config.settings import BUDGETS
from harness.data.collation import BatchCollator
from harness.data.datasets.registry import open_dataset
from harness.data.preparation import prepare_dataset
from harness.plugins.factory import build_reader
from harness.runtime.context import ComputeContext
from harness.training.executors.cuda_graph import CudaGraphStepExecutor
from harness.training.gradients import GradientComputer
from harness.training.optimizers import build_optimizer, build_step_stages
from harness.training.schedule import iter_batch_indices, select_training_questions
from readers.smarnet import SMARNET


class SkippedGraphs:
    def run_or_replay(self, key, task):
        pass


@pytest.mark.skipif("HARNESS_DATA" not in os.environ, reason="needs SQuAD: set HARNESS_DATA")
@pytest.mark.parametrize("use_excerpts", [False, True], ids=["passages", "excerpts"])
def test_host_work_in_a_captured_step(benchmark, monkeypatch, use_excerpts):
    # Until CUDA is initialized, torch defers this call and formats a traceback for it.
    monkeypatch.setattr(torch.cuda, "manual_seed", torch.Generator().manual_seed)
    config = resolve_config(SMARNET, BUDGETS["standard"])
    settings = config.settings
    prepared = prepare_dataset(open_dataset("squad"), settings)
    collator, _ = BatchCollator.create_train_dev_collators(prepared, settings)
    compute = ComputeContext(torch.device("meta"), "float32", "compiled")
    reader = build_reader(SMARNET, config.reader_config, settings, collator.inputs, seed=0)
    gradients = GradientComputer(reader.to(compute.device), collator, compute, seed=0)
    optimizer = build_optimizer(gradients.parameters, settings, compute)
    executor = CudaGraphStepExecutor(gradients, SkippedGraphs())
    questions = select_training_questions(collator, prepared.load_validation_mask())
    batches = cycle(list(iter_batch_indices(collator, questions, seed=0)))
    steps = count()

    def run_step():
        loss = executor.forward_backward(next(batches), next(steps), use_excerpts)
        for stage in build_step_stages(optimizer):
            executor.run_stage(stage)
        return loss

    assert benchmark.pedantic(run_step, rounds=1500, warmup_rounds=100).is_meta
