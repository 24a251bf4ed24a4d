"""The device, precision, kernels and threads that a reader runs with."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import torch

from harness.config.settings import Settings
from harness.runtime.device import resolve_device
from harness.runtime.precision import resolve_precision
from harness.runtime.thread_pool import get_thread_pool
from readers.kernels.dispatch import select_kernels


@dataclass(frozen=True)
class ComputeContext:
    """Threads take complete micro-batches, so the thread count changes no floating-point sum."""

    device: torch.device
    precision: str
    kernels: str
    threads: int = 1

    @classmethod
    def from_settings(cls, device_name: str, settings: Settings, threads: int = 1) -> Self:
        """`device_name` is the value of `--device`. A GPU is driven by one thread."""
        device = torch.device(resolve_device(device_name))
        return cls(
            device=device,
            precision=resolve_precision(device, settings),
            kernels=settings.kernels,
            threads=threads if device.type == "cpu" else 1,
        )

    def forward_context(self) -> AbstractContextManager[None]:
        """Returns the context that gives a forward pass its precision and its kernels."""
        return select_kernels(self.device, self.precision, self.kernels)

    def parallel_map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Returns `function` of each item, in order.

        On a CPU it runs in a thread pool, so that the caller's thread keeps its torch settings.
        """
        if self.device.type != "cpu":
            return list(map(function, items))
        return list(get_thread_pool(self.threads).map(function, items))

    def synchronize(self) -> None:
        """Waits for the work that this thread has queued on the device."""
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()
