import json

import pytest
from pydantic import ValidationError

from harness.records.run import ResourceUsage, RunRecord, RunScores
from tests.helpers.records import make_run_record

SCORES = RunScores(totals={"exact_match": 50, "f1": 75}, exact_match="1 0", f1="1 0.5")


def make_ensemble_spec(members):
    return members[0].create_derived_spec(
        run_id="1" * 16,
        configuration_id="2" * 16,
        origin="ensemble",
        members=[member.id for member in members],
    )


def test_record_json_has_the_stored_keys_in_their_order():
    expected_keys = (
        "format id time kind origin configuration training members reader code published budget "
        "seed changes settings data places scores threshold cost machine curve exact_match f1"
    )
    assert " ".join(json.loads(make_run_record().model_dump_json())) == expected_keys


@pytest.mark.parametrize("fields", [{"id": "short"}, {"sead": 1}, {"threshold": float("nan")}])
def test_replace_validates_its_fields(fields):
    with pytest.raises(ValidationError):
        make_run_record().replace(**fields)


def test_ensemble_record_sums_the_costs_of_its_members():
    members = [make_run_record(seed=seed) for seed in range(2)]
    record = RunRecord.from_ensemble(make_ensemble_spec(members), SCORES, members)
    assert record.cost == ResourceUsage(parameters=2000, train_seconds=20)
    assert record.label == "smarnet ensemble of 2"
    assert (record.training_id, record.curve, record.f1) == ("", [], "1 0.5")


def test_constructors_reject_inconsistent_arguments():
    members = [make_run_record(seed=seed) for seed in range(2)]
    spec = make_ensemble_spec(members)
    with pytest.raises(ValueError, match="has origin 'ensemble'"):
        RunRecord.from_predictions(spec, SCORES)
    with pytest.raises(ValueError, match="has members"):
        RunRecord.from_ensemble(spec, SCORES, members[:1])
    with pytest.raises(ValueError, match="needs exact_match and f1"):
        RunRecord.from_ensemble(spec, RunScores(), members)
