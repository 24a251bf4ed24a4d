"""Measures one benchmark case, in processes of its own so that its peak memory is its own."""

import time
from concurrent.futures import BrokenExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from harness.benchmark.flops import count_training_flops, measure_peak_flops
from harness.benchmark.measurement import ReaderBenchmark
from harness.config.formatting import SettingValue
from harness.config.resolution import resolve_config
from harness.data.preparation import PreparedDataset
from harness.plugins.discovery import ReaderPlugin
from harness.records.benchmark import ThroughputStats
from harness.runtime.context import ComputeContext
from harness.runtime.memory import get_peak_memory_mb
from harness.utils.process_pool import create_process_pool

_BARRIER_POLL_SECONDS = 0.001
_FLOP_COUNT_STRIDE = 16  # operations are counted on every 16th question


@dataclass(frozen=True, kw_only=True)
class BenchmarkCase:
    plugin: ReaderPlugin
    settings: dict[str, SettingValue]
    prepared: PreparedDataset
    compute: ComputeContext
    workers: int
    steps: int
    repeats: int


def _wait_at_barrier(directory: Path, name: str, worker_index: int, worker_count: int) -> None:
    """Waits for the other workers, so that each is timed while all are running."""
    (directory / f"{name}-{worker_index}").touch()
    while len(list(directory.glob(f"{name}-*"))) < worker_count:
        time.sleep(_BARRIER_POLL_SECONDS)


def _measure_in_worker(
    case: BenchmarkCase, barrier_directory: Path, worker_index: int
) -> dict[str, Any]:
    def wait_for_workers(stage: str) -> None:
        _wait_at_barrier(barrier_directory, stage, worker_index, case.workers)

    config = resolve_config(case.plugin.load_spec(), case.settings)
    benchmark = ReaderBenchmark(config, case.prepared, case.compute, case.steps)
    trainer = benchmark.trainer
    questions = benchmark.question_indices
    benchmark.warm_up_training()
    wait_for_workers("training")
    training = benchmark.measure_throughput(
        partial(benchmark.train, benchmark.batches), case.repeats
    )
    wait_for_workers("warm-up")
    predict = benchmark.prepare_inference()
    wait_for_workers("inference")
    inference = benchmark.measure_throughput(partial(predict, questions), case.repeats)
    median_ms, p95_ms = np.percentile(benchmark.measure_latencies_ms(predict), [50, 95])
    peak_memory_mb = get_peak_memory_mb(case.compute.device)
    flops = count_training_flops(trainer.reader, trainer.collator, questions[::_FLOP_COUNT_STRIDE])
    return {
        "train_qps": training,
        "infer_qps": inference,
        "latency_median_ms": median_ms,
        "latency_p95_ms": p95_ms,
        "peak_megabytes": peak_memory_mb,
        "parameters": trainer.parameter_count,
        "flops_utilization": training.median * flops / measure_peak_flops(case.compute),
    }


def _is_out_of_memory(error: BaseException) -> bool:
    is_memory_error = isinstance(error, BrokenExecutor | MemoryError | torch.OutOfMemoryError)
    return is_memory_error or "allocate memory" in str(error)


def _sum_throughputs(parts: list[ThroughputStats]) -> ThroughputStats:
    return ThroughputStats(
        median=sum(part.median for part in parts),
        low=sum(part.low for part in parts),
        high=sum(part.high for part in parts),
    )


def measure_case(case: BenchmarkCase) -> dict[str, Any]:
    """Returns the measured fields of a `BenchmarkRecord`, or its `failure`.

    Throughputs are summed over the workers. The other measurements are one worker's.
    """
    pool = create_process_pool(case.workers)
    try:
        with TemporaryDirectory() as directory:
            futures = [
                pool.submit(_measure_in_worker, case, Path(directory), index)
                for index in range(case.workers)
            ]
            results = [future.result() for future in as_completed(futures)]
    except Exception as error:
        return {"failure": "out of memory" if _is_out_of_memory(error) else f"{error!r:.200}"}
    finally:
        pool.shutdown(kill_workers=True)
    return results[0] | {
        name: _sum_throughputs([result[name] for result in results])
        for name in ("train_qps", "infer_qps")
    }
