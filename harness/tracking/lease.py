"""A lock among the hosts that share a store, kept in an MLflow experiment's tags.

MLflow has no compare-and-set for tags. So a process writes a claim of its own, and then reads all
claims: of two that overlap, at least one sees the other and withdraws.
"""

import random
import secrets
import threading
import time
from typing import Self

from mlflow import MlflowClient

from harness.errors import UserError
from harness.tracking.errors import suppress_store_errors
from harness.tracking.heartbeat import HEARTBEAT_INTERVAL_SECONDS, Heartbeat, HeartbeatMonitor
from harness.tracking.schema import LEASE_TAG_PREFIX

POLL_INTERVAL_SECONDS = 2
_TOKEN_BYTES = 8
_JITTER = random.SystemRandom()  # hosts that seed the global generator alike would collide again


class LeaseLostError(UserError):
    """Another process took over the lease, after this one's heartbeat had timed out."""


class Lease:
    """A context manager that blocks until it holds `name`, and renews it until exit."""

    def __init__(self, client: MlflowClient, experiment_id: str, name: str) -> None:
        self._client = client
        self._experiment_id = experiment_id
        self._owner_tag = LEASE_TAG_PREFIX + name  # its value is the holder's claim tag
        self._claim_tag = f"{self._owner_tag}.{secrets.token_hex(_TOKEN_BYTES)}"
        self._monitor = HeartbeatMonitor()
        self._stop_event = threading.Event()
        self._renewal_thread = threading.Thread(target=self._renew_claim, daemon=True)

    def __enter__(self) -> Self:
        try:
            while not self._try_acquire():
                time.sleep(_JITTER.uniform(0.5, 1.5) * POLL_INTERVAL_SECONDS)
        except BaseException:
            self._delete_tag(self._claim_tag)
            raise
        self._renewal_thread.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stop_event.set()
        self._renewal_thread.join()
        with suppress_store_errors("release the lease"):
            self.verify_ownership()
            self._delete_tag(self._owner_tag)
        self._delete_tag(self._claim_tag)

    def verify_ownership(self) -> None:
        """Raises `LeaseLostError` if another process has acquired the lease since this one did."""
        if self._read_tags().get(self._owner_tag) != self._claim_tag:
            raise LeaseLostError("another process took over this run after its heartbeat timed out")

    def _try_acquire(self) -> bool:
        if any(self._check_other_claims().values()):
            return False
        self._write_claim()
        is_alive_by_tag = self._check_other_claims()
        if any(is_alive_by_tag.values()):
            self._delete_tag(self._claim_tag)
            return False
        self._client.set_experiment_tag(self._experiment_id, self._owner_tag, self._claim_tag)
        for expired_tag in is_alive_by_tag:
            self._delete_tag(expired_tag)
        return True

    def _check_other_claims(self) -> dict[str, bool]:
        """Returns whether the process of each other claim is alive, by the claim's tag."""
        return {
            tag: self._monitor.is_alive(tag, Heartbeat.from_tag(value))
            for tag, value in self._read_tags().items()
            if tag.startswith(f"{self._owner_tag}.") and tag != self._claim_tag
        }

    def _read_tags(self) -> dict[str, str]:
        return self._client.get_experiment(self._experiment_id).tags

    def _write_claim(self) -> None:
        heartbeat = Heartbeat.from_current_process().to_tag()
        self._client.set_experiment_tag(self._experiment_id, self._claim_tag, heartbeat)

    def _renew_claim(self) -> None:
        while not self._stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress_store_errors("renew the lease"):
                self._write_claim()

    def _delete_tag(self, tag: str) -> None:
        with suppress_store_errors(f"delete the tag {tag}"):  # a claim that is left expires
            self._client.delete_experiment_tag(self._experiment_id, tag)
