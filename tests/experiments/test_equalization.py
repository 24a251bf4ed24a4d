from pathlib import Path

import pytest

from harness import Request
from harness.errors import UserError
from harness.experiments.data_cache import PreparedDataCache
from harness.experiments.equalization import equalize_groups, fit_hidden_size
from harness.experiments.runner import create_planner
from harness.experiments.validation import validate_study
from tests.helpers.files import write_text_file
from tests.helpers.plugins import write_plugin

# With `wide`, the plugin also runs a second GRU.
WIDE_PLUGIN = {
    "field": "wide: bool = False",
    "init": "self.extra = GRU(300, config.hidden) if config.wide else None",
    "forward": "self.extra and self.extra(torch.embedding(batch.vectors, p.words), p.lengths)",
}


def count_parameters(hidden, gru_count):
    return gru_count * 2 * 3 * hidden * (300 + hidden + 2) + 2 * (2 * hidden + 1)


@pytest.fixture
def fit_study(store, sample_dataset_path, tmp_path):
    """Returns a function from a study's text to the fitted hidden size of each variant, or None."""

    def fit(text, reader=None, **settings):
        request = Request(
            study=str(write_text_file(Path("study.toml"), f'equalize = "parameters"\n{text}')),
            reader=reader or str(write_plugin(tmp_path, **WIDE_PLUGIN)),
            dataset=str(sample_dataset_path),
            set={"pipeline": "blank:en", **settings},
        )
        planner = create_planner(validate_study(request), store)
        groups = equalize_groups(planner, PreparedDataCache(planner.dataset))
        variants = [member.variant for group in groups for member in group.members]
        return [variant.fitted_settings.get("hidden") for variant in variants]

    return fit


def find_equal_hidden_size(reference_hidden):
    target = count_parameters(reference_hidden, 1)
    return min(range(1, 200), key=lambda hidden: abs(count_parameters(hidden, 2) - target))


@pytest.mark.parametrize("target_size", [1, 90, 2000, 70_000])
@pytest.mark.parametrize("step", [1, 8])
def test_fit_agrees_with_an_exhaustive_search(target_size, step):
    expected = min(range(step, 1000, step), key=lambda hidden: abs(hidden**2 - target_size))
    result = fit_hidden_size(
        lambda hidden: None if hidden % step else hidden**2,
        initial_hidden=32,
        target_size=target_size,
    )
    assert result == (expected, expected**2)


def test_variants_are_fitted_to_the_root_of_their_references(fit_study):
    text = (
        "[variants]\na = {}\nb = {wide = true}\nc = {like = 'b', reference = 'b'}\nd = {clip = 1}"
    )
    expected = find_equal_hidden_size(64)
    assert fit_study(text, hidden=64) == [None, expected, expected, None]


def test_each_hidden_size_of_a_grid_has_its_own_target(fit_study):
    text = "[variants]\na = {}\nb = {wide = true}\n[grid]\nhidden = [64, 96]"
    assert fit_study(text) == [None, None, *map(find_equal_hidden_size, [64, 96])]


def test_readers_are_fitted_to_the_baseline_reader(fit_study, tmp_path):
    readers = f"smarnet,{write_plugin(tmp_path)}"
    text = "readers = ['smarnet']\ncompare_readers = true"
    smarnet_hidden, plugin_hidden = fit_study(text, reader=readers, hidden=32)
    assert smarnet_hidden is None
    assert plugin_hidden > 32


def test_size_that_cannot_be_fitted_is_an_error(fit_study):
    with pytest.raises(UserError, match=r"small 'b' cannot be fitted within 3% .* at hidden=1"):
        fit_study("[variants]\na = {}\nb = {wide = true}", hidden=1)


def test_stored_flops_are_equal_and_match_the_dry_run(
    run_tiny_study, run_cli, sample_dataset_path, tmp_path
):
    text = """
        equalize = "flops"
        negligible = 0.25
        variants = {a = {}, b = {wide = true}}
        display_names = {b = "Two GRUs"}
    """
    path = write_text_file(Path("study.toml"), text)
    reader = str(write_plugin(tmp_path, **WIDE_PLUGIN))
    options = ["--study", path, "--reader", reader, "--dataset", sample_dataset_path, "--seeds", 1]
    for setting in "hidden=64", "pipeline=blank:en", "min_steps=0", "word_width=8":
        options += ["--set", setting]
    plan = run_cli("run", *options, "--dry-run", "--json").json["runs"]

    runs = run_tiny_study(path, {"hidden": 64}, reader=reader).runs
    assert runs[1].cost.train_flops == pytest.approx(runs[0].cost.train_flops, rel=0.03)
    assert [(run["id"], run["parameters"], run["train_flops"]) for run in plan] == [
        (run.id, run.cost.parameters, run.cost.train_flops) for run in runs
    ]
    (membership,) = runs[1].study_memberships
    assert (membership.equalize, membership.negligible_threshold) == ("flops", 0.25)
    assert "Two GRUs" in run_cli("run", *options, "--dry-run").out
    assert run_cli("compare", "Two GRUs", "a", "--json").json["a"]["runs"] == [runs[1].id]
