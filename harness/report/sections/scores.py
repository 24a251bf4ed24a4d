"""The output of `harness score`, and the note that names other scoring rules."""

from collections.abc import Iterable, Mapping

from harness.evaluation.metrics import ScoringProtocol
from harness.records.question_set import QuestionSetRecord
from harness.report.document import Block, Table, create_numeric_column


def build_score_table(
    protocol: str, scores: Mapping[str, float], counts: Mapping[str, int]
) -> Table:
    """Returns the `scores`, in percent, under the scoring `protocol`, then the `counts`."""
    rows = [[name, f"{score:.3f}"] for name, score in scores.items()]
    rows += [[name, f"{count:,}"] for name, count in counts.items()]
    return Table([f"{protocol} protocol", create_numeric_column("Value")], rows)


def build_rules_notes(question_sets: Iterable[QuestionSetRecord]) -> list[Block]:
    """Returns a sentence for each distinct name of rules that is not a `ScoringProtocol`."""
    names = {question_set.rules for question_set in question_sets} - set(ScoringProtocol)
    return [f"Scoring rules: {name}." for name in sorted(names)]
