"""Measures peak memory: a GPU's, or else this process's."""

import ctypes
import gc
import resource
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import torch


def reset_peak_memory(device: torch.device) -> None:
    """Starts a new measurement. On a CPU, only Linux can discard the earlier peak."""
    gc.collect()  # reference cycles hold an earlier run's tensors and CUDA graphs
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    elif sys.platform == "linux":
        # The new peak starts at the resident size, which includes freed memory that glibc keeps.
        if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            malloc_trim(ctypes.c_size_t(0))
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


def get_peak_memory_mb(device: torch.device) -> float:
    """Returns the peak since `reset_peak_memory`, in MiB."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    if sys.platform == "linux":  # getrusage would count the parent's memory before the fork
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


class PeakMemoryMeter:
    """Measures one run's peak, in a process whose earlier peak the system may not discard."""

    def __init__(self, device: torch.device) -> None:
        reset_peak_memory(device)
        self._device = device
        self._process = psutil.Process()
        self._initial_peak_mb = get_peak_memory_mb(device)
        self._sampled_peak_mb = 0.0

    def sample(self) -> None:
        """Reads the resident size, which is used unless the run exceeds the earlier peak."""
        if self._device.type != "cuda":
            resident_mb = self._process.memory_info().rss / 2**20
            self._sampled_peak_mb = max(self._sampled_peak_mb, resident_mb)

    def get_peak_mb(self) -> float:
        """Returns the peak since construction, in MiB."""
        peak_mb = get_peak_memory_mb(self._device)
        if self._device.type == "cuda" or peak_mb > self._initial_peak_mb:
            return peak_mb
        self.sample()
        return self._sampled_peak_mb
