"""Assembles the report's sections in order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.highlights import (
    FeaturedStudy,
    select_featured_studies,
    select_main_leaderboard,
)
from harness.analysis.leaderboards import Leaderboard
from harness.analysis.recipes import RecipeDifferences
from harness.analysis.run_groups import QuestionSets
from harness.records.serialization import Record
from harness.report.contents import ReportContents, analyze_records
from harness.report.document import Block, Figure, Heading, Note, Table
from harness.report.sections.claims import build_claims_section
from harness.report.sections.leaderboard import (
    build_leaderboard_details,
    build_leaderboard_overview,
    build_version_notes,
)
from harness.report.sections.protocols import build_protocol_sections
from harness.report.sections.published import build_published_section
from harness.report.sections.run_index import build_run_index
from harness.report.sections.study import build_study_body, build_study_heading
from harness.report.sections.summary import (
    MAIN_LEADERBOARD_ANCHOR_ID,
    build_summary_section,
    describe_best_score,
    get_study_anchor_id,
)
from harness.report.sections.throughput import build_throughput_tables
from harness.report.sections.training_figures import build_flops_figure
from harness.report.spread import Spread
from harness.report.style import ReportStyle

# The page opens with this many studies expanded, and only with those that are this short.
_MAX_EXPANDED_STUDIES = 3
_MAX_EXPANDED_VARIANTS = 12


def _deduplicate_file_names(blocks: Sequence[Block]) -> list[Block]:
    """Appends `_2`, `_3`, … to the name of each figure or table whose name is already in use."""
    name_counts: Counter[tuple[type, str]] = Counter()
    renamed_blocks = []
    for block in blocks:
        if isinstance(block, Figure | Table):
            key = type(block), block.name
            name_counts[key] += 1
            if name_counts[key] > 1:
                block = replace(block, name=f"{block.name}_{name_counts[key]}")
        renamed_blocks.append(block)
    return renamed_blocks


class _ResultSections:
    """Builds the sections on leaderboards and studies. `contents` must have a leaderboard."""

    def __init__(self, contents: ReportContents, spread: Spread) -> None:
        self._contents = contents
        self._style = ReportStyle(spread, contents.reader_styles)
        self._main = select_main_leaderboard(contents.leaderboards)
        self._others = [item for item in contents.leaderboards if item is not self._main]
        self._studies = select_featured_studies(contents.leaderboards, self._main)

    def build_blocks(self) -> list[Block]:
        """Returns the summary, the main leaderboard, the studies, the claims and the rest."""
        blocks = build_summary_section(self._contents, self._main, self._studies)
        blocks += self._build_leaderboard_section(self._main)
        if self._studies:
            blocks.append(Heading(2, "Studies"))
        for index, featured in enumerate(self._studies):
            blocks += self._build_study_section(index, featured)
        blocks += build_claims_section(self._contents.leaderboards, self._contents.titles)
        for leaderboard in self._others:
            blocks += self._build_leaderboard_section(leaderboard)
        return blocks

    def _build_flops_figure(self, leaderboard: Leaderboard) -> list[Block]:
        """One figure has all budgets of a data set, and stands under the first that is shown."""
        budgets = [
            other
            for other in (self._main, *self._others)
            if other.dataset_fingerprint == leaderboard.dataset_fingerprint
            and other.is_earlier_recipe == leaderboard.is_earlier_recipe
        ]
        if budgets[0] is not leaderboard:
            return []
        name = self._contents.titles.format_title(replace(leaderboard, budget=""))
        return build_flops_figure(budgets, name, self._style.readers)

    def _build_leaderboard_section(self, leaderboard: Leaderboard) -> list[Block]:
        title = self._contents.titles.format_title(leaderboard)
        if leaderboard is self._main:
            heading = Heading(2, title, anchor_id=MAIN_LEADERBOARD_ANCHOR_ID)
        else:
            heading = Heading(2, title, is_collapsed=True, preview=describe_best_score(leaderboard))
        other_studies = [
            study
            for study in leaderboard.studies
            if not any(study is featured.study for featured in self._studies)
        ]
        return [
            heading,
            *build_leaderboard_overview(leaderboard, title, self._style),
            *self._build_flops_figure(leaderboard),
            *build_leaderboard_details(leaderboard, title, other_studies, self._style),
        ]

    def _build_study_section(self, index: int, featured: FeaturedStudy) -> list[Block]:
        study, leaderboard = featured
        title = self._contents.titles.format_title(leaderboard)
        is_short = len(study.variants) <= _MAX_EXPANDED_VARIANTS
        heading = replace(
            build_study_heading(study),
            is_collapsed=not (is_short and index < _MAX_EXPANDED_STUDIES),
            anchor_id=get_study_anchor_id(index),
        )
        return [
            heading,
            Note(f"On {title}."),
            *build_version_notes(study, leaderboard),
            *build_study_body(study, title, self._style),
        ]


def build_document(contents: ReportContents, spread: Spread = Spread.INTERVAL) -> list[Block]:
    """Returns the report on `contents`, with `spread` after the ± of each score in a table."""
    blocks: list[Block] = [Heading(1, "Leaderboard")]
    if options := contents.result_filter.format_options():
        blocks.append(Note(f"Filtered by {options}."))
    if contents.leaderboards:
        blocks += _ResultSections(contents, spread).build_blocks()
    blocks += build_protocol_sections(contents.leaderboards, contents.titles)
    if contents.benchmarks:
        blocks.append(Heading(2, "Throughput", is_collapsed=bool(contents.leaderboards)))
        blocks += build_throughput_tables(contents.benchmarks)
    blocks += build_published_section(contents.leaderboards)
    blocks += build_run_index(contents.leaderboards, contents.titles)
    return _deduplicate_file_names(blocks)


def build_report(
    records: Sequence[Record],
    question_sets: QuestionSets,
    recipe_differences: RecipeDifferences | None = None,
) -> list[Block]:
    """Returns the unfiltered report on `records`. Equal arguments give an equal report.

    Without `recipe_differences`, every run is taken to be of the current recipe.
    """
    return build_document(analyze_records(records, question_sets, recipe_differences or {}))
