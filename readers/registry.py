"""Finds built-in readers, readers of installed packages, and readers in a file."""

import hashlib
import importlib.util
import sys
from collections import defaultdict
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from readers.interface import ReaderSpec
from readers.tracebacks import format_reader_error

ENTRY_POINT_GROUP = "harness.readers"
BUILT_IN = {
    "smarnet": "readers.smarnet:SMARNET",
    "match-lstm": "readers.match_lstm:MATCH_LSTM",
    "mpm": "readers.mpm:MPM",
    "mpm-attention": "readers.mpm:MPM_ATTENTION",
    "mpm-plain": "readers.mpm:MPM_PLAIN",
    "bidaf-lite": "readers.bidaf:BIDAF_LITE",
    "bidaf": "readers.bidaf:BIDAF",
    "transformer": "readers.transformer:TRANSFORMER",
}


class PluginError(Exception):
    """A reader is registered or named, but cannot be loaded."""


def _load_entry_points() -> dict[str, list[EntryPoint]]:
    entries = defaultdict(list)
    built_in = [EntryPoint(name, value, ENTRY_POINT_GROUP) for name, value in BUILT_IN.items()]
    for entry in *built_in, *entry_points(group=ENTRY_POINT_GROUP):
        entries[entry.name].append(entry)
    return dict(entries)


def list_reader_names() -> list[str]:
    """Returns every registered name. Nothing is imported, so a broken plugin affects no other."""
    return list(_load_entry_points())


def get_reader_module(name: str) -> str:
    """Returns the name of the module that registers the reader `name`."""
    return _load_entry_points()[name][0].module


def load_reader_spec(name: str) -> ReaderSpec:
    """Imports and returns the reader `name`, which is one of `list_reader_names()`."""
    entry, *duplicates = _load_entry_points()[name]
    if duplicates:
        raise PluginError(
            f"reader {name} is registered twice: {entry.value} and {duplicates[0].value}"
        )
    try:
        spec = entry.load()
    except Exception as error:
        package = entry.module.partition(".")[0]
        summary = format_reader_error(
            error, lambda file: file != Path(__file__) and package in file.with_suffix("").parts
        )
        raise PluginError(f"reader {name} ({entry.value}) failed to import: {summary}") from error
    if not isinstance(spec, ReaderSpec) or spec.name != name:
        raise PluginError(f"reader {name}: {entry.value} is not a ReaderSpec of that name")
    return spec


def import_file(path: Path) -> ModuleType:
    """Returns the module of the Python file `path`. It is executed again if its content changes."""
    path = path.resolve()
    source = path.read_bytes()
    content_hash = hashlib.sha256(bytes(path) + source).hexdigest()
    module_name = f"reader_file_{content_hash[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    module_spec = importlib.util.spec_from_file_location(module_name, path)
    assert module_spec is not None
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[module_name] = module
    sys.path.append(str(path.parent))  # so that it can import sibling modules
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[module_name]
        summary = format_reader_error(error, lambda file: file.parent == path.parent)
        raise PluginError(f"{path} failed to import: {summary}") from error
    return module


def load_specs_from_file(path: Path) -> list[ReaderSpec]:
    """Returns the readers that the Python file `path` defines, or else those that it imports."""
    specs = [value for value in vars(import_file(path)).values() if isinstance(value, ReaderSpec)]
    if not specs:
        raise PluginError(f"{path} registers no reader: assign a ReaderSpec at its top level")
    registered_names = list_reader_names()
    defined_specs: dict[str, ReaderSpec] = {}
    for spec in specs:
        if spec.name in registered_names and spec is load_reader_spec(spec.name):
            continue
        if spec.name in registered_names or spec.name in defined_specs:
            raise PluginError(f"{path}: the name {spec.name} is already taken by another reader")
        defined_specs[spec.name] = spec
    return list(defined_specs.values()) or specs
