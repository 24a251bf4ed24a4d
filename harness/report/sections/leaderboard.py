"""The section on one leaderboard: its ranking, and under it the details, which are collapsed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.analysis.highlights import is_reader_ranking
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.studies import StudyAnalysis
from harness.config.formatting import format_settings
from harness.report.document import Block, Heading, Note, Table
from harness.report.formatting import READER_COLUMN, slugify
from harness.report.sections.data_notes import build_data_notes
from harness.report.sections.ranking import build_ranking_table, build_unranked_table
from harness.report.sections.scores import build_rules_notes
from harness.report.sections.slices import build_slice_tables
from harness.report.sections.study import build_study_body, build_study_heading
from harness.report.sections.training_figures import build_training_figures
from harness.report.sections.transfer import build_transfer_table
from harness.report.sections.tuning import build_tuning_section
from harness.report.style import ReportStyle

_EARLIER_RECIPE_NOTE = (
    "These runs were trained with defaults that have since changed. A name below no longer gives "
    "the same run, and no run here is compared with one of a current recipe."
)


def _collapse_under(title: str, blocks: Sequence[Block]) -> list[Block]:
    return [Heading(3, title, is_collapsed=True), *blocks] if blocks else []


def _build_earlier_settings_table(leaderboard: Leaderboard, title: str) -> list[Block]:
    rows = [
        [reader, format_settings(dict(settings))]
        for reader, settings in leaderboard.earlier_settings
    ]
    if not rows:
        return []
    columns = READER_COLUMN, "Settings that differ from the current recipe"
    caption = f"The settings of each reader's recipe ({title})."
    return [Table(columns, rows, name=slugify("settings", title), caption=caption)]


def build_version_notes(study: StudyAnalysis, leaderboard: Leaderboard) -> list[Block]:
    """Returns a note that names the readers of which `study` used an older version, if any."""
    runs = (variant.group.first_run for variant in study.variants)
    readers = sorted({run.reader for run in runs if leaderboard.is_older_version(run)})
    if not readers:
        return []
    return [f"These runs are of an older version of {', '.join(readers)}."]


def build_leaderboard_overview(
    leaderboard: Leaderboard, title: str, style: ReportStyle
) -> list[Block]:
    """Returns the caveats and the ranking of `leaderboard`, whose title is `title`."""
    blocks: list[Block] = []
    if leaderboard.is_earlier_recipe:
        blocks.append(Note(_EARLIER_RECIPE_NOTE))
    if leaderboard.training_data:
        blocks += build_data_notes(leaderboard.training_data)
    blocks += build_rules_notes(group.question_set for group in leaderboard.listed_groups)
    if leaderboard.ranking:
        blocks += build_ranking_table(leaderboard, title, style.spread)
    return blocks


def build_leaderboard_details(
    leaderboard: Leaderboard, title: str, studies: Iterable[StudyAnalysis], style: ReportStyle
) -> list[Block]:
    """Returns the subsections of `leaderboard`. Of its studies, they show only `studies`."""
    blocks: list[Block] = []
    if leaderboard.unranked_groups:
        is_only_table = not leaderboard.ranked_readers
        blocks.append(Heading(3, "Other recipes and versions", is_collapsed=not is_only_table))
        blocks += build_unranked_table(leaderboard, title, style.spread)
    for study in studies:
        if study.comparisons or not is_reader_ranking(study):  # or else it repeats the ranking
            blocks.append(replace(build_study_heading(study), is_collapsed=True))
            blocks += build_version_notes(study, leaderboard)
            blocks += build_study_body(study, title, style)
    for tuning in leaderboard.tunings:
        blocks += build_tuning_section(tuning, title, style.readers.get_style(tuning.reader))
    figures = build_training_figures(leaderboard, title, style.readers)
    blocks += _collapse_under("Learning curves and throughput", figures)
    if leaderboard.transfer_groups:
        table = build_transfer_table(leaderboard.transfer_groups, title, style.spread)
        blocks += _collapse_under("Transfer to other evaluation sets", table)
    if leaderboard.listed_groups:
        tables = build_slice_tables(leaderboard.listed_groups, title)
        blocks += _collapse_under("F1 by question type and length", tables)
    settings_table = _build_earlier_settings_table(leaderboard, title)
    return blocks + _collapse_under("Settings of the earlier recipe", settings_table)
