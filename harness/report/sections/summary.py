"""The report's first screen: the best reader, its cost, and what each study found."""

from collections.abc import Sequence

from harness.analysis.grouping import group_by
from harness.analysis.highlights import FeaturedStudy, estimate_lead
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.run_groups import RunGroup
from harness.analysis.studies import StudyAnalysis
from harness.analysis.training_cost import split_by_platform
from harness.evaluation.confidence_intervals import Verdict
from harness.report.contents import ReportContents
from harness.report.document import Block, Definition, DefinitionList, Heading, Note
from harness.report.formatting import (
    UNCONVERGED_NOTE,
    format_count,
    format_duration,
    format_estimate,
    format_quantity,
    format_run_label,
    join_words,
)
from harness.report.sections.claims import (
    CLAIMS_ANCHOR_ID,
    format_status_counts,
    select_claims_by_recipe,
)
from harness.report.sections.comparisons import get_reader_name
from harness.report.sections.cost import format_training_time
from harness.report.sections.findings import describe_finding

MAIN_LEADERBOARD_ANCHOR_ID = "leaderboard"

_MAX_OTHER_LEADERBOARDS = 3
_MAX_FINDINGS = 12
_LEAD_QUALIFIERS = {
    Verdict.NEGLIGIBLE: ", which is negligible",
    Verdict.NOT_RESOLVED: ", which is not resolved",
    None: ", with no verdict from one seed",
}


def get_study_anchor_id(index: int) -> str:
    """Returns the id of the heading of the featured study at `index`."""
    return f"study-{index + 1}"


def get_best_group(leaderboard: Leaderboard) -> RunGroup | None:
    """Returns the best ranked reader, or else the best other recipe or external predictions."""
    groups = leaderboard.ranked_readers or leaderboard.other_recipes or leaderboard.ranking
    return groups[0] if groups else None


def describe_best_score(leaderboard: Leaderboard) -> str:
    """Returns the name and F1 of `get_best_group(leaderboard)`, or "" if there is none."""
    group = get_best_group(leaderboard)
    if group is None:
        return ""
    return f"{format_run_label(group.first_run, leaderboard)}, {format_estimate(group.f1)} F1"


def _describe_best_reader(leaderboard: Leaderboard, best: RunGroup) -> str:
    text = f"{describe_best_score(leaderboard)} from {format_count(len(best.runs), 'seed')}."
    readers = leaderboard.ranked_readers
    if not readers:
        return f"{text} No reader was run at its own recipe."
    if len(readers) == 1:
        return f"{text} No other reader is ranked."
    lead = estimate_lead(leaderboard)
    return (
        f"{text} It leads {readers[1].first_run.label}, the second of {len(readers)}, by "
        f"{format_estimate(lead)}{_LEAD_QUALIFIERS.get(lead.verdict, '')}."
    )


def _describe_run_cost(group: RunGroup) -> str:
    cost = group.first_run.cost
    parts = []
    if cost.parameters:
        parts.append(f"{format_quantity(cost.parameters)} parameters")
    if group.train_flops:
        parts.append(f"{format_quantity(group.train_flops)} FLOPs")
    if cost.train_seconds:
        platform, subgroup = max(
            split_by_platform(group).items(), key=lambda item: len(item[1].runs)
        )
        parts.append(f"{format_training_time(subgroup)} a run on {platform.hardware}")
    return f"{', '.join(parts)}." if parts else ""


def _describe_total_cost(contents: ReportContents) -> str:
    seconds_by_training = {
        run.training_id: run.cost.train_seconds
        for run in contents.list_runs()
        if run.origin == "trained" and run.cost.train_seconds
    }
    if not seconds_by_training:
        return ""
    duration = format_duration(sum(seconds_by_training.values()))
    return f"In all, {format_count(len(seconds_by_training), 'training')} took {duration}."


def _describe_other_leaderboards(contents: ReportContents, main: Leaderboard) -> str:
    """Returns the best reader of other leaderboards, and says if `main` lacks that reader.

    Unless `main` is of an earlier recipe, such leaderboards count only for new readers.
    """
    main_readers = {group.first_run.reader for group in main.ranked_readers}
    absent_readers: set[str] = set()
    texts: list[str] = []
    for leaderboard in contents.leaderboards:
        if leaderboard is main or not leaderboard.ranked_readers:
            continue
        reader = leaderboard.ranked_readers[0].first_run.reader
        is_new_reader = reader not in main_readers | absent_readers
        if leaderboard.is_earlier_recipe and not (main.is_earlier_recipe or is_new_reader):
            continue
        conditions = contents.titles.format_difference(leaderboard, main)
        text = f"{describe_best_score(leaderboard)} ({conditions})"
        if is_new_reader:
            absent_readers.add(reader)
            text += ", which is not on this leaderboard"
        texts.append(text)
    return "; ".join(texts[:_MAX_OTHER_LEADERBOARDS])


def _build_reader_definitions(contents: ReportContents, main: Leaderboard) -> list[Definition]:
    definitions = []
    cost = _describe_total_cost(contents)
    if best := get_best_group(main):
        text = _describe_best_reader(main, best)
        definitions.append(Definition("Best reader", text, link_id=MAIN_LEADERBOARD_ANCHOR_ID))
        cost = join_words(_describe_run_cost(best), cost)
    if cost:
        definitions.append(Definition("Cost", cost))
    if text := _describe_other_leaderboards(contents, main):
        definitions.append(Definition("Best elsewhere", f"{text}."))
    return definitions


def _build_finding(index: int, study: StudyAnalysis, main: Leaderboard) -> Definition:
    """Its qualifier names the study's overrides, and its reader unless that is the best one."""
    readers = set(map(get_reader_name, study.variants))
    best = get_best_group(main)
    is_other_reader = len(readers) == 1 and not (best and best.first_run.reader in readers)
    reader = min(readers) if is_other_reader else ""
    return Definition(
        study.membership.study,
        describe_finding(study),
        qualifier=join_words(reader, study.membership.override_label),
        link_id=get_study_anchor_id(index),
    )


def _build_finding_blocks(
    contents: ReportContents, main: Leaderboard, studies: Sequence[FeaturedStudy]
) -> list[Block]:
    """Returns a list for each leaderboard of `studies`, after how it differs from `main`."""
    blocks: list[Block] = [Heading(3, "What matters", "differences in F1")]
    studies_by_conditions = group_by(
        enumerate(studies[:_MAX_FINDINGS]),
        lambda item: contents.titles.format_difference(item[1].leaderboard, main),
    )
    for conditions, items in studies_by_conditions.items():
        if conditions:
            blocks.append(Note(f"With {conditions}:"))
        findings = [_build_finding(index, featured.study, main) for index, featured in items]
        blocks.append(DefinitionList(findings))
    if len(studies) > _MAX_FINDINGS:
        blocks.append(Note(f"{len(studies) - _MAX_FINDINGS} more are under Studies."))
    return blocks


def _build_claims_definition(contents: ReportContents, main: Leaderboard) -> Definition | None:
    claims_by_recipe = select_claims_by_recipe(contents.leaderboards)
    if not claims_by_recipe:
        return None
    is_earlier = min(claims_by_recipe)
    qualifier = ""
    if is_earlier != main.is_earlier_recipe or len(claims_by_recipe) > 1:
        qualifier = "earlier recipe" if is_earlier else "current recipe"
    text = f"{format_status_counts(claims_by_recipe[is_earlier])}."
    return Definition("Papers' claims", text, qualifier=qualifier, link_id=CLAIMS_ANCHOR_ID)


def build_summary_section(
    contents: ReportContents, main: Leaderboard, studies: Sequence[FeaturedStudy]
) -> list[Block]:
    """Returns the summary of `contents`, from its `main` leaderboard and featured `studies`."""
    blocks: list[Block] = [Heading(2, "Summary", contents.titles.format_title(main))]
    definitions = _build_reader_definitions(contents, main)
    if claims_definition := _build_claims_definition(contents, main):
        definitions.append(claims_definition)
    if not (definitions or studies):
        return []
    if definitions:
        blocks.append(DefinitionList(definitions))
    if studies:
        blocks += _build_finding_blocks(contents, main, studies)
    note = "Each ± is the margin of a 95% interval."
    comparisons = (item for featured in studies for item in featured.study.comparisons)
    if any(comparison.is_unconverged for comparison in comparisons):
        note += f" {UNCONVERGED_NOTE}"
    return [*blocks, Note(note)]
