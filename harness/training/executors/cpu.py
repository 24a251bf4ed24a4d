"""Runs a training step on a CPU, with a micro-batch or an optimizer task for each thread."""

import math
import operator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from harness.training.executors.protocol import Stage
from harness.training.gradients import GradientComputer
from readers.layers.dropout import use_dropout_generator


class CpuStepExecutor:
    def __init__(self, gradients: GradientComputer, micro_batch_size: int) -> None:
        self._gradients = gradients
        self._micro_batch_size = micro_batch_size
        # Threads may share a reader only if its forward pass changes no shared state: neither a
        # buffer nor torch's default generator. None means that no step has shown it yet.
        self._is_thread_safe: bool | None = False if list(gradients.reader.buffers()) else None

    def forward_backward(
        self, question_indices: np.ndarray, step: int, use_excerpts: bool
    ) -> Tensor:
        gradients = self._gradients
        micro_batch_count = math.ceil(len(question_indices) / self._micro_batch_size)

        def run_micro_batch(index: int) -> list[Tensor]:
            seed = gradients.derive_seed(step, index)
            # Questions are sorted by length, so a stride gives each thread the same amount of work.
            sample = gradients.sampler.sample(
                question_indices[index::micro_batch_count],
                np.random.default_rng(seed),
                use_excerpts,
            )
            batch, targets = gradients.sampler.collate(sample)
            with use_dropout_generator(torch.Generator().manual_seed(seed)):
                return gradients.compute_gradients(batch, targets, len(question_indices))

        torch.default_generator.manual_seed(gradients.derive_seed(step, micro_batch_count))
        rng_state = torch.get_rng_state()
        compute = gradients.compute
        if not self._is_thread_safe:
            compute = replace(compute, threads=1)
        results = compute.parallel_map(run_micro_batch, range(micro_batch_count))
        if self._is_thread_safe is not False:
            self._is_thread_safe = rng_state.equal(torch.get_rng_state())
        (loss,) = compute.parallel_map(gradients.reduce_and_clip, [results])
        return loss

    def run_stage(self, stage: Stage) -> None:
        self._gradients.compute.parallel_map(operator.call, stage.tasks)
