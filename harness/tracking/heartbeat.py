"""The heartbeat that a process writes to the MLflow run that it is executing."""

import os
import socket
import time
from dataclasses import dataclass
from typing import Self

import psutil

HEARTBEAT_INTERVAL_SECONDS = 3
HEARTBEAT_TIMEOUT_SECONDS = 120
# How long a heartbeat whose timestamp has already timed out must stay unchanged.
_CONFIRMATION_SECONDS = 20


@dataclass(frozen=True)
class Heartbeat:
    progress: float  # the completed fraction of the run
    timestamp: float  # Unix time
    pid: int
    hostname: str

    @classmethod
    def from_current_process(cls, progress: float = 0.0) -> Self:
        """Returns this process's heartbeat at the current time."""
        return cls(
            progress=progress, timestamp=time.time(), pid=os.getpid(), hostname=socket.gethostname()
        )

    @classmethod
    def from_tag(cls, value: str) -> Self:
        """Parses the result of `to_tag`."""
        progress, timestamp, pid, hostname = value.split(" ", 3)
        return cls(
            progress=float(progress), timestamp=float(timestamp), pid=int(pid), hostname=hostname
        )

    def to_tag(self) -> str:
        """Returns the value of the MLflow tag."""
        return f"{self.progress:.3f} {self.timestamp:.0f} {self.pid} {self.hostname}"

    @property
    def is_recent(self) -> bool:
        """Whether it is within the timeout by this host's clock, which may differ from its own."""
        return abs(time.time() - self.timestamp) <= HEARTBEAT_TIMEOUT_SECONDS

    @property
    def has_exited(self) -> bool:
        """Whether it is from a process on this host that is no longer running."""
        if self.hostname != socket.gethostname():
            return False
        try:
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True


@dataclass(frozen=True)
class _Observation:
    heartbeat: Heartbeat
    expiry_time: float  # by this host's monotonic clock


class HeartbeatMonitor:
    """Decides whether processes are alive by whether their heartbeats change between calls.

    A timestamp can only shorten the wait, so the hosts' clocks need not agree.
    """

    def __init__(self) -> None:
        self._observations: dict[str, _Observation] = {}

    def is_alive(self, key: str, heartbeat: Heartbeat | None) -> bool:
        """Returns False once `heartbeat`, the latest of the source `key`, has timed out."""
        if heartbeat is None or heartbeat.has_exited:
            return False
        previous = self._observations.get(key)
        if previous is None or previous.heartbeat != heartbeat:
            is_suspect = previous is None and not heartbeat.is_recent
            timeout = _CONFIRMATION_SECONDS if is_suspect else HEARTBEAT_TIMEOUT_SECONDS
            self._observations[key] = _Observation(heartbeat, time.monotonic() + timeout)
        return time.monotonic() < self._observations[key].expiry_time
