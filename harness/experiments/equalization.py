"""A study's `equalize`: fits each variant's hidden size to the size of its reference."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from harness.benchmark.cost_counter import CostCounter
from harness.config.resolution import ResolvedConfig
from harness.data.collation import BatchCollator
from harness.errors import UserError
from harness.experiments.data_cache import PreparedDataCache
from harness.experiments.planner import StudyPlanner
from harness.experiments.study import Variant
from harness.experiments.validation import ReaderVariant, ValidatedStudy, VariantGroup
from harness.training.schedule import select_training_questions

logger = logging.getLogger(__name__)

HIDDEN_SETTING = "hidden"
_TOLERANCE = 0.03
_MAX_HIDDEN_SIZE = 8192
# A reader may accept only multiples of a number, such as its attention heads, up to this one.
_MAX_HIDDEN_SIZE_STEP = 64


def create_cost_counter(config: ResolvedConfig, data_cache: PreparedDataCache) -> CostCounter:
    """Returns the counter of `config` on its training data, which is prepared if necessary."""
    dataset = data_cache.get_or_prepare(config.settings).dataset
    collator, _ = BatchCollator.create_train_dev_collators(dataset, config.settings)
    question_indices = select_training_questions(collator, dataset.load_validation_mask())
    return CostCounter(config, collator, question_indices)


def fit_hidden_size(
    measure_size: Callable[[int], float | None], *, initial_hidden: int, target_size: float
) -> tuple[int, float]:
    """Returns the hidden size whose measured size is nearest to `target_size`, and that size.

    `measure_size` must not decrease, and returns None for a hidden size that the reader rejects.
    """
    measure_size = cache(measure_size)
    sizes = {}

    def reaches_target(min_hidden: int) -> bool:
        for hidden in range(min_hidden, min_hidden + _MAX_HIDDEN_SIZE_STEP):
            if (size := measure_size(hidden)) is not None:
                sizes[hidden] = size
                return size >= target_size
        return True

    # The search doubles first, so that it never builds a reader much larger than the target.
    upper_bound = initial_hidden
    while not reaches_target(upper_bound) and upper_bound < _MAX_HIDDEN_SIZE:
        upper_bound *= 2
    # The bisection measures the sizes on both sides of the target.
    bisect_left(range(1, upper_bound), True, key=reaches_target)
    return min(sizes.items(), key=lambda item: (abs(item[1] - target_size), item[0]))


def _find_root(member: ReaderVariant, members: Mapping[str, ReaderVariant]) -> ReaderVariant:
    """Follows references, up to a variant that has none or that sets its own hidden size."""
    visited_names = []
    while (reference_name := member.variant.reference) is not None:
        hidden = member.variant.settings.get(HIDDEN_SETTING)
        reference = members[reference_name]
        if hidden not in (None, reference.variant.settings.get(HIDDEN_SETTING)):
            break
        if reference_name in visited_names:
            raise UserError(f"equalize: the references of {reference_name!r} form a cycle")
        visited_names.append(reference_name)
        member = reference
    return member


def _find_targets(study: ValidatedStudy, group: VariantGroup) -> list[ReaderVariant]:
    """Returns, for each member of `group`, the variant whose size it is fitted to."""
    if study.config.compare_readers:  # the baseline reader, as the analysis selects it
        baseline_name = next(iter(study.reader_names), "")
        group = min(study.groups, key=lambda other: (other.name != baseline_name, other.name))
    members = {member.variant.name: member for member in group.members}
    return [_find_root(member, members) for member in group.members]


def _format_name(member: ReaderVariant) -> str:
    return f"{member.plugin.name} {member.variant.name!r}"


class _SizeFitter:
    def __init__(self, planner: StudyPlanner, data_cache: PreparedDataCache) -> None:
        self._layers = planner.layers
        self._data_cache = data_cache
        self._measure = planner.study.config.equalize

    def fit_variant(self, member: ReaderVariant, target: ReaderVariant) -> Variant:
        """Returns `member`'s variant, unchanged if its size is already within the tolerance."""
        target_size = self._measure_size(target)
        size = self._measure_size(member)
        if abs(size - target_size) <= _TOLERANCE * target_size:
            return member.variant
        context = (
            f"equalize: {_format_name(member)} cannot be fitted within {_TOLERANCE:.0%} of "
            f"{_format_name(target)}, which has {target_size:,.0f} {self._measure}"
        )
        config = self._layers.resolve_config(member.plugin, member.variant.settings)
        initial_hidden = config.to_dict().get(HIDDEN_SETTING)
        if not isinstance(initial_hidden, int) or initial_hidden < 1:
            raise UserError(f"{context}: it has no positive integer setting {HIDDEN_SETTING!r}")

        def measure_if_valid(hidden: int) -> float | None:
            try:
                return self._measure_size(member, hidden)
            except UserError:
                return None

        hidden, size = fit_hidden_size(
            measure_if_valid, initial_hidden=initial_hidden, target_size=target_size
        )
        if abs(size - target_size) > _TOLERANCE * target_size:
            raise UserError(
                f"{context}: the nearest is {size:,.0f}, at {HIDDEN_SETTING}={hidden}; "
                f"give the reference another {HIDDEN_SETTING} size"
            )
        logger.info("Equal %s: %s has hidden=%d", self._measure, _format_name(member), hidden)
        return replace(member.variant, fitted_settings={HIDDEN_SETTING: hidden})

    def _measure_size(self, member: ReaderVariant, hidden: int | None = None) -> float:
        fitted_settings = None if hidden is None else {HIDDEN_SETTING: hidden}
        config = self._layers.resolve_config(
            member.plugin, member.variant.settings, fitted_settings
        )
        counter = create_cost_counter(config, self._data_cache)
        try:
            if self._measure == "flops":
                return counter.estimate_training_flops()
            return counter.count_parameters()
        except Exception as error:  # a reader may reject a size with any exception
            raise UserError(
                f"equalize: cannot count the {self._measure} of {_format_name(member)}: "
                f"{member.plugin.format_error(error)}"
            ) from error


def equalize_groups(planner: StudyPlanner, data_cache: PreparedDataCache) -> list[VariantGroup]:
    """Returns the study's groups, with fitted hidden sizes if it has `equalize`.

    Raises `UserError` if no hidden size brings a variant within 3% of its reference.
    """
    study = planner.study
    if study.config.equalize is None:
        return study.groups
    fitter = _SizeFitter(planner, data_cache)
    groups = []
    for group in study.groups:
        members = [
            member._replace(variant=fitter.fit_variant(member, target))
            for member, target in zip(group.members, _find_targets(study, group), strict=True)
        ]
        groups.append(replace(group, members=members))
    return groups
