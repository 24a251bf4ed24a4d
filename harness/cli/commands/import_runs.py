"""`harness import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.cli.options import JsonOption
from harness.cli.output import command_output
lazy from harness.tracking.import_export import import_records
lazy from harness.tracking.store import RunStore


def import_runs(
    directory: Annotated[Path, Argument(help="A directory that `harness export` wrote.")],
    as_json: JsonOption = False,
) -> None:
    """Load exported records into the store."""
    with command_output(as_json) as result:
        imported_count, existing_count = import_records(RunStore(), directory)
        result.data = {"imported": imported_count, "already_there": existing_count}
        result.blocks = [
            f"Imported {imported_count:,} records; {existing_count:,} were already in the store"
        ]
