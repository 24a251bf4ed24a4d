import pytest

from harness.errors import UserError
from harness.tracking.run_lookup import resolve_run_names
from harness.tracking.run_writer import save_record
from tests.helpers.records import make_question_set, make_run_record


def save_runs(store, runs):
    for run in runs:
        save_record(store, run, make_question_set())


def test_name_resolves_to_the_seeds_of_the_newest_configuration(store):
    old_run = make_run_record(version="1")
    new_runs = [make_run_record(seed=seed, version="2") for seed in range(2)]
    save_runs(store, [*reversed(new_runs), old_run])
    names = "smarnet", "SMARNET seed=1", old_run.id[:8]
    assert resolve_run_names(store, names) == [new_runs, [new_runs[1]], [old_run]]


def test_runs_with_one_label_and_different_origins_are_ambiguous(store):
    trained_run = make_run_record()
    external_run = make_run_record(version="2").replace(origin="given")
    save_runs(store, [trained_run, external_run])
    with pytest.raises(UserError, match="could be") as error_info:
        resolve_run_names(store, ["smarnet"])
    message = str(error_info.value)
    assert trained_run.id in message
    assert external_run.id in message
    assert "--dataset" not in message  # it could not tell them apart


def test_budget_filter_resolves_an_ambiguous_name(store):
    runs = [make_run_record(budget=budget) for budget in ("quick", "full")]
    save_runs(store, runs)
    with pytest.raises(UserError, match="add --dataset or --budget"):
        resolve_run_names(store, ["smarnet"])
    assert resolve_run_names(store, ["smarnet"], budget="full") == [[runs[1]]]
