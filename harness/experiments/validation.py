"""Validates a request's study, readers and settings, without reading any data."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.config.resolution import UnknownSettingError
from harness.config.settings import BUDGETS
from harness.errors import UserError, create_unknown_name_error
from harness.experiments.config_layers import ConfigLayers
from harness.experiments.request import Request
from harness.experiments.search_space import SearchSpace, resolve_search_space
from harness.experiments.study import MAX_RUN_COUNT, StudyConfig, Variant, load_study
from harness.plugins.discovery import ReaderPlugin, find_plugins, resolve_reader_argument
from readers import registry

logger = logging.getLogger(__name__)

_DEFAULT_MAX_SEED_COUNT = 10
_MIN_SEED_COUNT_FOR_MARGIN = 3  # with two, a narrow interval is too often due to chance


class ReaderVariant(NamedTuple):
    plugin: ReaderPlugin
    variant: Variant


@dataclass(frozen=True)
class VariantGroup:
    """Variants that are compared with one another."""

    name: str  # their reader's name, or empty if each variant names its reader
    members: list[ReaderVariant]


@dataclass(frozen=True)
class ValidatedStudy:
    """A study whose variants all resolve to valid settings for the requested readers."""

    request: Request
    config: StudyConfig
    groups: list[VariantGroup]
    reader_names: list[str]  # of the readers in `config.readers`, which may list files
    seed_count: int
    max_seed_count: int  # above `seed_count` only with `--margin`
    search_spaces: Mapping[ReaderPlugin, SearchSpace]  # empty unless the study tunes

    @property
    def plugins(self) -> list[ReaderPlugin]:
        """The distinct readers, in the order of their first variants."""
        plugins = (member.plugin for group in self.groups for member in group.members)
        return list(dict.fromkeys(plugins))

    @property
    def trial_limit(self) -> int | None:
        """The number of trials for each reader, or None if there is no tuning or only a timeout."""
        if self.config.tune is None:
            return None
        if self.request.trials:
            return self.request.trials
        return None if self.request.timeout else self.config.tune.trials


def _resolve_reader_names(study: StudyConfig) -> list[str]:
    """Returns the names of the study's readers. A registered one is not imported."""
    names = []
    for entry in filter(None, map(str.strip, ",".join(study.readers).split(","))):
        if entry == "all":
            names += registry.list_reader_names()
        elif entry.endswith(".py") and Path(entry).expanduser().is_file():
            names += [plugin.name for plugin in find_plugins(entry)]
        else:
            names.append(entry)
    return names


def _build_variant_groups(
    study: StudyConfig, plugins: Sequence[ReaderPlugin]
) -> list[VariantGroup]:
    variants = study.expand_variants()
    if variants[0].reader is None:
        return [
            VariantGroup(plugin.name, [ReaderVariant(plugin, variant) for variant in variants])
            for plugin in plugins
        ]
    reader_names = dict.fromkeys(str(variant.reader) for variant in variants)
    plugin_by_name = {name: find_plugins(name)[0] for name in reader_names}
    if plugins and set(plugins).isdisjoint(plugin_by_name.values()):
        raise UserError(f"the study {study.name} has its own readers: omit --reader")
    members = [ReaderVariant(plugin_by_name[str(variant.reader)], variant) for variant in variants]
    return [VariantGroup("", members)]


def _select_valid_groups(layers: ConfigLayers, seed_count: int) -> list[VariantGroup]:
    """With `--reader all`, a reader that lacks one of the study's settings is skipped."""
    study = layers.study
    reader_argument = layers.request.reader or ",".join(study.readers)
    plugins: list[ReaderPlugin] = []
    skip_reasons: list[str] = []
    if reader_argument:
        plugins, skip_reasons = resolve_reader_argument(reader_argument)
    groups = _build_variant_groups(study, plugins)
    if not (groups or reader_argument):
        raise UserError(f"the study {study.name} names no reader: give --reader")
    if sum(len(group.members) for group in groups) * seed_count > MAX_RUN_COUNT:
        raise UserError(f"the study has more than the limit of {MAX_RUN_COUNT:,} runs")

    valid_groups = []
    for group in groups:
        try:
            for plugin, variant in group.members:
                layers.resolve_config(plugin, variant.settings)
        except UnknownSettingError as error:
            if reader_argument != "all" or not group.name:
                raise
            skip_reasons.append(str(error))
        else:
            valid_groups.append(group)
    if not valid_groups:
        raise UserError(skip_reasons[0])
    for reason in skip_reasons:
        logger.warning("Skipped: %s", reason)
    return valid_groups


def _resolve_seed_counts(request: Request, config: StudyConfig) -> tuple[int, int]:
    """Returns the initial and the maximum number of seeds of each variant."""
    seed_count = request.seeds or config.seeds
    if request.margin is None:
        if request.max_seeds is not None:
            raise UserError("--max-seeds needs --margin")
        return seed_count, seed_count
    if not 0 < request.margin < math.inf:
        raise UserError(f"--margin must be a positive number of F1 points, not {request.margin}")
    seed_count = max(seed_count, _MIN_SEED_COUNT_FOR_MARGIN)
    if request.max_seeds is None:
        return seed_count, max(seed_count, _DEFAULT_MAX_SEED_COUNT)
    if request.max_seeds < seed_count:
        raise UserError(
            f"--max-seeds {request.max_seeds} is below the initial seed count, {seed_count}"
        )
    return seed_count, request.max_seeds


def _validate_margin_support(config: StudyConfig, groups: Sequence[VariantGroup]) -> None:
    if config.ensemble:
        raise UserError("--margin cannot add seeds to a study with ensembles: give --seeds")
    has_references = any(member.variant.reference for member in groups[0].members)
    if not (has_references or config.tune or (config.compare_readers and len(groups) > 1)):
        raise UserError(
            f"--margin applies to differences, and the study {config.name} has none: "
            "it needs two variants, or two readers with compare_readers"
        )


def validate_study(request: Request) -> ValidatedStudy:
    """Loads the study of `request`, and raises `UserError` for an invalid name or setting."""
    config = load_study(request.study)
    if request.budget not in BUDGETS:
        raise create_unknown_name_error("budget", request.budget, BUDGETS)
    layers = ConfigLayers(request, config)
    seed_count, max_seed_count = _resolve_seed_counts(request, config)
    groups = _select_valid_groups(layers, max_seed_count)
    if request.margin is not None:
        _validate_margin_support(config, groups)
    search_spaces = {}
    if config.tune:
        for group in groups:
            plugin = group.members[0].plugin
            search_spaces[plugin] = resolve_search_space(plugin, config.tune, layers)
    elif request.trials or request.timeout:
        raise UserError("--trials and --timeout need a study with a [tune] table")
    return ValidatedStudy(
        request=request,
        config=config,
        groups=groups,
        reader_names=_resolve_reader_names(config),
        seed_count=seed_count,
        max_seed_count=max_seed_count,
        search_spaces=search_spaces,
    )
