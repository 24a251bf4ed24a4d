import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from harness.errors import UserError
from harness.tracking.heartbeat import Heartbeat
from harness.tracking.run_writer import RunWriter
from harness.tracking.schema import HEARTBEAT_TAG
from harness.tracking.store import RunStore
from tests.helpers.records import make_question_set, make_run_record

HOST_COUNT = 3


@pytest.fixture
def hosts(store, monkeypatch):
    """Clients of one database that share no file lock, because each spells its URI differently."""
    for name in "store", "lease":
        monkeypatch.setattr(f"harness.tracking.{name}.POLL_INTERVAL_SECONDS", 0.1)
    return [
        RunStore(f"sqlite+pysqlite:///{store.database_path}?timeout={30 + index}")
        for index in range(HOST_COUNT)
    ]


def list_lease_tags(store):
    tags = [tag for experiment in store.list_experiments() for tag in experiment.tags]
    return [tag for tag in tags if tag.startswith("harness.lease.")]


def test_hosts_that_start_together_train_a_run_once(hosts, store):
    run = make_run_record()
    barrier = threading.Barrier(HOST_COUNT)

    def train_unless_finished(host):
        host.connect()
        barrier.wait()
        with host.acquire_training_lease(run):
            if host.get_finished_run(run.id):
                return False
            time.sleep(0.2)  # the run is not yet visible to the others
            with RunWriter(host, run) as writer:
                writer.finish(run, make_question_set())
            return True

    with ThreadPoolExecutor(HOST_COUNT) as executor:
        assert sum(executor.map(train_unless_finished, hosts)) == 1
    assert len(store.search_runs(None)) == 1
    assert not list_lease_tags(store)


def test_host_that_lost_its_lease_stores_nothing_more(hosts, store, monkeypatch):
    monkeypatch.setattr("harness.tracking.lease.HEARTBEAT_INTERVAL_SECONDS", 1000)
    run = make_run_record()
    with hosts[0].acquire_training_lease(run) as expired_lease:
        monkeypatch.setattr("harness.tracking.heartbeat.HEARTBEAT_TIMEOUT_SECONDS", 0.2)
        monkeypatch.setattr("harness.tracking.heartbeat._CONFIRMATION_SECONDS", 0.2)
        with hosts[1].acquire_training_lease(run) as lease:
            with (
                pytest.raises(UserError, match="took over"),
                RunWriter(hosts[0], run, lease=expired_lease) as writer,
            ):
                writer.finish(run, make_question_set())
            lease.verify_ownership()
    (stored_run,) = store.search_runs("RUNNING")
    assert not stored_run.has_artifact("record.json")
    assert not list_lease_tags(store)


@pytest.mark.parametrize("clock_offset_seconds", [-1000, 1000])
def test_only_the_dead_run_of_a_host_with_a_wrong_clock_is_marked_killed(
    clock_offset_seconds, store, monkeypatch
):
    monkeypatch.setattr("harness.tracking.heartbeat._CONFIRMATION_SECONDS", 1)
    monkeypatch.setattr("harness.tracking.store.POLL_INTERVAL_SECONDS", 0.1)
    live_run, dead_run = (store.start_or_resume_run(make_run_record(seed=seed)) for seed in (0, 1))

    def send_heartbeat(stored_run, progress):
        heartbeat = replace(
            Heartbeat.from_current_process(progress),
            timestamp=time.time() + clock_offset_seconds,
            hostname="other-host",
        )
        store.client.set_tag(stored_run.mlflow_run_id, HEARTBEAT_TAG, heartbeat.to_tag())

    for stored_run in live_run, dead_run:
        send_heartbeat(stored_run, 0)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(store.mark_stale_runs_killed)
        progress = 0
        while not future.done():
            time.sleep(0.1)
            progress += 0.001
            send_heartbeat(live_run, progress)
        future.result()
    assert [run.id for run in store.search_runs("RUNNING")] == [live_run.id]
    assert [run.id for run in store.search_runs("KILLED")] == [dead_run.id]
