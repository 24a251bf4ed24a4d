"""The output of `harness inspect`."""

from dataclasses import asdict

from harness.data.inspection import DatasetStatistics
from harness.report.document import Block, Column, Heading, Table, create_numeric_column

_MAX_CELL_CHARS = 80


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def build_inspection_section(file_name: str, statistics: DatasetStatistics) -> list[Block]:
    """Returns the counts in `statistics`, and a table of examples for each kind of issue."""
    count_rows = [
        [name.replace("_", " "), f"{value:,}"]
        for name, value in asdict(statistics).items()
        if _is_count(value)
    ]
    blocks: list[Block] = [Table([file_name, create_numeric_column("Count")], count_rows)]
    if not statistics.labelled:
        blocks.append("The file has no answers: `predict` can use it, but not `run` or `score`.")
    blocks += statistics.warnings
    for issue, examples in statistics.examples.items():
        columns = [Column(name, _is_count(value)) for name, value in examples[0].items()]
        rows = [
            [str(value)[:_MAX_CELL_CHARS] for value in example.values()] for example in examples
        ]
        blocks += [Heading(3, f"Examples: {issue}"), Table(columns, rows)]
    return blocks
