"""`harness bench`: measures every combination of readers and conditions."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from harness.benchmark.case import BenchmarkCase, measure_case
from harness.config.resolution import resolve_config
from harness.data.datasets.registry import open_dataset
from harness.data.datasets.synthetic import create_dataset
from harness.data.preparation import prepare_dataset
from harness.errors import UserError
from harness.inference.checkpoint_files import get_labeled_settings
from harness.plugins.discovery import ReaderPlugin, resolve_reader_argument
from harness.records.benchmark import BenchmarkRecord
from harness.runtime.context import ComputeContext
from harness.runtime.hardware import get_hardware_info
from harness.utils.hashing import hash_json
from harness.utils.process_pool import get_cpu_count

logger = logging.getLogger(__name__)

_BASELINE_SETTINGS = {"kernels": "stock", "precision": "float32"}
# Synthetic text fills one of training's length buckets, or else only the batches that are timed.
_BUCKET_BATCHES = 40
_VALIDATION_BATCHES = 2


@dataclass(frozen=True, kw_only=True)
class SweepConfig:
    """Each field is the option of the same name."""

    reader: str | None = None
    device: str = "auto"
    batch_size: Sequence[int] = (48,)
    passage_length: Sequence[int | None] = (None,)
    precision: Sequence[str] = ("auto",)
    threads: Sequence[int | None] = (None,)
    workers: int = 1
    dataset: str | None = None
    set: Mapping[str, object] = field(default_factory=dict)
    steps: int = 6
    repeats: int = 3
    baseline: bool = False


class SweepResult(NamedTuple):
    record: BenchmarkRecord
    baseline: BenchmarkRecord | None  # the same case on stock float32 layers, if requested

    def compute_speedups(self) -> tuple[float | None, float | None]:
        """Returns the ratios of median throughput to the baseline's: training, then inference."""

        def compute_ratio(name: str) -> float | None:
            measured, reference = (getattr(record, name, None) for record in self)
            return measured.median / reference.median if measured and reference else None

        return compute_ratio("train_qps"), compute_ratio("infer_qps")


class _Conditions(NamedTuple):
    plugin: ReaderPlugin
    batch_size: int
    passage_length: int | None
    threads: int | None


def _select_readers(names: str | None) -> list[ReaderPlugin]:
    plugins, errors = resolve_reader_argument(names or "all")
    for error in errors:
        logger.warning("Skipped: %s", error)
    return plugins if names else [plugin for plugin in plugins if not plugin.load_spec().downloads]


def _measure(sweep: SweepConfig, conditions: _Conditions, precision: str) -> BenchmarkRecord:
    spec = conditions.plugin.load_spec()
    overrides = {"batch_size": conditions.batch_size, "precision": precision, **sweep.set}
    batch_size = resolve_config(spec, overrides).settings.batch_size
    if sweep.dataset:
        dataset = open_dataset(sweep.dataset)
        passages = dataset.name
    else:
        length = conditions.passage_length
        batch_count = (sweep.steps if length else _BUCKET_BATCHES) + _VALIDATION_BATCHES
        dataset = create_dataset(batch_size * batch_count, length)
        passages = f"{length} tokens" if length else "SQuAD's lengths"
    config = resolve_config(spec, dataset.settings, overrides)
    values = config.to_dict()
    threads = conditions.threads or max(1, get_cpu_count() // sweep.workers)
    compute = ComputeContext.from_settings(sweep.device, config.settings, threads)
    case = BenchmarkCase(
        plugin=conditions.plugin,
        settings=values,
        prepared=prepare_dataset(dataset, config.settings),
        compute=compute,
        workers=sweep.workers,
        steps=sweep.steps,
        repeats=sweep.repeats,
    )
    measurements = measure_case(case)
    labels = get_labeled_settings(config)
    created_at = time.time()
    return BenchmarkRecord(
        id=hash_json(conditions.plugin.version, values, created_at),
        created_at=created_at,
        reader=conditions.plugin.name,
        overrides={name: labels[name] for name in sweep.set},
        device=compute.device.type,
        machine=get_hardware_info(compute),
        batch_size=batch_size,
        passages=passages,
        workers=sweep.workers,
        **measurements,
    )


def run_sweep(sweep: SweepConfig) -> Iterator[SweepResult]:
    """Yields each case as it is measured, after all the settings have been validated."""
    if sweep.dataset and any(sweep.passage_length):
        raise UserError("a data set has its own passages: leave out --passage-length")
    plugins = _select_readers(sweep.reader)
    for plugin, precision in product(plugins, sweep.precision):
        resolve_config(plugin.load_spec(), {"precision": precision, **sweep.set})
    baseline_sweep = replace(sweep, set={**sweep.set, **_BASELINE_SETTINGS})
    for values in product(plugins, sweep.batch_size, sweep.passage_length, sweep.threads):
        conditions = _Conditions(*values)
        baseline = _measure(baseline_sweep, conditions, "float32") if sweep.baseline else None
        for precision in sweep.precision:
            yield SweepResult(_measure(sweep, conditions, precision), baseline)
