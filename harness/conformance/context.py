"""The data and models that the checks of one reader share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from harness.config.resolution import ResolvedConfig
from harness.data.collation import BatchCollator
from harness.data.datasets.synthetic import create_short_dataset
from harness.data.preparation import prepare_dataset
from harness.inference.engine import InferenceEngine
from harness.plugins.factory import build_reader
from harness.runtime.context import ComputeContext
from harness.training.loss import compute_span_loss
from harness.training.sampling import BatchSampler
from harness.training.trainer import Trainer
from harness.utils.process_pool import get_cpu_count
from readers import Pointer, Reader

# The checks need no download, and compare results with the tolerances of float32.
_FIXED_SETTINGS = {"pipeline": "blank:en", "vectors": None, "precision": "float32", "averaging": 0}
_WARM_UP_STEPS = 2


@dataclass(frozen=True)
class CheckContext:
    """A reader's config, with a few generated questions that have one window each."""

    config: ResolvedConfig
    collator: BatchCollator
    compute: ComputeContext

    @classmethod
    def from_config(cls, config: ResolvedConfig, device: str) -> Self:
        """`device` is the value of `--device`."""
        settings = config.settings.model_copy(update=_FIXED_SETTINGS)
        prepared = prepare_dataset(create_short_dataset(), settings)
        collator, _ = BatchCollator.create_train_dev_collators(prepared, settings)
        return cls(
            config=ResolvedConfig(config.spec, config.reader_config, settings),
            collator=collator,
            compute=ComputeContext.from_settings(device, settings, get_cpu_count()),
        )

    @property
    def indices(self) -> np.ndarray:
        """The index of every question, which is also the index of its window."""
        return np.arange(len(self.collator.corpus.questions))

    def build_reader(self, seed: int = 0) -> Reader:
        """Returns an untrained reader on the device, in evaluation mode."""
        settings = self.config.settings.model_copy(update={"kernels": self.compute.kernels})
        reader = build_reader(
            spec=self.config.spec,
            config=self.config.reader_config,
            settings=settings,
            inputs=self.collator.inputs,
            seed=seed,
        )
        return reader.to(self.compute.device).eval()

    def build_trainer(self) -> Trainer:
        """Returns a trainer of a new reader, from seed 0."""
        return Trainer(self.build_reader(), self.collator, self.compute, seed=0)

    def train_reader(self) -> Reader:
        """Returns a reader in evaluation mode after a few steps, so that no bias is still 0."""
        trainer = self.build_trainer()
        for step in range(_WARM_UP_STEPS):
            trainer.train_step(self.indices, step, self.config.settings.learning_rate)
        return trainer.reader.eval()

    def compute_pointers(self, reader: Reader, windows: np.ndarray) -> Sequence[Pointer]:
        """Returns what `reader` returns for one batch of `windows`, without gradients."""
        return InferenceEngine(reader, self.collator, self.compute).compute_span_logits(windows)

    def compute_probabilities(self, reader: Reader, windows: np.ndarray) -> Tensor:
        """Returns each pointer's start and end distributions: [pointers × 2, batch, time]."""
        pointers = self.compute_pointers(reader, windows)
        logits = [side for pointer in pointers for side in (pointer.start, pointer.end)]
        return torch.stack(logits).float().softmax(-1).cpu()

    def compute_gradients(self, reader: Reader) -> dict[str, Tensor | None]:
        """Returns the loss's gradient on all questions, for each trainable parameter by name."""
        sampler = BatchSampler(self.collator)
        sample = sampler.sample(self.indices, np.random.default_rng(0))
        batch, targets = sampler.collate(sample, self.compute.device)
        reader.zero_grad()
        with self.compute.forward_context():
            pointers = reader(batch)
        # With "no answer" in the softmax, even a bias that all tokens share has a gradient.
        compute_span_loss(pointers, targets, allows_no_answer=True).sum().backward()
        return {
            name: None if parameter.grad is None else parameter.grad.cpu()
            for name, parameter in reader.named_parameters()
            if parameter.requires_grad and parameter.numel()
        }
