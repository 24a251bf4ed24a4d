"""The record of one `harness bench` measurement."""

from typing import Annotated, Literal

from pydantic import Field

from harness.config.formatting import SettingValue, format_settings
from harness.records.base import BaseRecord, FrozenModel, HardwareInfo


class ThroughputStats(FrozenModel):
    """Questions per second, over the repeats of a measurement."""

    median: float
    low: float
    high: float


def _flatten_throughput(name: str, stats: ThroughputStats | None) -> dict[str, float | None]:
    return {
        name: stats.median if stats else None,
        f"{name}_low": stats.low if stats else None,
        f"{name}_high": stats.high if stats else None,
    }


class BenchmarkRecord(BaseRecord):
    """One reader's throughput, latency and memory under one set of conditions."""

    kind: Literal["timing"] = "timing"
    reader: str
    overrides: Annotated[dict[str, SettingValue], Field(alias="changes")] = {}
    device: str
    machine: HardwareInfo
    batch_size: int
    passages: str  # their lengths, or the name of the data set that they came from
    workers: int = 1
    failure: str = ""  # such as running out of memory; the metrics are then missing
    parameters: int = 0
    train_qps: ThroughputStats | None = None
    infer_qps: ThroughputStats | None = None
    latency_median_ms: float | None = None
    latency_p95_ms: float | None = None
    peak_megabytes: float | None = None
    flops_utilization: Annotated[float | None, Field(alias="matrix_share")] = None

    def get_parameters(self) -> dict[str, SettingValue]:
        """Returns the conditions of the measurement, by their names in MLflow and `--json`."""
        return {
            **self.model_dump(include={"reader", "device", "batch_size", "passages", "workers"}),
            **self.machine.model_dump(exclude={"versions"}),
            "set": format_settings(self.overrides),
        }

    def get_metrics(self) -> dict[str, float | None]:
        """Returns the measured values, by their names in MLflow and `--json`."""
        return {
            **_flatten_throughput("train_qps", self.train_qps),
            **_flatten_throughput("infer_qps", self.infer_qps),
            "latency_median_ms": self.latency_median_ms,
            "latency_p95_ms": self.latency_p95_ms,
            "peak_megabytes": self.peak_megabytes,
            "parameters": self.parameters,
            "matrix_share": self.flops_utilization,
        }
