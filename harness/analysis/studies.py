"""Compares each variant of a study with its reference, and each reader with the baseline reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from harness.analysis.grouping import group_by
from harness.analysis.pairing import compare_run_groups
from harness.analysis.run_groups import QuestionSets, RunGroup
from harness.analysis.shared_variance import share_seed_variance
from harness.analysis.training_diagnostics import find_failed_seeds, is_unconverged
from harness.evaluation.confidence_intervals import (
    DEFAULT_NEGLIGIBLE_THRESHOLD,
    IntervalEstimate,
    SeedTerm,
)
from harness.records.run import RunRecord
from harness.records.selection import select_current
from harness.records.study_membership import PublishedResult, StudyMembership


class StudyEntry(NamedTuple):
    """A run in one of the studies that it belongs to."""

    membership: StudyMembership
    run: RunRecord


@dataclass(frozen=True)
class VariantResult:
    """All the seeds of one variant of one reader."""

    membership: StudyMembership
    group: RunGroup

    @property
    def key(self) -> tuple[str, str]:
        """Identifies the variant within its study: its variant group and its name."""
        return self.membership.group, self.membership.variant

    @cached_property
    def failed_seeds(self) -> list[int]:
        """The seeds that failed to learn. They still count in every mean and interval."""
        return find_failed_seeds(self.group)

    @cached_property
    def is_unconverged(self) -> bool:
        """Whether its learning curves were still rising steeply when training ended."""
        return is_unconverged(self.group)


@dataclass(frozen=True)
class Comparison:
    treatment: VariantResult
    baseline: VariantResult
    difference: IntervalEstimate  # treatment minus baseline, in F1 points
    published_difference: PublishedResult | None  # its `f1`, if any, is a difference too

    @property
    def is_across_readers(self) -> bool:
        return self.treatment.membership.group != self.baseline.membership.group

    @property
    def is_unconverged(self) -> bool:
        """Whether either side is unconverged, so that a larger budget may change the difference."""
        return self.treatment.is_unconverged or self.baseline.is_unconverged


@dataclass(frozen=True)
class StudyAnalysis:
    """One study with one set of command-line overrides, on one data set and budget."""

    variants: list[VariantResult]  # the baseline reader's come first
    variant_comparisons: list[Comparison]  # each variant against its reference
    reader_comparisons: list[Comparison]  # each variant against the baseline reader's of that name

    @property
    def membership(self) -> StudyMembership:
        """The first variant's membership, for the fields that are the same in the whole study."""
        return self.variants[0].membership

    @property
    def comparisons(self) -> list[Comparison]:
        return self.variant_comparisons + self.reader_comparisons


class _PlannedComparison(NamedTuple):
    treatment: VariantResult
    baseline: VariantResult
    published_difference: PublishedResult | None


def _compute_published_difference(
    treatment: PublishedResult | None, baseline: PublishedResult | None
) -> PublishedResult | None:
    """Returns the difference of two published scores, or else `treatment`'s claimed direction."""
    if treatment is None:
        return None
    if baseline and treatment.f1 is not None and baseline.f1 is not None:
        difference = treatment.f1 - baseline.f1
        return PublishedResult(f1=difference, expect="better" if difference > 0 else "worse")
    return PublishedResult(expect=treatment.expect) if treatment.expect else None


def _collect_variants(
    entries: Sequence[StudyEntry], question_sets: QuestionSets
) -> list[VariantResult]:
    """Returns the variants of each variant group's current revision, in table order."""
    revisions = select_current(
        entries,
        key=lambda entry: entry.membership.group,
        revision=lambda entry: entry.membership.study_revision,
        recency=lambda entry: (entry.membership.created_at, entry.run.id),
    )
    variants = []
    for revision in revisions:
        for seeds in group_by(revision, lambda entry: entry.membership.variant).values():
            latest_entry = max(seeds, key=lambda entry: entry.membership.created_at)
            group = RunGroup.from_runs((entry.run for entry in seeds), question_sets)
            variants.append(VariantResult(latest_entry.membership, group))
    return sorted(
        variants,
        key=lambda variant: (
            variant.membership.group != variant.membership.baseline_reader,
            variant.membership.group,
            variant.membership.position,
            len(variant.group.first_run.members),
        ),
    )


def _plan_variant_comparisons(variants: Sequence[VariantResult]) -> list[_PlannedComparison]:
    variants_by_key = {variant.key: variant for variant in variants}
    planned = []
    for variant in variants:
        membership = variant.membership
        if membership.reference is None:
            continue
        if reference := variants_by_key.get((membership.group, membership.reference)):
            published = _compute_published_difference(membership.claim, reference.membership.claim)
            planned.append(_PlannedComparison(variant, reference, published))
    return planned


def _plan_reader_comparisons(variants: Sequence[VariantResult]) -> list[_PlannedComparison]:
    variants_by_key = {variant.key: variant for variant in variants}
    baseline_reader = variants[0].membership.group
    planned = []
    for variant in variants:
        membership = variant.membership
        if membership.baseline_reader is None or membership.group == baseline_reader:
            continue
        if baseline := variants_by_key.get((baseline_reader, membership.variant)):
            published = _compute_published_difference(
                variant.group.first_run.published, baseline.group.first_run.published
            )
            planned.append(_PlannedComparison(variant, baseline, published))
    return planned


def _get_negligible_threshold(variants: Sequence[VariantResult]) -> float:
    """Returns the threshold that the study's file had when it was last run."""
    memberships = (variant.membership for variant in variants)
    threshold = max(memberships, key=lambda membership: membership.created_at).negligible_threshold
    return DEFAULT_NEGLIGIBLE_THRESHOLD if threshold is None else threshold


def _estimate_seed_terms(variants: Sequence[VariantResult]) -> dict[tuple[str, str], SeedTerm]:
    """Returns each variant's seed variance, by key. It is shared only within a variant group."""
    seed_terms: dict[tuple[str, str], SeedTerm] = {}
    for members in group_by(variants, lambda variant: variant.membership.group).values():
        terms = share_seed_variance([variant.group for variant in members])
        seed_terms |= {variant.key: term for variant, term in zip(members, terms, strict=True)}
    return seed_terms


def _analyze_study(entries: Sequence[StudyEntry], question_sets: QuestionSets) -> StudyAnalysis:
    variants = _collect_variants(entries, question_sets)
    within_readers = _plan_variant_comparisons(variants)
    across_readers = _plan_reader_comparisons(variants)
    comparison_count = len(within_readers) + len(across_readers)
    threshold = _get_negligible_threshold(variants)
    seed_terms = _estimate_seed_terms(variants)

    def estimate_comparison(planned: _PlannedComparison) -> Comparison:
        difference = compare_run_groups(
            planned.treatment.group,
            planned.baseline.group,
            comparison_count=comparison_count,
            seed_terms=(seed_terms[planned.treatment.key], seed_terms[planned.baseline.key]),
        )
        return Comparison(
            treatment=planned.treatment,
            baseline=planned.baseline,
            difference=replace(difference, negligible_threshold=threshold),
            published_difference=planned.published_difference,
        )

    return StudyAnalysis(
        variants=variants,
        variant_comparisons=[estimate_comparison(planned) for planned in within_readers],
        reader_comparisons=[estimate_comparison(planned) for planned in across_readers],
    )


def list_study_entries(runs: Iterable[RunRecord]) -> list[StudyEntry]:
    """Returns an entry for each study membership of each of `runs`."""
    return [StudyEntry(membership, run) for run in runs for membership in run.study_memberships]


def analyze_studies(
    entries: Iterable[StudyEntry], question_sets: QuestionSets
) -> list[StudyAnalysis]:
    """Returns the studies in `entries`, by name. The runs must share their data and budget."""
    entries_by_study = group_by(
        entries, lambda entry: (entry.membership.study, entry.membership.override_label)
    )
    return [
        _analyze_study(entries_by_study[key], question_sets) for key in sorted(entries_by_study)
    ]
