"""Counts a configuration's parameters, and estimates the FLOPs of its whole training."""

import logging
from collections.abc import Iterator

import numpy as np
import torch

from harness.benchmark.flops import count_batch_flops
from harness.config.resolution import ResolvedConfig
from harness.data.batch_assembly import PASSAGE_LENGTH, QUESTION_LENGTH
from harness.data.collation import BatchCollator
from harness.plugins.factory import build_reader
from harness.training.sampling import BatchSampler
from harness.training.schedule import count_epochs
from readers import Reader

logger = logging.getLogger(__name__)

_MAX_SAMPLED_QUESTIONS = 4096
_LENGTH_STRATUM_COUNT = 3


def _iter_representative_rows(rows: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yields a row [fields, 1] for each stratum of passage length, and the rows it stands for.

    It is the row of `rows` [fields, rows] that is nearest to the stratum's mean lengths.
    """
    lengths = rows[[PASSAGE_LENGTH, QUESTION_LENGTH]].T
    order = rows[PASSAGE_LENGTH].argsort(kind="stable")
    for stratum in np.array_split(order, min(_LENGTH_STRATUM_COUNT, len(order))):
        distances = abs(lengths[stratum] / lengths[stratum].mean(0) - 1).sum(1)
        index = stratum[distances.argmin()]
        yield rows[:, [index]], float(lengths[stratum].sum() / lengths[index].sum())


class CostCounter:
    """Counts on a new reader on the CPU, so that no count depends on the seed or the device.

    Args:
        collator: of the training corpus, with the settings of `config`.
        question_indices: the questions that are trained on.
    """

    def __init__(
        self, config: ResolvedConfig, collator: BatchCollator, question_indices: np.ndarray
    ) -> None:
        self._config = config
        self._collator = collator
        self._question_indices = question_indices

    def _build_reader(self) -> Reader:
        config = self._config
        with torch.random.fork_rng(devices=[]):
            return build_reader(
                config.spec,
                config.reader_config,
                settings=config.settings,
                inputs=self._collator.inputs,
                seed=0,
            )

    def count_parameters(self) -> int:
        """Returns the number of trainable parameters."""
        parameters = self._build_reader().parameters()
        return sum(parameter.numel() for parameter in parameters if parameter.requires_grad)

    def estimate_training_flops(self) -> float:
        """Returns the matmul FLOPs of all steps, from a few windows and excerpts without padding.

        The optimizer's updates and validation are not included.
        """
        settings = self._config.settings
        question_count = len(self._question_indices)
        trained_count = question_count * count_epochs(question_count, settings)
        if not trained_count:
            return 0.0
        fractions = {True: settings.excerpts, False: 1 - settings.excerpts}
        reader = self._build_reader()
        flops = 0.0
        for use_excerpts, fraction in fractions.items():
            if fraction:
                flops += fraction * self._estimate_question_flops(reader, use_excerpts)
        return trained_count * flops

    def try_estimate_training_flops(self) -> float | None:
        """Returns None, with a warning, if the reader cannot run on one row on the CPU."""
        try:
            return self.estimate_training_flops()
        except Exception as error:  # a plugin may raise anything, and its run is still valid
            logger.warning("%s: its FLOPs cannot be counted: %r", self._config.spec.name, error)
            return None

    def _estimate_question_flops(self, reader: Reader, use_excerpts: bool) -> float:
        stride = 1 + len(self._question_indices) // _MAX_SAMPLED_QUESTIONS
        questions = self._question_indices[::stride]
        sampler = BatchSampler(self._collator)
        sample = sampler.sample(questions, np.random.default_rng(0), use_excerpts)
        flops = sum(
            row_count * count_batch_flops(reader, self._collator.collate_rows(row))
            for row, row_count in _iter_representative_rows(sample.rows)
        )
        return flops / len(questions)
