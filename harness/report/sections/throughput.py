"""The tables of `harness bench`."""

from collections.abc import Iterable

from harness.analysis.grouping import group_by
from harness.config.formatting import format_settings
from harness.records.benchmark import BenchmarkRecord, ThroughputStats
from harness.records.selection import select_current
from harness.report.document import Block, Column, Heading, Row, Table, create_numeric_column
from harness.report.formatting import MISSING_VALUE, READER_COLUMN, join_words, slugify
lazy from harness.benchmark.sweep import SweepResult

_THROUGHPUT_NOTE = "Throughput is in questions/s: the median of the repeats, then their range."


def _format_throughput(stats: ThroughputStats | None) -> str:
    return f"{stats.median:,.1f} ({stats.low:,.0f}–{stats.high:,.0f})" if stats else ""


def _build_condition_cells(record: BenchmarkRecord) -> Row:
    return {
        READER_COLUMN: join_words(record.reader, format_settings(record.overrides)),
        Column("Passages"): record.passages,
        create_numeric_column("Batch size"): str(record.batch_size),
        Column("Precision"): record.machine.precision,
        Column("Workers × threads"): f"{record.workers} × {record.machine.threads}",
    }


def _build_row(record: BenchmarkRecord) -> Row:
    measurements = [
        ("p50 latency (ms)", record.latency_median_ms, ".1f"),
        ("p95 latency (ms)", record.latency_p95_ms, ".1f"),
        ("Peak memory (MB)", record.peak_megabytes, ",.0f"),
        ("Parameters", record.parameters, ","),
        ("FLOPs utilisation", record.flops_utilization, ".0%"),
    ]
    return {
        **_build_condition_cells(record),
        create_numeric_column("Training"): _format_throughput(record.train_qps),
        create_numeric_column("Inference"): _format_throughput(record.infer_qps),
        **{
            create_numeric_column(name): format(value, format_spec) if value else ""
            for name, value, format_spec in measurements
        },
        Column("Failure"): record.failure,
    }


def build_throughput_tables(records: Iterable[BenchmarkRecord]) -> list[Block]:
    """Returns a table for each kind of hardware, with the latest measurement of each case."""
    cases = select_current(
        sorted(records, key=lambda record: (record.reader, record.created_at)),
        key=lambda record: tuple(record.get_parameters().items()),
        revision=lambda record: record.id,
        recency=lambda record: (record.created_at, record.id),
    )
    current_records = (case_records[0] for case_records in cases)
    records_by_hardware = group_by(current_records, lambda record: record.machine.hardware)
    blocks: list[Block] = []
    for hardware in sorted(records_by_hardware):
        rows = [_build_row(record) for record in records_by_hardware[hardware]]
        name = slugify("throughput", hardware)
        caption = f"Measured on {hardware}. {_THROUGHPUT_NOTE}"
        blocks += [Heading(3, hardware), Table.from_rows(rows, name=name, caption=caption)]
    blocks.append(_THROUGHPUT_NOTE)
    return blocks


def build_speedup_section(results: Iterable[SweepResult]) -> list[Block]:
    """Returns a table of each result's median throughput as a multiple of its baseline's."""
    rows = []
    for result in results:
        row = dict(_build_condition_cells(result.record))
        for name, ratio in zip(("Training", "Inference"), result.compute_speedups(), strict=True):
            row[create_numeric_column(name)] = f"{ratio:.1f}" if ratio else MISSING_VALUE
        rows.append(row)
    return [Heading(3, "Speedup over stock float32 layers"), Table.from_rows(rows)]
