"""`harness run --margin`: plans rounds of seeds until a study's margins reach the target."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness.analysis.studies import Comparison, StudyAnalysis
from harness.evaluation.seed_allocation import MarginModel, allocate_seeds

logger = logging.getLogger(__name__)


class MarginLimit(StrEnum):
    """What keeps a margin above the target."""

    PASSAGES = "passages"
    MAX_SEEDS = "max_seeds"


@dataclass(frozen=True, kw_only=True)
class MarginShortfall:
    """A comparison that is not expected to reach the target. Margins are in F1 points."""

    comparison: str
    margin: float
    min_margin: float  # the projection at `limit`
    limit: MarginLimit


@dataclass(frozen=True, kw_only=True)
class MarginStatus:
    """How a study's margins compare with `--margin`, in F1 points."""

    target: float
    max_seed_count: int
    widest_margin: float
    shortfalls: list[MarginShortfall]

    @property
    def is_reached(self) -> bool:
        return self.widest_margin <= self.target

    def format_shortfall(self, shortfall: MarginShortfall) -> str:
        """Returns a sentence that says why `shortfall` cannot reach the target."""
        if shortfall.limit is MarginLimit.PASSAGES:
            reason = (
                f"more seeds cannot reach ±{self.target:g}, because the sampling of dev passages "
                f"alone gives ±{shortfall.min_margin:.2f}"
            )
        else:
            reason = (
                f"--max-seeds {self.max_seed_count} gives about ±{shortfall.min_margin:.2f}, "
                f"not ±{self.target:g}"
            )
        return f"{shortfall.comparison} is at ±{shortfall.margin:.2f}: {reason}."

    def format_summary(self) -> list[str]:
        """Returns the outcome, and a sentence for each shortfall."""
        outcome = "reached" if self.is_reached else "not reached"
        headline = f"--margin {self.target:g}: {outcome}; the widest is ±{self.widest_margin:.2f}."
        return [headline, *map(self.format_shortfall, self.shortfalls)]


def _format_comparison(comparison: Comparison) -> str:
    sides = comparison.treatment, comparison.baseline
    return " vs ".join(
        f"{side.membership.group} {side.membership.variant_label}".strip() for side in sides
    )


class SeedPlanner:
    """Plans each round's seeds, and warns once about each comparison that cannot be narrowed."""

    def __init__(self, target_margin: float, max_seed_count: int) -> None:
        self._target_margin = target_margin
        self._max_seed_count = max_seed_count
        self._reported_limits: set[tuple[str, MarginLimit]] = set()

    def plan_round(self, studies: Sequence[StudyAnalysis]) -> tuple[MarginStatus, dict[str, int]]:
        """Returns the status of `studies`, and the next seed counts by `StudyMembership.key`.

        The counts are empty if no seed is to be added. Every planned run must have finished.
        """
        seed_counts: dict[str, int] = {}
        shortfalls = []
        added_count = 0
        for study in studies:
            model, training_indices = self._build_model(study)
            next_counts = allocate_seeds(
                model, target_margin=self._target_margin, max_seed_count=self._max_seed_count
            )
            seed_counts |= {key: int(next_counts[index]) for key, index in training_indices.items()}
            added_count += int((next_counts - model.seed_counts).sum())
            shortfalls += self._find_shortfalls(study, model)
        status = MarginStatus(
            target=self._target_margin,
            max_seed_count=self._max_seed_count,
            widest_margin=max(
                comparison.difference.margin
                for study in studies
                for comparison in study.comparisons
            ),
            shortfalls=shortfalls,
        )
        if not added_count:
            return status, {}
        self._warn_of_new_shortfalls(status)
        logger.info(
            "The widest margin is ±%.2f: adding %d seeds", status.widest_margin, added_count
        )
        return status, seed_counts

    def _build_model(self, study: StudyAnalysis) -> tuple[MarginModel, dict[str, int]]:
        """Returns the model, and each variant's training index by `StudyMembership.key`."""
        seed_counts = {
            variant.group.first_run.training_id: len(variant.group.runs)
            for variant in study.variants
        }
        index_by_id = {training_id: index for index, training_id in enumerate(seed_counts)}
        indices = {
            variant.membership.key: index_by_id[variant.group.first_run.training_id]
            for variant in study.variants
        }
        model = MarginModel.from_estimates(
            [comparison.difference for comparison in study.comparisons],
            [
                (indices[each.treatment.membership.key], indices[each.baseline.membership.key])
                for each in study.comparisons
            ],
            list(seed_counts.values()),
        )
        return model, indices

    def _find_shortfalls(self, study: StudyAnalysis, model: MarginModel) -> list[MarginShortfall]:
        shortfalls = []
        min_margins = model.project_min_margins(self._max_seed_count).tolist()
        for comparison, min_margin in zip(study.comparisons, min_margins, strict=True):
            difference = comparison.difference
            if min(difference.margin, min_margin) <= self._target_margin:
                continue
            is_limited_by_passages = difference.passage_margin >= self._target_margin
            shortfalls.append(
                MarginShortfall(
                    comparison=_format_comparison(comparison),
                    margin=difference.margin,
                    min_margin=difference.passage_margin if is_limited_by_passages else min_margin,
                    limit=MarginLimit.PASSAGES if is_limited_by_passages else MarginLimit.MAX_SEEDS,
                )
            )
        return shortfalls

    def _warn_of_new_shortfalls(self, status: MarginStatus) -> None:
        for shortfall in status.shortfalls:
            if (shortfall.comparison, shortfall.limit) not in self._reported_limits:
                self._reported_limits.add((shortfall.comparison, shortfall.limit))
                logger.warning("%s", status.format_shortfall(shortfall))
