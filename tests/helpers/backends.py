"""Execution backends for `run_tiny_study`."""

from harness.execution.local import LocalBackend


class InterruptedBackend(LocalBackend):
    """Simulates Ctrl-C when the first job is submitted."""

    def submit(self, job):
        raise KeyboardInterrupt
