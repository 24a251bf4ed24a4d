"""Divides this host's cores and memory among workers."""

from dataclasses import dataclass
from typing import Self

from harness.utils.memory_limit import measure_memory_limit
from harness.utils.process_pool import get_cpu_count

_WORKER_MEMORY_BYTES = 2.5 * 2**30
_EXTRA_THREAD_MEMORY_BYTES = 2**30  # each thread holds the activations of one micro-batch


@dataclass(frozen=True)
class AvailableResources:
    core_count: int
    memory_bytes: float

    @classmethod
    def measure(cls) -> Self:
        """Returns the cores and the free memory that this process may use."""
        return cls(get_cpu_count(), measure_memory_limit().available_bytes)

    def get_max_workers(self) -> int:
        """Returns the number of single-threaded workers that fit, which is at least 1."""
        return max(1, min(self.core_count, int(self.memory_bytes / _WORKER_MEMORY_BYTES)))

    def get_threads_per_worker(self, worker_count: int) -> int:
        """Returns the number of threads that fit for each of `worker_count` workers."""
        spare_bytes = self.memory_bytes / worker_count - _WORKER_MEMORY_BYTES
        max_thread_count = 1 + int(spare_bytes / _EXTRA_THREAD_MEMORY_BYTES)
        return max(1, min(self.core_count // worker_count, max_thread_count))
