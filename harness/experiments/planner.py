"""Turns a validated study into the specifications of its runs."""

import logging
import time
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from harness.config.formatting import SettingValue
from harness.config.resolution import ResolvedConfig, get_pinned_fields
from harness.data.datasets.registry import Dataset
from harness.experiments.config_layers import ConfigLayers, SettingsLayer
from harness.experiments.finished_runs import FinishedRuns
from harness.experiments.identity import compute_run_ids, compute_study_revision
from harness.experiments.validation import ValidatedStudy, VariantGroup
from harness.plugins.discovery import ReaderPlugin
from harness.plugins.versioning import compute_probe
from harness.records.base import DatasetInfo
from harness.records.file_labels import replace_label_values
from harness.records.run import RunSpec
from harness.records.study_membership import PublishedResult, StudyMembership

logger = logging.getLogger(__name__)

# The axis of an ensemble study, whose value is the number of runs in the ensemble.
ENSEMBLE_SIZE_AXIS = "runs"
_PUBLISHED_SCORES_DATASET = "squad"  # the data set that `ReaderSpec.published` refers to


@dataclass(frozen=True)
class PlannedRun:
    """A run of one variant. Its `spec` has that variant's membership alone."""

    plugin: ReaderPlugin
    spec: RunSpec


@dataclass(frozen=True)
class PlannedTraining:
    """Runs that differ only in their decoding settings, and so share one training."""

    plugin: ReaderPlugin
    specs: list[RunSpec]


def create_dataset_info(dataset: Dataset) -> DatasetInfo:
    """Returns the description of `dataset`, without the statistics that need it prepared."""
    return DatasetInfo(
        name=dataset.name,
        fingerprint=dataset.fingerprint,
        scored_on=dataset.dev.name,
        evaluation_set_id=dataset.dev.fingerprint,
        note=dataset.note,
    )


class StudyPlanner:
    """Creates the specifications of a study's runs on one data set."""

    def __init__(self, study: ValidatedStudy, dataset: Dataset, layers: ConfigLayers) -> None:
        self.study = study
        self.dataset = dataset
        self.layers = layers
        self._dataset_info = create_dataset_info(dataset)
        self._pinned_values: dict[tuple[str, str], dict[str, SettingValue]] = {}
        self._skipped_training_ids: set[str] = set()

    def create_run_spec(
        self,
        plugin: ReaderPlugin,
        variant_settings: SettingsLayer,
        seed: int,
        *,
        is_trial: bool = False,
        fitted_settings: SettingsLayer | None = None,
    ) -> RunSpec:
        """Returns the specification of one run of `plugin`, with no study membership."""
        budget = self.study.request.budget
        config = self.layers.resolve_config(plugin, variant_settings, fitted_settings)
        overrides = self.layers.get_recipe_overrides(plugin, config)
        config = self._pin_settings(config)
        ids = compute_run_ids(
            plugin,
            config,
            data_fingerprint=self._dataset_info.fingerprint,
            budget=budget,
            seed=seed,
            # A trial's score is the F1 of the best threshold, whichever of equal ones is selected.
            depends_on_threshold=self.layers.has_unanswerable_questions and not is_trial,
        )
        published = None
        scores = config.spec.published
        if scores and not overrides and self.dataset.name == _PUBLISHED_SCORES_DATASET:
            published = PublishedResult(f1=scores.f1, exact_match=scores.exact_match)
        return RunSpec(
            id=ids.run_id,
            configuration_id=ids.configuration_id,
            training_id=ids.training_id,
            reader=plugin.name,
            reader_version=plugin.version,
            reader_probe=compute_probe(plugin, config.reader_config),
            published=published,
            budget=budget,
            seed=seed,
            overrides=overrides,
            settings=config.to_dict(),
            data=self._dataset_info,
        )

    def plan_runs(
        self,
        groups: Sequence[VariantGroup],
        finished_runs: FinishedRuns,
        seed_counts: Mapping[str, int] | None = None,
    ) -> list[PlannedRun]:
        """Returns every run of `groups`, including the finished ones.

        They are ordered by seed, so that an interrupted study has some runs of every variant.
        `seed_counts`, by `StudyMembership.key`, replaces the study's seed count.
        """
        seed_counts = seed_counts or {}
        planned_runs = []
        for group in groups:
            seed_iterator = self._iter_specs_by_seed(group, finished_runs)
            specs_by_seed = [next(seed_iterator)]
            memberships = self._create_memberships(group, specs_by_seed[0])
            counts = [
                seed_counts.get(membership.key, self.study.seed_count) for membership in memberships
            ]
            specs_by_seed += islice(seed_iterator, max(counts) - 1)
            for position, member in enumerate(group.members):
                for specs in specs_by_seed[: counts[position]]:
                    spec = specs[position].replace(study_memberships=[memberships[position]])
                    planned_runs.append(PlannedRun(member.plugin, spec))
        return sorted(planned_runs, key=lambda planned_run: planned_run.spec.seed)

    def _pin_settings(self, config: ResolvedConfig) -> ResolvedConfig:
        """Returns `config` with its `Pinned` settings resolved, once for all of its seeds."""
        reader_config = config.reader_config
        key = config.spec.name, reader_config.model_dump_json()
        if key not in self._pinned_values:
            markers = get_pinned_fields(reader_config)
            self._pinned_values[key] = {
                name: marker.resolve(reader_config) for name, marker in markers.items()
            }
        pinned_config = reader_config.model_copy(update=self._pinned_values[key])
        return replace(config, reader_config=pinned_config)

    def _iter_specs_by_seed(
        self, group: VariantGroup, finished_runs: FinishedRuns
    ) -> Iterator[list[RunSpec]]:
        """Yields a spec for each member, for each seed from 0 that needs no missing weights."""
        for seed in count():
            specs = [
                self.create_run_spec(
                    plugin, variant.settings, seed, fitted_settings=variant.fitted_settings
                )
                for plugin, variant in group.members
            ]
            blocked_spec = next(filter(finished_runs.has_missing_weights, specs), None)
            if blocked_spec is None:
                yield specs
            elif blocked_spec.training_id not in self._skipped_training_ids:
                self._skipped_training_ids.add(blocked_spec.training_id)
                logger.warning(
                    "Skipped: seed %d, because %s needs weights that are not stored",
                    seed,
                    blocked_spec.label,
                )

    def _create_memberships(
        self, group: VariantGroup, specs: Sequence[RunSpec]
    ) -> list[StudyMembership]:
        """`specs` holds one run of each member of `group`."""
        study = self.study.config
        labels = {
            member.variant.name: replace_label_values(
                member.variant.name, spec.settings, spec.overrides
            )
            for member, spec in zip(group.members, specs, strict=True)
        }
        revision = compute_study_revision(
            [
                (labels[member.variant.name], spec.configuration_id)
                for member, spec in zip(group.members, specs, strict=True)
            ]
        )
        reader_names = self.study.reader_names
        is_paper_reader = not (group.name and reader_names) or group.name in reader_names
        has_claims = is_paper_reader and self.dataset.name == study.paper.dataset
        is_single_variant = len(group.members) == 1
        plots_ensemble_size = study.ensemble and is_single_variant
        created_at = time.time()
        return [
            StudyMembership(
                study=study.name,
                title=study.title,
                override_label=self.layers.format_override_label(plugin),
                group=group.name,
                study_revision=revision,
                variant=labels[variant.name],
                position=position,
                reference=variant.reference and labels[variant.reference],
                axis=(ENSEMBLE_SIZE_AXIS, 1) if plots_ensemble_size else variant.axis,
                claim=study.paper.variants.get(variant.name) if has_claims else None,
                source=study.paper.source if has_claims else "",
                baseline_reader=next(iter(reader_names), "") if study.compare_readers else None,
                show_on_leaderboard=study.tune is not None or is_single_variant,
                created_at=created_at,
                display_name=study.display_names.get(variant.name),
                negligible_threshold=study.negligible,
                equalize=study.equalize,
            )
            for position, (plugin, variant) in enumerate(group.members)
        ]


def group_pending_runs(
    planned_runs: Sequence[PlannedRun], finished_run_ids: Container[str]
) -> list[PlannedTraining]:
    """Returns the trainings that the unfinished `planned_runs` need, in their order.

    Variants that resolve to the same id become one run with all their memberships.
    """
    duplicates_by_id: dict[str, list[PlannedRun]] = defaultdict(list)
    for planned_run in planned_runs:
        if planned_run.spec.id not in finished_run_ids:
            duplicates_by_id[planned_run.spec.id].append(planned_run)
    trainings: dict[str, PlannedTraining] = {}
    for duplicates in duplicates_by_id.values():
        memberships = [
            membership
            for duplicate in duplicates
            for membership in duplicate.spec.study_memberships
        ]
        spec = duplicates[-1].spec.replace(study_memberships=memberships)
        training = trainings.setdefault(
            spec.training_id, PlannedTraining(duplicates[-1].plugin, [])
        )
        training.specs.append(spec)
    return list(trainings.values())
