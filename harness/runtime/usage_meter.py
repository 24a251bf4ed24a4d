"""Measures a run's own CPU time and memory."""

import time

import torch

from harness.runtime.memory import PeakMemoryMeter


class UsageMeter:
    """Unlike wall-clock time, CPU time excludes the time that other processes take from a run."""

    def __init__(self, device: torch.device) -> None:
        self.memory = PeakMemoryMeter(device)
        self.cpu_seconds: float | None = 0.0  # in training steps; None if a part is unknown
        self._step_start_time = time.process_time()

    def start_step(self) -> None:
        """Excludes the CPU time since the last step ended, such as that of a validation."""
        self._step_start_time = time.process_time()

    def end_step(self) -> None:
        """Adds the CPU time of all threads since the step started, and starts the next step."""
        if self.cpu_seconds is not None:
            self.cpu_seconds += time.process_time() - self._step_start_time
        self.memory.sample()
        self.start_step()
