"""Scores on evaluation sets other than the dev set."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from harness.analysis.grouping import group_by
from harness.analysis.run_groups import RunGroup
from harness.evaluation.metrics import ScoringProtocol
from harness.records.selection import get_run_key
from harness.report.document import Block, Cell, Column, Note, Table, create_score_column
from harness.report.formatting import READER_COLUMN, build_score_cell, describe_spread, slugify
from harness.report.resources import load_resource
from harness.report.spread import Spread
from harness.report.titles import SHORT_HASH_LENGTH


def build_transfer_table(
    groups: Iterable[RunGroup], leaderboard_title: str = "", spread: Spread = Spread.INTERVAL
) -> list[Block]:
    """Returns a table of `groups`, with a row per configuration and a column per evaluation set."""
    groups = sorted(
        groups, key=lambda group: (group.first_run.label, group.first_run.data.scored_on)
    )
    evaluation_sets = {(group.first_run.data.scored_on, group.question_set.id) for group in groups}
    name_counts = Counter(name for name, _ in evaluation_sets)
    rows = []
    for row_groups in group_by(groups, lambda group: get_run_key(group.first_run)).values():
        row: dict[Column, Cell] = {READER_COLUMN: row_groups[0].first_run.label}
        for group in row_groups:
            set_name = group.first_run.data.scored_on
            if name_counts[set_name] > 1:
                set_name += f" ({group.question_set.id[:SHORT_HASH_LENGTH]})"
            exact_match = group.compute_mean(lambda run: run.scores["exact_match"])
            cell = build_score_cell(group, "f1", spread)
            row[create_score_column(set_name)] = replace(cell, text=f"{cell} ({exact_match:.1f})")
        rows.append(row)
    sentences = ["Each cell is F1, then EM in parentheses.", describe_spread(spread)]
    for protocol, note in load_resource("datasets.toml")["protocol_notes"].items():
        if any(group.question_set.rules == protocol for group in groups):
            sentences.append(note)
    set_rules = {(group.first_run.data.scored_on, group.question_set.rules) for group in groups}
    for set_name, rules in sorted(set_rules):
        if rules not in ScoringProtocol:
            sentences.append(f"Scoring rules for {set_name}: {rules}.")
    note = " ".join(sentences)
    name = slugify("transfer", leaderboard_title)
    caption = f"Transfer to other evaluation sets ({leaderboard_title}). {note}"
    return [Table.from_rows(rows, name=name, caption=caption), Note(note)]
