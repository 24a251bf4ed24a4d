"""`harness report`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import JsonOption
from harness.cli.output import command_output
from harness.report.spread import Spread
lazy from harness.report.writer import write_report

_SPREAD_HELP = "What follows the ± of a score: its 95% interval, or the seeds' standard deviation."


def _describe_files(paths: Sequence[Path]) -> str:
    """Returns a line for each document and CSV file, and one each for the tables and figures."""
    lines = []
    counts: Counter[str] = Counter()
    for path in paths:
        if path.match("table-*.tex"):
            counts[str(path.with_name("table-*.tex"))] += 1
        elif path.suffix in (".png", ".pdf"):
            counts[str(path.with_stem("*"))] += 1
        else:
            lines.append(str(path))
    return "\n".join([*lines, *(f"{pattern} ({count})" for pattern, count in counts.items())])


def report(
    output_directory: Annotated[Path, Option("--out", help="The output directory.")] = Path(
        "reports"
    ),
    study: Annotated[list[str] | None, Option(help="Only this study, or several as a,b.")] = None,
    reader: Annotated[list[str] | None, Option(help="Only this reader, or several.")] = None,
    dataset: Annotated[list[str] | None, Option(help="Only this data set, or several.")] = None,
    budget: Annotated[list[str] | None, Option(help="Only this budget, or several.")] = None,
    spread: Annotated[Spread, Option(help=_SPREAD_HELP)] = Spread.INTERVAL,
    as_json: JsonOption = False,
) -> None:
    """Write the summary, leaderboards, tables and figures of the stored runs."""
    with command_output(as_json) as result:
        paths = write_report(
            output_directory,
            study=study,
            reader=reader,
            dataset=dataset,
            budget=budget,
            spread=spread,
        )
        result.data = {"files": [str(path) for path in paths]}
        result.blocks = [_describe_files(paths)]
