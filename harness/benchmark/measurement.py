"""Times one reader through the code that a run uses."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice

import numpy as np

from harness.benchmark.cost_counter import CostCounter
from harness.config.resolution import ResolvedConfig
from harness.config.settings import Settings
from harness.data.collation import BatchCollator
from harness.data.datasets.synthetic import SYNTHETIC_SETTINGS, create_dataset
from harness.data.preparation import PreparedDataset, prepare_dataset
from harness.inference.engine import InferenceEngine
from harness.plugins.factory import build_reader
from harness.records.benchmark import ThroughputStats
from harness.runtime.context import ComputeContext
from harness.training.schedule import iter_batch_indices, select_training_questions
from harness.training.trainer import Trainer

_LATENCY_QUESTIONS = 40
_LEARNING_RATE_SCALE = 0.1  # there is no warm-up, and the loss must stay finite
_GPU_WARMUP_STEPS = 16  # SOAP's second refresh, which is the last stage to be captured
_GPU_ESTIMATE_STEPS = 10


def _count_tokens(collator: BatchCollator, question_indices: np.ndarray) -> int:
    windows = collator.corpus.get_window_indices(question_indices)
    return int(collator.get_window_lengths(windows).sum())


class ReaderBenchmark:
    """A trainer with `batch_count` full batches, at evenly spaced quantiles of passage length."""

    def __init__(
        self,
        config: ResolvedConfig,
        prepared: PreparedDataset,
        compute: ComputeContext,
        batch_count: int,
    ) -> None:
        settings = config.settings.model_copy(update={"passes": 1})
        collator, _ = BatchCollator.create_train_dev_collators(prepared, settings)
        reader = build_reader(config.spec, config.reader_config, settings, collator.inputs, seed=0)
        self.trainer = Trainer(reader, collator, compute, seed=0)
        self._on_cpu = compute.device.type == "cpu"

        questions = select_training_questions(collator, prepared.load_validation_mask())
        batches = list(iter_batch_indices(collator, questions, seed=0))
        batch_size = max(map(len, batches))
        batches = [batch for batch in batches if len(batch) == batch_size]
        batches.sort(key=partial(_count_tokens, collator))
        quantiles = (np.arange(batch_count) + 0.5) / batch_count
        self.batches = [batches[int(quantile * len(batches))] for quantile in quantiles]
        self.question_indices = np.concatenate(self.batches)

    def time_call(self, function: Callable[[], object]) -> float:
        """Returns the seconds until the device has finished the work that `function` starts."""
        self.trainer.compute.synchronize()
        start_time = time.perf_counter()
        function()
        self.trainer.compute.synchronize()
        return time.perf_counter() - start_time

    def train(self, batches: list[np.ndarray]) -> None:
        """Takes one training step on each batch."""
        learning_rate = _LEARNING_RATE_SCALE * self.trainer.settings.learning_rate
        for step, batch in enumerate(batches):
            self.trainer.train_step(batch, step, learning_rate)

    def warm_up_training(self) -> None:
        """Trains on the longest batch first, for its memory. A GPU captures a shape seen twice."""
        if self._on_cpu:
            self.train([self.batches[-1], self.batches[0]])
        else:
            repeats = max(2, math.ceil(_GPU_WARMUP_STEPS / len(self.batches)))
            self.train(repeats * self.batches[::-1])

    def prepare_inference(self) -> Callable[[np.ndarray], object]:
        """Returns a function that answers the questions at given indices, after a warm-up."""
        trainer = self.trainer
        engine = InferenceEngine(trainer.reader.eval(), trainer.collator, trainer.compute)
        decoding = engine.create_decoding_config(trainer.settings, allows_no_answer=False)
        predict = partial(engine.predict, decodings=[decoding])
        predict(self.batches[0] if self._on_cpu else self.question_indices)
        return predict

    def measure_throughput(self, function: Callable[[], object], repeats: int) -> ThroughputStats:
        """Returns the questions per second of a function that processes all the batches."""
        rates = [len(self.question_indices) / self.time_call(function) for _ in range(repeats)]
        return ThroughputStats(median=float(np.median(rates)), low=min(rates), high=max(rates))

    def measure_latencies_ms(self, predict: Callable[[np.ndarray], object]) -> np.ndarray:
        """Returns the time from one annotated question to its answers, for several questions."""
        stride = max(1, len(self.question_indices) // _LATENCY_QUESTIONS)
        questions = islice(cycle(self.question_indices[::stride, None]), _LATENCY_QUESTIONS)
        return 1000 * np.array([self.time_call(partial(predict, single)) for single in questions])


@cache
def _prepare_synthetic_dataset(vectors: str | None = None) -> PreparedDataset:
    settings = Settings.model_validate({**SYNTHETIC_SETTINGS, "vectors": vectors})
    return prepare_dataset(create_dataset(), settings)


def estimate_size(config: ResolvedConfig) -> tuple[int, float | None]:
    """Returns the parameter count, and training's FLOPs for each passage token, if countable.

    They are counted on synthetic text, with the file of `vectors` or else 300-dimensional vectors.
    """
    settings = config.settings.model_copy(update={"passes": 1, "min_steps": 0})
    prepared = _prepare_synthetic_dataset(settings.vectors)
    collator, _ = BatchCollator.create_train_dev_collators(prepared, settings)
    questions = select_training_questions(collator, prepared.load_validation_mask())
    counter = CostCounter(replace(config, settings=settings), collator, questions)
    lengths = collator.get_window_lengths(collator.corpus.get_window_indices(questions))
    excerpt_token_count = np.minimum(lengths, settings.excerpt_tokens).sum()
    token_count = settings.excerpts * excerpt_token_count + (1 - settings.excerpts) * lengths.sum()
    flops = counter.try_estimate_training_flops()
    return counter.count_parameters(), None if flops is None else flops / float(token_count)


def estimate_tokens_per_second(config: ResolvedConfig, compute: ComputeContext) -> float:
    """Returns training's passage tokens per second, from one micro-batch or a few GPU steps."""
    benchmark = ReaderBenchmark(config, _prepare_synthetic_dataset(), compute, batch_count=1)
    if compute.device.type == "cpu":
        batches = [benchmark.batches[0][: config.settings.micro_batch]]
        benchmark.train([batches[0][:2]])
    else:
        batches = benchmark.batches * _GPU_ESTIMATE_STEPS
        benchmark.warm_up_training()
    token_count = _count_tokens(benchmark.trainer.collator, np.concatenate(batches))
    return token_count / benchmark.time_call(partial(benchmark.train, batches))
