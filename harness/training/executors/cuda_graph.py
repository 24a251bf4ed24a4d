"""Runs a training step on a GPU as CUDA graphs, with collation inside them."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from harness.runtime.device import copy_to_device, pin_for_device
from harness.training.executors.capture_check import find_capture_obstacle
from harness.training.executors.graph_cache import CudaGraphCache, run_on_parallel_streams
from harness.training.executors.packed_batch import BatchLayout, pack_sample, unpack_sample
from harness.training.executors.protocol import Stage
from harness.training.gradients import GradientComputer


class CudaGraphStepExecutor:
    """The host samples a batch's indices, copies them to a fixed address and replays a graph."""

    def __init__(self, gradients: GradientComputer, graphs: CudaGraphCache) -> None:
        self._gradients = gradients
        self._graphs = graphs
        self._device = gradients.compute.device
        self._tables = gradients.sampler.collator.get_tables(self._device)
        self._static_inputs: dict[BatchLayout, list[Tensor]] = {}
        self._static_loss = torch.zeros((), device=self._device)

    def find_obstacle(self) -> str | None:
        """Returns why the reader cannot be captured, from a trial on one question, or None."""
        question_indices = self._gradients.sampler.collator.corpus.windows["question"][:1]
        sample = self._gradients.sampler.sample(question_indices, np.random.default_rng(0))
        layout, tensors = pack_sample(sample, self._tables)
        inputs = [copy_to_device(tensor, self._device) for tensor in tensors]
        return find_capture_obstacle(self._gradients, *unpack_sample(layout, inputs, self._tables))

    def forward_backward(
        self, question_indices: np.ndarray, step: int, use_excerpts: bool
    ) -> Tensor:
        seed = self._gradients.derive_seed(step, 0)
        torch.cuda.manual_seed(seed)  # a replay reads the generator's seed and offset
        rng = np.random.default_rng(seed)
        sample = self._gradients.sampler.sample(question_indices, rng, use_excerpts)
        layout, tensors = pack_sample(sample, self._tables)
        if layout not in self._static_inputs:
            buffers = [torch.empty_like(tensor, device=self._device) for tensor in tensors]
            self._static_inputs[layout] = buffers
        for buffer, tensor in zip(self._static_inputs[layout], tensors, strict=True):
            buffer.copy_(pin_for_device(tensor, self._device), non_blocking=True)
        self._graphs.run_or_replay(layout, partial(self._compute_static_step, layout))
        return self._static_loss.clone()

    def _compute_static_step(self, layout: BatchLayout) -> None:
        batch, targets = unpack_sample(layout, self._static_inputs[layout], self._tables)
        result = self._gradients.compute_gradients(batch, targets, len(targets.rows))
        self._static_loss.copy_(self._gradients.reduce_and_clip([result]))

    def run_stage(self, stage: Stage) -> None:
        if stage.is_capturable:
            self._graphs.run_or_replay(stage.name, partial(run_on_parallel_streams, stage.tasks))
        else:
            for task in stage.tasks:
                task()
