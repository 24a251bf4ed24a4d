"""Runs a training step on a GPU eagerly, as one batch, without synchronizing."""

import numpy as np
import torch
from torch import Tensor

from harness.training.executors.protocol import Stage
from harness.training.gradients import GradientComputer


class CudaStepExecutor:
    def __init__(self, gradients: GradientComputer) -> None:
        self._gradients = gradients

    def forward_backward(
        self, question_indices: np.ndarray, step: int, use_excerpts: bool
    ) -> Tensor:
        gradients = self._gradients
        seed = gradients.derive_seed(step, 0)
        torch.cuda.manual_seed(seed)
        torch.default_generator.manual_seed(gradients.derive_seed(step, 1))
        rng = np.random.default_rng(seed)
        sample = gradients.sampler.sample(question_indices, rng, use_excerpts)
        batch, targets = gradients.sampler.collate(sample, gradients.compute.device)
        result = gradients.compute_gradients(batch, targets, len(question_indices))
        return gradients.reduce_and_clip([result])

    def run_stage(self, stage: Stage) -> None:
        for task in stage.tasks:
            task()
