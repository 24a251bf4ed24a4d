"""The config, data and device that one job uses, loaded in its worker."""

from functools import cached_property

import numpy as np

from harness.config.resolution import ResolvedConfig
from harness.data.collation import BatchCollator
from harness.data.preparation import PreparedDataset
from harness.plugins.factory import build_reader
from harness.runtime.context import ComputeContext
from harness.training.schedule import select_training_questions
from readers import Reader


class JobContext:
    """The inputs that training and evaluation share."""

    def __init__(
        self, config: ResolvedConfig, dataset: PreparedDataset, compute: ComputeContext, seed: int
    ) -> None:
        self.config = config
        self.compute = compute
        self.seed = seed
        collators = BatchCollator.create_train_dev_collators(dataset, config.settings)
        self.train_collator, self.dev_collator = collators
        self._held_out_mask = dataset.load_validation_mask()

    @cached_property
    def training_indices(self) -> np.ndarray:
        """The indices in the training corpus of the questions that are trained on."""
        return select_training_questions(self.train_collator, self._held_out_mask)

    @cached_property
    def held_out_indices(self) -> np.ndarray:
        """The indices in the training corpus of the validation questions."""
        return np.flatnonzero(self._held_out_mask)

    @cached_property
    def dev_indices(self) -> np.ndarray:
        return np.arange(len(self.dev_collator.corpus.questions))

    def build_reader(self, config: ResolvedConfig) -> Reader:
        """Returns a newly initialized reader with `config`, on the device, in evaluation mode."""
        reader = build_reader(
            config.spec,
            config.reader_config,
            settings=config.settings,
            inputs=self.train_collator.inputs,
            seed=self.seed,
        )
        return reader.to(self.compute.device).eval()
