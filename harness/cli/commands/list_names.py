"""`harness list`."""

from harness.cli.options import JsonOption
from harness.cli.output import command_output
lazy from harness.data.datasets.registry import DATASETS
lazy from harness.experiments.study import list_builtin_studies, load_study
lazy from harness.plugins.discovery import list_plugins
lazy from harness.report.document import Table

_TABLE_COLUMNS = {
    "readers": ["Reader", "Citation"],
    "studies": ["Study", "Title"],
    "datasets": ["Data set", "Description"],
    "unavailable": ["Unavailable reader", "Error"],
}


def list_names(as_json: JsonOption = False) -> None:
    """Show the readers, studies and data sets."""
    with command_output(as_json) as result:
        plugins, load_errors = list_plugins()
        catalog = {
            "readers": {plugin.name: plugin.load_spec().citation for plugin in plugins},
            "studies": {name: load_study(name).title for name in list_builtin_studies()},
            "datasets": {name: description for name, (description, _) in DATASETS.items()},
            "unavailable": load_errors,
        }
        result.data = catalog
        result.blocks = [
            Table(_TABLE_COLUMNS[category], entries.items())
            for category, entries in catalog.items()
            if entries
        ]
