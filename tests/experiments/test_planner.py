import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from harness.config.resolution import resolve_config
from harness.data.datasets.sample import generate_sample_examples
from harness.experiments.identity import compute_run_ids
from harness.experiments.planner import group_pending_runs
from harness.plugins.discovery import find_plugins
from tests.helpers.files import write_jsonl
from tests.helpers.planning import plan_run_spec, plan_runs
from tests.helpers.plugins import write_plugin

PAPER_STUDY = """
compare_readers = true
[variants]
a = {}
b = {hidden = 4}
[paper]
source = "A paper"
dataset = "sample"
variants.b = {expect = "worse"}
"""


def test_study_plans_three_seeds_by_default_in_seed_order(store):
    seeds = [planned_run.spec.seed for planned_run in plan_runs(store, study="hops")]
    assert seeds == [0] * 4 + [1] * 4 + [2] * 4


@pytest.mark.parametrize(
    "overrides", [{"passes": 2}, {"passes": 2, "min_steps": 100}, {"min_steps": 0}]
)
def test_min_steps_is_an_override_only_if_passes_does_not_imply_it(overrides, store):
    (planned_run,) = plan_runs(store, seeds=1, set=overrides)
    assert planned_run.spec.overrides == overrides


def test_pending_runs_are_grouped_by_training_and_deduplicated(store, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text("[variants]\na = {}\nb = {}\nc = {decoding = 'maxima'}\nd = {hops = 1}")
    planned_runs = plan_runs(store, study=str(path), reader="smarnet", seeds=1)
    (training,) = group_pending_runs(planned_runs, {planned_runs[-1].spec.id})
    variants = [
        [membership.variant for membership in spec.study_memberships] for spec in training.specs
    ]
    assert variants == [["a", "b"], ["c"]]


@pytest.mark.parametrize("name", ["squad", "sample"])
def test_file_named_as_a_registered_data_set_gets_none_of_its_facts(
    name, store, sample_dataset_path
):
    path = shutil.copy(sample_dataset_path, f"{name}.jsonl")
    for planned_run in plan_runs(store, study="hops", dataset=path, seeds=1):
        spec = planned_run.spec
        assert (spec.published, spec.study_memberships[0].claim) == (None, None)
        assert spec.data.name == f"{name}-file"


@pytest.mark.parametrize(
    ("readers", "argument", "expected_claims"),
    [
        (["small.py", "mpm"], None, {"small", "mpm"}),
        (["small.py"], "./small.py,mpm", {"small"}),
        (["small"], "small.py,mpm", {"small"}),
        (["missing.py"], "mpm", set()),
        ([], "small.py", {"small"}),
    ],
)
def test_claims_apply_to_the_studys_readers_however_it_names_them(
    readers, argument, expected_claims, store, tmp_path
):
    write_plugin(tmp_path)
    Path("study.toml").write_text(f"readers = {readers}{PAPER_STUDY}")
    planned_runs = plan_runs(store, study="study.toml", reader=argument, seeds=1)
    memberships = [planned_run.spec.study_memberships[0] for planned_run in planned_runs]
    assert {membership.group for membership in memberships if membership.claim} == expected_claims
    if readers and expected_claims:
        assert {membership.baseline_reader for membership in memberships} == {"small"}


def test_only_runs_that_select_a_threshold_have_new_ids_and_they_keep_their_training(store):
    examples = generate_sample_examples(0, 10)
    unanswerable = [replace(example, answers=(), mentions=()) for example in examples[:30]]
    mixed = unanswerable + examples[30:]
    (plugin,) = find_plugins("smarnet")
    for train, dev, keeps_id in (examples, mixed, True), (mixed, examples, False):
        train_path = write_jsonl(Path("train.jsonl"), train)
        dev_path = write_jsonl(Path("dev.jsonl"), dev)
        spec = plan_run_spec(store, dataset=str(train_path), dev=dev_path)
        config = resolve_config(plugin.load_spec(), spec.settings)
        released_ids = compute_run_ids(
            plugin, config, data_fingerprint=spec.data.fingerprint, budget="quick", seed=0
        )
        assert spec.training_id == released_ids.training_id
        assert (spec.id == released_ids.run_id) == keeps_id
