"""`harness export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.cli.options import JsonOption
from harness.cli.output import command_output
lazy from harness.tracking.import_export import export_records
lazy from harness.tracking.store import RunStore


def export(
    directory: Annotated[Path, Argument(help="The output directory.")],
    as_json: JsonOption = False,
) -> None:
    """Write the stored records as JSON files."""
    with command_output(as_json) as result:
        record_count = export_records(RunStore(), directory)
        result.data = {"exported": record_count}
        result.blocks = [f"Exported {record_count:,} records to {directory}"]
