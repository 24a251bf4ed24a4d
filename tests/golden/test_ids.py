"""A failure here means that stored runs would be trained again. No increment can fix it."""

from pathlib import Path

import pytest

from harness.config.resolution import resolve_stored_config
from harness.data.datasets.registry import open_dataset
from harness.experiments import identity
from harness.experiments.identity import (
    compute_ensemble_ids,
    compute_evaluation_ids,
    compute_run_ids,
    compute_tuning_id,
)
from harness.experiments.study import SearchRange
from harness.plugins.discovery import ReaderPlugin
from harness.records.serialization import load_record
from readers import registry

# The earliest published runs lack these settings, and were trained as with these values.
EARLY_SETTINGS = {"excerpts": 0.0, "excerpt_tokens": 48, "basis_steps": 32}


@pytest.fixture(scope="module")
def published_runs():
    paths = (Path(__file__).parents[2] / "reports/runs").glob("run-*.json")
    return {run.id: run for run in map(load_record, paths)}


def select_runs(published_runs, origin):
    runs = [run for run in published_runs.values() if run.origin == origin]
    assert runs
    return runs


def test_trained_run_ids_are_reproduced(published_runs, monkeypatch):
    expected_ids = {
        run.id: identity.RunIds(run.id, run.configuration_id, run.training_id)
        for run in select_runs(published_runs, "trained")
    }
    reproduced_ids = set()
    # A record does not store the TRAINING_VERSION of its id.
    for training_version in range(1, identity.TRAINING_VERSION + 1):
        monkeypatch.setattr(identity, "TRAINING_VERSION", training_version)
        for run in select_runs(published_runs, "trained"):
            spec = registry.load_reader_spec(run.reader)
            ids = compute_run_ids(
                ReaderPlugin(run.reader, run.reader_version),
                resolve_stored_config(spec, EARLY_SETTINGS | run.settings),
                data_fingerprint=run.data.fingerprint,
                budget=run.budget,
                seed=run.seed,
            )
            if ids == expected_ids[run.id]:
                reproduced_ids.add(run.id)
    lost_labels = {published_runs[id_].label for id_ in expected_ids.keys() - reproduced_ids}
    assert not lost_labels, "ids changed: a new setting needs Added(previous=...)"


def test_ensemble_ids_are_reproduced(published_runs):
    for run in select_runs(published_runs, "ensemble"):
        ids = compute_ensemble_ids(run.members, published_runs[run.members[0]].configuration_id)
        assert (ids.run_id, ids.configuration_id) == (run.id, run.configuration_id)


def test_evaluation_ids_are_reproduced(published_runs):
    for run in select_runs(published_runs, "evaluation"):
        (member_id,) = run.members
        member = published_runs[member_id]
        ids = compute_evaluation_ids(member.id, member.configuration_id, run.data.evaluation_set_id)
        assert (ids.run_id, ids.configuration_id) == (run.id, run.configuration_id)


def test_published_tuning_id_is_reproduced():
    space = {
        "learning_rate": SearchRange(low=5e-4, high=8e-3, log=True),
        "dropout": SearchRange(low=0.0, high=0.3),
        "hidden": [100, 150, 200],
        "word_width": [None, 150],
    }
    assert compute_tuning_id("1c36c1840c049261", space) == "a736561a35a60b20"


def test_sample_fingerprint_is_unchanged():
    assert open_dataset("sample").fingerprint == "d596ccbe573431d9"
