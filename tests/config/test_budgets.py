from dataclasses import replace

import pytest
from pydantic import PositiveFloat

from harness.config.resolution import resolve_config
from harness.config.settings import BUDGETS, get_budget_settings
from harness.experiments.identity import compute_run_ids
from harness.plugins.discovery import find_plugins
from harness.training.schedule import count_epochs
from readers import ReaderConfig, registry
from readers.layers.embedding import ONE_PASS_RECIPES, EmbeddingConfig
from tests.helpers.batches import RECURRENT_READERS

SQUAD_FINGERPRINT = "7039976344707260"

# The changelog's settings for the results of 0.7.0.
ADAMW = "optimizer=adamw excerpts=0 excerpt_tokens=48 learning_rate=0.002 weight_decay=0.01"
RELEASED_BUDGETS = {
    "quick": f"min_steps=0 {ADAMW} batch_size=48 micro_batch=24",
    "standard": f"min_steps=0 {ADAMW}",
    "full": "min_steps=0",
}
RELEASED_READERS = {
    "smarnet": "initialization=random similarity=contextual",
    "match-lstm": "initialization=random preprocessing_output_gate=true "
    "preprocessing_merge=concat shared_match_cell=false",
}


def resolve_budget(spec, budget, *layers):
    budget_settings = get_budget_settings(budget, spec.config)
    return resolve_config(spec, budget_settings, spec.recipes.get(budget, {}), *layers)


def compute_run_id(name, budget, overrides):
    (plugin,) = find_plugins(name)
    layer = dict(override.split("=") for override in overrides.split())
    config = resolve_budget(plugin.load_spec(), budget, layer)
    ids = compute_run_ids(plugin, config, data_fingerprint=SQUAD_FINGERPRINT, budget=budget, seed=0)
    return ids.run_id


@pytest.mark.parametrize(
    "name, budget, released_id",
    [
        ("smarnet", "quick", "b4dcd44a0bc3afeb"),
        ("smarnet", "standard", "01d5c470ffe4e39c"),
        ("smarnet", "full", "dd4b93db6f3c508c"),
        ("match-lstm", "quick", "a20d36513fa220dc"),
        ("match-lstm", "standard", "afd99b3f5fb806d7"),
        ("match-lstm", "full", "de128bf89f2c794d"),
        ("mpm", "quick", "1e13ddc3224358c4"),
        ("mpm", "standard", "f5f2f9a000de2396"),
        ("mpm", "full", "75c19fdc329039f5"),
        ("mpm-attention", "quick", "24b7205d5e1aa3db"),
        ("mpm-plain", "standard", "ad0a795967cafc5c"),
        ("bidaf", "quick", "948291042d4cf074"),
        ("bidaf-lite", "quick", "11035fa326108580"),
        ("bidaf-lite", "standard", "db1ab2c173ebf01b"),
        ("bidaf-lite", "full", "9d913479b30a339f"),
    ],
)
def test_changelog_settings_restore_the_released_run_id(name, budget, released_id):
    reader_overrides = RELEASED_READERS.get(name, "initialization=random")
    overrides = f"{RELEASED_BUDGETS[budget]} {reader_overrides}"
    assert compute_run_id(name, budget, overrides) == released_id
    assert compute_run_id(name, budget, "") != released_id


def test_changelog_settings_restore_the_released_smarnet_alike_run_id():
    overrides = "min_steps=0 similarity=contextual passes=7 excerpts=0.6 dropout=0.15"
    assert compute_run_id("smarnet", "full", overrides) == "9307d9966d14e0bd"


def test_transformer_keeps_its_released_run_id_until_its_revision_is_pinned():
    overrides = "model=distilbert/distilbert-base-cased-distilled-squad passes=0"
    assert compute_run_id("transformer", "standard", overrides) == "fda8862c62daf8f7"


@pytest.mark.parametrize("budget", BUDGETS)
def test_transformer_recipe_overrides_every_training_setting_of_the_budget(budget):
    recipe = registry.load_reader_spec("transformer").recipes[budget]
    assert BUDGETS[budget].keys() - recipe.keys() <= {"questions"}


@pytest.mark.parametrize("budget, expected_dropout", [("quick", 0), ("standard", 0), ("full", 0.1)])
@pytest.mark.parametrize("recipes", [{}, ONE_PASS_RECIPES])
def test_plugin_gets_the_defaults_of_the_built_in_readers(budget, expected_dropout, recipes):
    specs = [registry.load_reader_spec(name) for name in RECURRENT_READERS]
    plugin_spec = replace(specs[0], name="plugin", config=EmbeddingConfig(), recipes=recipes)
    plugin_config = resolve_budget(plugin_spec, budget)
    assert plugin_config.reader_config.dropout == expected_dropout
    for spec in specs:
        config = resolve_budget(spec, budget)
        assert config.settings == plugin_config.settings
        assert config.reader_config.dropout == expected_dropout


def test_plugin_recipe_overrides_the_budget():
    recipes = {"quick": {"dropout": 0.3, "optimizer": "adam"}}
    config = resolve_budget(replace(registry.load_reader_spec("mpm"), recipes=recipes), "quick")
    assert config.reader_config.dropout == 0.3
    assert config.settings.optimizer == "adam"


def test_budget_omits_a_dropout_that_the_reader_lacks_or_rejects():
    class PositiveDropoutConfig(ReaderConfig):
        dropout: PositiveFloat = 0.5

    assert "dropout" not in get_budget_settings("quick", ReaderConfig())
    assert "dropout" not in get_budget_settings("quick", PositiveDropoutConfig())
    assert get_budget_settings("full", PositiveDropoutConfig())["dropout"] == 0.1


@pytest.mark.parametrize(
    "budget, squad_question_count", [("quick", 9_900), ("standard", 85_000), ("full", 85_000)]
)
def test_min_steps_repeats_a_small_file_but_not_squad(budget, squad_question_count):
    settings = resolve_budget(registry.load_reader_spec("smarnet"), budget).settings
    assert count_epochs(squad_question_count, settings) == settings.passes
    assert count_epochs(380, settings) >= 9


def test_study_repeats_a_small_file_unless_passes_is_given(run_tiny_study):
    small_settings = {"questions": 4, "hops": 1, "min_steps": ...}

    def count_trained_questions(**overrides):
        (run,) = run_tiny_study(set=small_settings | overrides).runs
        return run.cost.train_questions

    assert count_trained_questions() == 100 * 4
    assert count_trained_questions(passes=2) == 2 * 4
