import pytest

from harness.analysis.pairing import compare_run_groups, pair_runs
from harness.analysis.run_groups import RunGroup
from harness.records.serialization import decode_vector, encode_vector
from harness.utils.hashing import hash_json
from tests.helpers.records import make_question_sets, make_run_record


def make_ensemble(members, seed=0, gain=0.0):
    """Returns an ensemble that scores `gain` above the mean of `members` on every question."""
    mean_scores = sum(decode_vector(run.f1) for run in members) / len(members)
    member_ids = [run.id for run in members]
    fields = {
        "id": hash_json(member_ids),
        "origin": "ensemble",
        "training_id": "",
        "members": member_ids,
        "seed": seed,
        "f1": encode_vector((mean_scores + gain).tolist()),
    }
    return members[0].model_copy(update=fields)


def make_group(runs):
    return RunGroup.from_runs(runs, make_question_sets())


def test_separate_trainings_with_equal_seeds_are_not_paired():
    baseline = [make_run_record("a", seed) for seed in range(3)]
    treatment = [make_run_record("b", seed) for seed in range(3)]
    assert pair_runs(treatment, baseline) == {}


def test_decodings_of_one_training_are_paired_and_unpaired_seeds_are_dropped():
    baseline = [make_run_record("a", seed) for seed in range(4)]
    treatment = [
        make_run_record("b", run.seed).model_copy(update={"training_id": run.training_id})
        for run in baseline[1:3]
    ]
    treatment.append(make_run_record("b", seed=9))
    assert pair_runs(treatment, baseline) == {0: [1], 1: [2]}

    difference = compare_run_groups(make_group(treatment), make_group(baseline))
    treatment_total = sum(run.scores["f1"] for run in treatment[:2])
    baseline_total = sum(run.scores["f1"] for run in baseline[1:3])
    assert difference.seed_count == 2
    assert difference.value == pytest.approx((treatment_total - baseline_total) / 2)


def test_ensemble_is_paired_only_if_all_members_are_present():
    runs = [make_run_record(seed=seed) for seed in range(4)]
    ensembles = [make_ensemble(runs[:2]), make_ensemble(runs[2:], seed=1)]
    assert pair_runs(ensembles, runs) == {0: [0, 1], 1: [2, 3]}
    assert pair_runs(ensembles, runs[:3]) == {0: [0, 1]}


def test_pairing_resolves_an_ensemble_gain_below_the_seed_variance():
    runs = [make_run_record(seed=seed, accuracy=0.2 + 0.1 * seed) for seed in range(6)]
    ensembles = [make_ensemble(runs[2 * seed : 2 * seed + 2], seed, gain=0.01) for seed in range(3)]
    gain = compare_run_groups(make_group(ensembles), make_group(runs))
    loss = compare_run_groups(make_group(runs), make_group(ensembles))
    assert (gain.value, gain.verdict) == (pytest.approx(1), "better")
    assert (loss.value, loss.verdict) == (pytest.approx(-1), "worse")
