"""`harness bench`."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from harness.cli.options import (
    READER_HELP,
    DeviceOption,
    JsonOption,
    SetOption,
    parse_key_value_pairs,
)
from harness.cli.output import command_output
from harness.errors import UserError
lazy from harness.benchmark.sweep import SweepConfig, SweepResult, run_sweep
lazy from harness.records.benchmark import BenchmarkRecord
lazy from harness.report.sections.throughput import build_speedup_section, build_throughput_tables
lazy from harness.tracking.run_writer import save_record
lazy from harness.tracking.store import RunStore

logger = logging.getLogger(__name__)

_MAX_BATCH_SIZE = 4096
_MAX_PASSAGE_TOKENS = 100_000
_MAX_THREADS = 1024


def _split_values(texts: Sequence[str] | None) -> list[str]:
    return [item.strip() for text in texts or () for item in text.split(",")]


def _parse_integers(texts: Sequence[str] | None, option: str, maximum: int) -> list[int]:
    if not all(item.isdecimal() and 0 < int(item) <= maximum for item in _split_values(texts)):
        raise UserError(f"{option} takes integers from 1 to {maximum:,}, such as 1,2")
    return [int(item) for item in _split_values(texts)]


def _serialize_record(record: BenchmarkRecord) -> dict[str, object]:
    return {**record.get_parameters(), **record.get_metrics(), "failure": record.failure or None}


def _serialize_case(case: SweepResult) -> dict[str, object]:
    row = _serialize_record(case.record)
    if case.baseline:
        row["train_speedup"], row["infer_speedup"] = case.compute_speedups()
        row["baseline"] = _serialize_record(case.baseline)
    return row


def _create_sweep_option(description: str) -> Any:
    return Option(metavar="A,B", help=f"{description} to sweep.")


def bench(
    reader: Annotated[
        str | None, Option(help=f"{READER_HELP}  [default: all that need no download]")
    ] = None,
    device: DeviceOption = "auto",
    batch_size: Annotated[list[str] | None, _create_sweep_option("Batch sizes")] = None,
    passage_length: Annotated[list[str] | None, _create_sweep_option("Lengths in tokens")] = None,
    precision: Annotated[list[str] | None, _create_sweep_option("Precisions")] = None,
    threads: Annotated[list[str] | None, _create_sweep_option("Thread counts")] = None,
    workers: Annotated[int, Option(min=1, help="Parallel processes, as in a study.")] = 1,
    dataset: Annotated[
        str | None, Option(help="A data set to use instead of synthetic passages.")
    ] = None,
    overrides: SetOption = None,
    steps: Annotated[int, Option(min=1, help="Batches per repeat.")] = 6,
    repeats: Annotated[int, Option(min=1, help="Timed repeats of each case.")] = 3,
    baseline: Annotated[
        bool, Option("--baseline", help="Also time stock float32 layers, and show the speedup.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure throughput, latency and memory."""
    with command_output(as_json) as result:
        defaults = SweepConfig()
        batch_sizes = _parse_integers(batch_size, "--batch-size", _MAX_BATCH_SIZE)
        passage_lengths = _parse_integers(passage_length, "--passage-length", _MAX_PASSAGE_TOKENS)
        thread_counts = _parse_integers(threads, "--threads", _MAX_THREADS)
        sweep = SweepConfig(
            reader=reader,
            device=device,
            batch_size=batch_sizes or defaults.batch_size,
            passage_length=passage_lengths or defaults.passage_length,
            precision=_split_values(precision) or defaults.precision,
            threads=thread_counts or defaults.threads,
            workers=workers,
            dataset=dataset,
            set=parse_key_value_pairs(overrides, "--set"),
            steps=steps,
            repeats=repeats,
            baseline=baseline,
        )
        store = RunStore()
        cases: list[SweepResult] = []
        records: dict[str, BenchmarkRecord] = {}  # cases may share a baseline
        for case in run_sweep(sweep):
            for record in filter(None, (case.baseline, case.record)):
                save_record(store, record)
                records[record.id] = record
            logger.info("%s: %s", case.record.reader, case.record.failure or "measured")
            cases.append(case)
        result.data = {"results": [_serialize_case(case) for case in cases]}
        result.blocks = build_throughput_tables(records.values())
        if baseline:
            result.blocks += build_speedup_section(cases)
