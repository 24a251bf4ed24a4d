import threading

import pytest
from mlflow.exceptions import MlflowException

from harness.tracking.run_writer import RunWriter, save_record
from tests.helpers.records import make_question_set, make_run_record


def test_error_on_entry_leaves_no_heartbeat_and_releases_the_lease(store):
    run = make_run_record().replace(settings={"not*a*valid*param": 1})
    threads_before = set(threading.enumerate())
    with pytest.raises(MlflowException), RunWriter(store, run):
        pass
    new_threads = set(threading.enumerate()) - threads_before
    assert not [thread for thread in new_threads if "heartbeat" in thread.name]
    assert [stored_run.id for stored_run in store.search_runs("FAILED")] == [run.id]
    assert not store.search_runs("RUNNING", training=run.training_id)


def test_failure_is_stored_without_credentials_until_a_retry_succeeds(store):
    run = make_run_record()
    with pytest.raises(OSError), RunWriter(store, run):
        raise OSError("no response from http://ana:{}@127.0.0.1".format("sec" + "ret"))
    (failed_run,) = store.search_runs("FAILED")
    with failed_run.open_artifact("traceback.txt") as path:
        traceback_text = path.read_text()
    assert f'File "{__file__}"' in traceback_text
    for text in traceback_text, failed_run.tags["failure"]:
        assert "http://***@127.0.0.1" in text
        assert "secret" not in text

    save_record(store, run, make_question_set())
    finished_run = store.get_finished_run(run.id)
    assert finished_run.mlflow_run_id == failed_run.mlflow_run_id
    assert "failure" not in finished_run.tags
    assert not finished_run.has_artifact("traceback.txt")


def test_keyboard_interrupt_marks_the_run_killed(store):
    with pytest.raises(KeyboardInterrupt), RunWriter(store, make_run_record()):
        raise KeyboardInterrupt
    assert len(store.search_runs("KILLED")) == 1


def test_error_after_finish_leaves_the_run_finished(store):
    run = make_run_record()
    with pytest.raises(OSError), RunWriter(store, run) as writer:
        writer.finish(run, make_question_set())
        raise OSError("another decoding of this training could not be stored")
    assert store.get_finished_run(run.id).record == run
