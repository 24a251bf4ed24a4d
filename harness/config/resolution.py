"""Resolves and validates a reader's settings and the harness's from layers of overrides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from pydantic import ValidationError

from harness.config.formatting import SettingValue
from harness.config.settings import Settings
from harness.errors import UserError, convert_validation_error, create_unknown_name_error
from readers import Added, Mark, Pinned, ReaderConfig, ReaderSpec

# Neither TOML nor a command line has a literal for None.
_NONE_LITERALS = ("none", "null")


class UnknownSettingError(UserError):
    """An override names a setting that neither the reader nor the harness has."""


def get_marked_fields(config: ReaderConfig, mark: Mark) -> list[str]:
    """Returns the names of the fields of `config` that are annotated with `mark`."""
    return [name for name, field in type(config).model_fields.items() if mark in field.metadata]


def get_previous_values(config: ReaderConfig) -> dict[str, SettingValue]:
    """Returns the `previous` value of each field of `config` that is annotated with `Added`."""
    return {
        name: marker.previous
        for name, field in type(config).model_fields.items()
        for marker in field.metadata
        if isinstance(marker, Added)
    }


def get_pinned_fields(config: ReaderConfig) -> dict[str, Pinned]:
    """Returns the marker of each field of `config` that is annotated with `Pinned`."""
    return {
        name: marker
        for name, field in type(config).model_fields.items()
        for marker in field.metadata
        if isinstance(marker, Pinned)
    }


@dataclass(frozen=True)
class ResolvedConfig:
    """The validated settings of one run: the reader's, and the harness's."""

    spec: ReaderSpec
    reader_config: ReaderConfig
    settings: Settings

    def to_dict(self) -> dict[str, SettingValue]:
        """Returns every setting as a JSON value."""
        return self.reader_config.model_dump(mode="json") | self.settings.model_dump(mode="json")

    def get_marked_fields(self, mark: Mark) -> list[str]:
        """Returns the names of the settings that are annotated with `mark`."""
        return get_marked_fields(self.reader_config, mark) + get_marked_fields(self.settings, mark)


def _apply_overrides[Config: ReaderConfig](
    defaults: Config, overrides: Mapping[str, object], reader_name: str
) -> Config:
    values = defaults.model_dump()
    for name, field in type(defaults).model_fields.items():
        if name not in overrides:
            continue
        is_optional = type(None) in get_args(field.annotation)
        if is_optional and str(overrides[name]).lower() in _NONE_LITERALS:
            values[name] = None
        else:
            values[name] = overrides[name]
    try:
        return type(defaults)(**values)
    except ValidationError as error:
        raise convert_validation_error(f"settings of {reader_name}", error) from error


def _merge_layers(layers: Sequence[Mapping[str, object]]) -> dict[str, object]:
    overrides = {name: value for layer in layers for name, value in layer.items()}
    # An explicit epoch count cancels the `min_steps` of the first layer, which is the budget.
    names_above_budget = {name for layer in layers[1:] for name in layer}
    if "min_steps" in overrides.keys() - names_above_budget and "passes" in names_above_budget:
        overrides["min_steps"] = 0
    return overrides


def resolve_config(spec: ReaderSpec, *layers: Mapping[str, object]) -> ResolvedConfig:
    """Returns the defaults of `spec` and of the harness, overridden by each of `layers` in turn.

    Raises `UnknownSettingError` for an unknown name, and `UserError` for an invalid value.
    """
    overrides = _merge_layers(layers)
    valid_names = [*type(spec.config).model_fields, *Settings.model_fields]
    for name in overrides:
        if name not in valid_names:
            error = create_unknown_name_error("setting", name, valid_names)
            raise UnknownSettingError(f"{spec.name}: {error}")
    return ResolvedConfig(
        spec=spec,
        reader_config=_apply_overrides(spec.config, overrides, spec.name),
        settings=_apply_overrides(Settings(), overrides, spec.name),
    )


def resolve_stored_config(spec: ReaderSpec, stored: Mapping[str, object]) -> ResolvedConfig:
    """Returns the config of a stored run or checkpoint whose settings are `stored`.

    A setting that was added after they were stored gets its `previous` value, not its default.
    """
    previous_values = get_previous_values(spec.config) | get_previous_values(Settings())
    return resolve_config(spec, {**previous_values, **stored})
