"""Loads a study's TOML file, and expands its variants. See docs/studies.md for the format."""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError, model_validator

from harness.config.formatting import SettingValue, format_settings
from harness.data.formats.file_io import read_text
from harness.errors import UserError, convert_validation_error, create_unknown_name_error
from harness.records.base import FrozenModel
from harness.records.study_membership import PublishedResult, SizeMeasure

MAX_RUN_COUNT = 10_000
SettingChoices = Annotated[list[SettingValue], Field(min_length=1)]
GridPoint = dict[str, SettingValue]


class SearchRange(FrozenModel):
    """The inclusive range of a tuned setting. It is sampled as an integer if both bounds are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not be above high, and must be above 0 with log")
        return self

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


class TuningConfig(FrozenModel):
    """The `[tune]` table."""

    trials: PositiveInt = 20
    space: dict[str, SearchRange | SettingChoices] = {}  # if empty, the reader's search space


class PaperReference(FrozenModel):
    """The `[paper]` table."""

    source: str = ""
    dataset: str = "squad"
    variants: dict[str, PublishedResult] = {}


@dataclass(frozen=True)
class Variant:
    """One configuration that a study compares with the others."""

    name: str
    settings: dict[str, SettingValue]
    reader: str | None = None
    reference: str | None = None  # the name of the variant that it is compared with
    axis: tuple[str, float] | None = None  # the setting and its value, in a numeric sweep
    fitted_settings: dict[str, SettingValue] = field(default_factory=dict)  # by `equalize`


def _pop_string(table: dict[str, SettingValue], key: str) -> str | None:
    value = table.pop(key, None)
    return None if value is None else str(value)


def _format_variant_name(name: str, point: GridPoint) -> str:
    return f"{name} {format_settings(point)}".strip()


def _apply_grid_point(variant: Variant, point: GridPoint) -> Variant:
    if conflicts := point.keys() & variant.settings.keys():
        raise UserError(f"{min(conflicts)} is set both by the grid and by variant {variant.name!r}")
    axis = None
    if len(point) == 1 and not variant.name:
        ((setting_name, value),) = point.items()
        if isinstance(value, int | float) and not isinstance(value, bool):
            axis = setting_name, float(value)
    return Variant(
        name=_format_variant_name(variant.name, point),
        settings=variant.settings | point,
        reader=variant.reader,
        reference=_format_variant_name(variant.reference, point) if variant.reference else None,
        axis=axis,
    )


class StudyConfig(FrozenModel):
    """The contents of a study's file."""

    name: str
    title: str = ""
    readers: list[str] = []  # the default of `--reader`
    seeds: PositiveInt = 3
    reference: str | None = None
    compare_readers: bool = False
    ensemble: bool = False
    equalize: SizeMeasure | None = None
    negligible: NonNegativeFloat | None = None  # the threshold of that verdict, in F1 points
    set: dict[str, SettingValue] = {}
    variants: dict[str, dict[str, SettingValue]] = {}
    grid: dict[str, SettingChoices] = {}
    display_names: dict[str, str] = {}  # by variant name
    tune: TuningConfig | None = None
    paper: PaperReference = PaperReference()

    def expand_variants(self) -> list[Variant]:
        """Returns each named variant at each point of the grid, with its reference resolved."""
        if math.prod(map(len, self.grid.values())) > MAX_RUN_COUNT:
            raise UserError(f"the grid has more than the limit of {MAX_RUN_COUNT:,} points")
        named_variants = self._parse_named_variants()
        names = [variant.name for variant in named_variants]
        points = [
            dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())
        ]
        variants = []
        for named_variant, point in product(named_variants, points):
            variant = _apply_grid_point(named_variant, point)
            reference = variant.reference or self._select_reference(
                named_variant.name, point, names
            )
            variants.append(
                replace(variant, reference=None if reference == variant.name else reference)
            )
        self._validate_variant_names(variants)
        return variants

    def _select_reference(self, name: str, point: GridPoint, names: Sequence[str]) -> str:
        """Returns the reference of the variant `name` at `point`, which declares none itself.

        Unless `self.reference` names a grid point, the two differ in either the named variant or
        one setting of the grid. `names` are those of all the named variants.
        """
        if self.reference and self.reference not in names:
            return self.reference
        base_name = self.reference or names[0]
        if name == base_name:
            for setting_name, (first_value, *_) in reversed(self.grid.items()):
                if point[setting_name] != first_value:
                    return _format_variant_name(name, point | {setting_name: first_value})
        return _format_variant_name(base_name, point)

    def _parse_named_variants(self) -> list[Variant]:
        if not self.variants:
            return [Variant(name="" if self.grid else "default", settings={})]
        variants: dict[str, Variant] = {}
        for name, table in self.variants.items():
            settings = dict(table)
            parent_name = _pop_string(settings, "like")
            reader = _pop_string(settings, "reader")
            reference = _pop_string(settings, "reference")
            if parent_name is not None:
                if parent_name not in variants:
                    raise create_unknown_name_error("earlier variant", parent_name, variants)
                settings = variants[parent_name].settings | settings
                reader = reader or variants[parent_name].reader
            variants[name] = Variant(
                name=name, settings=settings, reader=reader or None, reference=reference
            )
        return list(variants.values())

    def _validate_variant_names(self, variants: list[Variant]) -> None:
        names = {variant.name for variant in variants}
        if len(names) < len(variants):
            raise UserError("two variants have the same name; does the grid repeat a value?")
        references = [variant.reference for variant in variants]
        for name in *self.paper.variants, *self.display_names, *references:
            if name is not None and name not in names:
                raise create_unknown_name_error("variant", name, names)


def list_builtin_studies() -> dict[str, Path]:
    """Returns the path of each study that is installed with the harness, by name."""
    return {path.stem: path for path in sorted(Path(str(files("studies"))).glob("*.toml"))}


def _parse_study(default_name: str, table: dict[str, Any]) -> StudyConfig:
    for key in table:
        if key not in StudyConfig.model_fields:
            raise create_unknown_name_error("key", key, StudyConfig.model_fields)
    study = StudyConfig.model_validate({"name": default_name} | table)
    readers = {variant.reader for variant in study.expand_variants()}
    if None in readers and len(readers) > 1:
        raise UserError("either every variant names its reader, or none does")
    if study.tune and (study.variants or study.grid or study.ensemble):
        raise UserError("a study with [tune] cannot have variants, a grid or an ensemble")
    if study.tune and study.equalize:
        raise UserError("a study with [tune] cannot have equalize")
    return study


def load_study(name: str) -> StudyConfig:
    """Returns the built-in study `name`, or else the study in the TOML file at the path `name`."""
    builtin_studies = list_builtin_studies()
    path = builtin_studies.get(name) or Path(name).expanduser()
    if not (path.suffix or path.is_file()):
        raise create_unknown_name_error("study", name, builtin_studies)
    text = read_text(path)
    try:
        return _parse_study(path.stem, tomllib.loads(text))
    except ValidationError as error:
        raise convert_validation_error(path, error) from error
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from error
