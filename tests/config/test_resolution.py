from typing import Annotated

import pytest

from harness.config.migration import migrate_merged_reader
from harness.config.resolution import UnknownSettingError, resolve_config, resolve_stored_config
from harness.errors import UserError
from readers import Added, ReaderConfig, ReaderSpec


class Config(ReaderConfig):
    size: int | None = 4
    activation: Annotated[str, Added(previous="tanh")] = "relu"


SPEC = ReaderSpec(name="example", model=None, config=Config(), citation="")


def test_later_layer_wins_and_text_is_parsed():
    config = resolve_config(SPEC, {"size": 1, "clip": 1}, {"size": "None", "clip": "2.5"})
    assert (config.reader_config.size, config.settings.clip) == (None, 2.5)


def test_unknown_name_and_invalid_value_are_errors():
    with pytest.raises(UnknownSettingError, match="did you mean 'size'"):
        resolve_config(SPEC, {"siez": 1})
    with pytest.raises(UserError, match="settings of example: size"):
        resolve_config(SPEC, {"size": "large"})


def test_only_stored_settings_resolve_a_missing_setting_to_its_previous_value():
    assert resolve_config(SPEC, {"size": 1}).reader_config.activation == "relu"
    assert resolve_stored_config(SPEC, {"size": 1}).reader_config.activation == "tanh"
    assert resolve_stored_config(SPEC, {"activation": "relu"}).reader_config.activation == "relu"


@pytest.mark.parametrize(
    ("layers", "expected_min_steps"),
    [
        ([], 100),
        ([{"passes": 2}], 0),
        ([{"passes": 2, "min_steps": 7}], 7),
        ([{"min_steps": 7}, {"passes": 2}], 7),
    ],
)
def test_explicit_passes_cancel_only_the_budgets_min_steps(layers, expected_min_steps):
    budget = {"passes": 1, "min_steps": 100}
    assert resolve_config(SPEC, budget, *layers).settings.min_steps == expected_min_steps


def test_merged_reader_keeps_overrides_that_were_computed_for_its_successor():
    payload = {"reader": "smarnet-alike", "settings": {"hops": 3}, "changes": {"hops": 3}}
    assert migrate_merged_reader(payload)["changes"] == {"initialization": "aligned", "hops": 3}
    payload["changes"] = {"hops": 3, "similarity": "contextual"}
    assert migrate_merged_reader(payload)["changes"] == payload["changes"]
