"""Resolves and validates the search space of a tuning."""

from collections.abc import Mapping

from harness.config.formatting import SettingValue
from harness.errors import UserError
from harness.experiments.config_layers import ConfigLayers
from harness.experiments.study import SearchRange, TuningConfig
from harness.plugins.discovery import ReaderPlugin
from readers import Range

SearchDimension = SearchRange | list[SettingValue]
SearchSpace = Mapping[str, SearchDimension]


def _list_values_to_validate(dimension: SearchDimension) -> list[SettingValue]:
    if not isinstance(dimension, SearchRange):
        return dimension
    values: list[SettingValue] = [dimension.low, dimension.high]
    if not dimension.is_integer:
        # An integer setting accepts bounds such as 1.0 and 3.0, but not a value between them.
        values.append(dimension.low + (dimension.high - dimension.low) / 3)
    return values


def resolve_search_space(
    plugin: ReaderPlugin, tuning: TuningConfig, layers: ConfigLayers
) -> SearchSpace:
    """Returns the space of `tuning`, or else that of `plugin` without the settings that are fixed.

    Raises `UserError` if the reader rejects one of its bounds or choices.
    """
    fixed_names = layers.request.set.keys() | layers.study.set.keys()
    space = tuning.space or {
        name: SearchRange(**vars(values)) if isinstance(values, Range) else list(values)
        for name, values in plugin.load_spec().search_space.items()
        if name not in fixed_names
    }
    if not space:
        raise UserError(f"reader {plugin.name} has no search space: give one in a study file")
    for name, dimension in space.items():
        for value in _list_values_to_validate(dimension):
            layers.resolve_config(plugin, {name: value})
    return space
