"""Partitions records into leaderboards: one for each data set, budget and recipe generation."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness.analysis.grouping import group_by
from harness.analysis.recipes import (
    RecipeDifferences,
    SettingValues,
    is_earlier_tuning,
    list_distinct_differences,
    split_entries_by_recipe,
)
from harness.analysis.run_groups import QuestionSets, RunGroup, select_current_run_groups
from harness.analysis.studies import StudyAnalysis, analyze_studies, list_study_entries
from harness.records.base import DatasetInfo
from harness.records.run import RunRecord
from harness.records.selection import get_run_key, select_current_runs
from harness.records.serialization import Record
from harness.records.tuning import TuningRecord

ReaderVersion = tuple[str, str]  # a reader's name and one of its versions


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    """The results that are comparable with one another."""

    dataset_name: str
    dataset_fingerprint: str
    budget: str  # empty if it holds only external predictions
    is_earlier_recipe: bool
    runs: list[RunRecord]  # superseded configurations included
    # The readers at their own recipes by descending F1, and then the external predictions.
    ranking: list[RunGroup]
    unranked_groups: list[RunGroup]  # other recipes, ensembles and older versions, by descending F1
    older_versions: frozenset[ReaderVersion]
    studies: list[StudyAnalysis]
    tunings: list[TuningRecord]
    transfer_groups: list[RunGroup]  # evaluations on sets other than the dev set
    earlier_settings: list[tuple[str, SettingValues]]  # each reader's, if `is_earlier_recipe`

    @property
    def training_data(self) -> DatasetInfo | None:
        """The data set's description, if any run was trained on it."""
        return next((run.data for run in self.runs if _is_trained(run)), None)

    @property
    def ranked_readers(self) -> list[RunGroup]:
        """`ranking` without the external predictions."""
        return [group for group in self.ranking if not is_external(group.first_run)]

    @property
    def other_recipes(self) -> list[RunGroup]:
        """`unranked_groups` without the older versions."""
        return [
            group for group in self.unranked_groups if not self.is_older_version(group.first_run)
        ]

    @property
    def listed_groups(self) -> list[RunGroup]:
        """`ranking`, and then `other_recipes`."""
        return self.ranking + self.other_recipes

    def is_older_version(self, run: RunRecord) -> bool:
        """Returns whether another version of `run`'s reader was used later on this data set."""
        return (run.reader, run.reader_version) in self.older_versions


def is_external(run: RunRecord) -> bool:
    """Returns whether `run` is a prediction file that `harness score --name` stored."""
    return run.origin == "given"


def _is_trained(run: RunRecord) -> bool:
    return run.origin in ("trained", "ensemble")


def _is_transfer_evaluation(run: RunRecord) -> bool:
    return run.origin == "evaluation"


def _is_listed(group: RunGroup) -> bool:
    """Returns whether `group` has no overrides, or a study put it on the leaderboard."""
    return not group.first_run.overrides or any(
        membership.show_on_leaderboard for run in group.runs for membership in run.study_memberships
    )


def _find_older_versions(runs: Iterable[RunRecord]) -> frozenset[ReaderVersion]:
    """Returns each reader's versions in `runs`, except the one that a study used last."""
    trained_runs = sorted(
        (run for run in runs if run.origin == "trained"), key=lambda run: (run.last_used_at, run.id)
    )
    newest_versions = {run.reader: run.reader_version for run in trained_runs}
    versions = frozenset((run.reader, run.reader_version) for run in trained_runs)
    return versions - set(newest_versions.items())


def _rank_run_groups(
    runs: Iterable[RunRecord], question_sets: QuestionSets, older_versions: Container[ReaderVersion]
) -> tuple[list[RunGroup], list[RunGroup]]:
    """Returns a leaderboard's `ranking` and `unranked_groups`. Ablations are in neither."""

    def is_ranked(group: RunGroup) -> bool:
        run = group.first_run
        is_newest = (run.reader, run.reader_version) not in older_versions
        return is_newest and not run.overrides and run.origin != "ensemble"

    configurations = select_current_runs(
        (run for run in runs if not _is_transfer_evaluation(run)),
        key=lambda run: (get_run_key(run), run.reader_version),
    )
    all_groups = (RunGroup.from_runs(seed_runs, question_sets) for seed_runs in configurations)
    groups = sorted(
        filter(_is_listed, all_groups),
        key=lambda group: (is_external(group.first_run), -group.f1.value, group.first_run.label),
    )
    groups_by_ranking = group_by(groups, is_ranked)
    return groups_by_ranking.get(True, []), groups_by_ranking.get(False, [])


def _create_leaderboards(
    records: Sequence[RunRecord | TuningRecord],
    *,
    shared_runs: Sequence[RunRecord],
    question_sets: QuestionSets,
    differences: RecipeDifferences,
    older_versions: Mapping[tuple[str, bool], frozenset[ReaderVersion]],
) -> list[Leaderboard]:
    """Returns the current and the earlier leaderboard of one data set and budget, unless empty.

    Each of `shared_runs` is added to the leaderboards whose dev set it was scored on.
    `older_versions` is by data fingerprint, and by whether the recipe is an earlier one.
    """
    fingerprint = records[0].data.fingerprint
    all_runs = [record for record in records if isinstance(record, RunRecord)]
    all_tunings = [record for record in records if isinstance(record, TuningRecord)]
    trained_runs = list(filter(_is_trained, all_runs))
    runs_by_recipe = group_by(all_runs, lambda run: run.id in differences)
    tunings_by_recipe = group_by(
        all_tunings, lambda tuning: is_earlier_tuning(tuning, trained_runs, differences)
    )
    entries_by_recipe = split_entries_by_recipe(list_study_entries(trained_runs), differences)
    leaderboards = []
    for is_earlier in False, True:
        runs = runs_by_recipe.get(is_earlier, [])
        tunings = tunings_by_recipe.get(is_earlier, [])
        if not (runs or tunings):
            continue
        dev_set_ids = {
            run.data.evaluation_set_id for run in runs if not _is_transfer_evaluation(run)
        }
        runs += [run for run in shared_runs if run.data.evaluation_set_id in dev_set_ids]
        versions = older_versions.get((fingerprint, is_earlier), frozenset())
        ranking, unranked_groups = _rank_run_groups(runs, question_sets, versions)
        studies = analyze_studies(entries_by_recipe[is_earlier], question_sets)
        variant_groups = [variant.group for study in studies for variant in study.variants]
        groups = ranking + unranked_groups + variant_groups
        leaderboards.append(
            Leaderboard(
                dataset_name=min(record.data.name for record in records),
                dataset_fingerprint=fingerprint,
                budget=records[0].budget,
                is_earlier_recipe=is_earlier,
                runs=runs,
                ranking=ranking,
                unranked_groups=unranked_groups,
                older_versions=versions,
                studies=studies,
                tunings=sorted(tunings, key=lambda tuning: (tuning.reader, tuning.created_at)),
                transfer_groups=select_current_run_groups(
                    filter(_is_transfer_evaluation, runs), question_sets
                ),
                earlier_settings=list_distinct_differences(
                    (group.first_run for group in groups), differences
                ),
            )
        )
    return leaderboards


def build_leaderboards(
    records: Sequence[Record], question_sets: QuestionSets, differences: RecipeDifferences
) -> list[Leaderboard]:
    """Returns the leaderboards of `records`. The runs in `differences` get separate ones.

    External predictions join every leaderboard of their evaluation set, or else form their own.
    """
    runs = [record for record in records if isinstance(record, RunRecord)]
    tunings = [record for record in records if isinstance(record, TuningRecord)]
    dev_set_ids = {run.data.evaluation_set_id for run in runs if _is_trained(run)}
    runs_by_sharing = group_by(
        runs, lambda run: is_external(run) and run.data.evaluation_set_id in dev_set_ids
    )
    shared_runs = runs_by_sharing.get(True, [])
    unshared_records: list[RunRecord | TuningRecord] = [*runs_by_sharing.get(False, []), *tunings]
    partitions = group_by(unshared_records, lambda record: (record.data.fingerprint, record.budget))
    runs_by_generation = group_by(runs, lambda run: (run.data.fingerprint, run.id in differences))
    older_versions = {
        key: _find_older_versions(generation) for key, generation in runs_by_generation.items()
    }
    return [
        leaderboard
        for partition in partitions.values()
        for leaderboard in _create_leaderboards(
            partition,
            shared_runs=shared_runs,
            question_sets=question_sets,
            differences=differences,
            older_versions=older_versions,
        )
    ]
