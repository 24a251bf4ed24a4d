"""Resolves the readers that a user names, and determines the version of each."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from harness.config.formatting import format_settings
from harness.config.migration import MERGED_READERS
from harness.config.settings import Settings
from harness.errors import UserError, create_unknown_name_error
from harness.plugins.fingerprint import (
    collect_source_files,
    get_imported_reader_versions,
    hash_source_files,
)
from harness.utils.cache import get_cache_directory
from readers import ReaderSpec, registry
from readers.interface import LAYERS_VERSION
from readers.tracebacks import format_reader_error

# The version of a plugin that declares none is this prefix, its source hash and LAYERS_VERSION.
SOURCE_VERSION_PREFIX = "source-"

# Keys of a study's variants, and MLflow parameters.
_RESERVED_NAMES = {"reader", "seed", "budget", "dataset", "code", "like", "reference"}


@dataclass(frozen=True)
class ReaderPlugin:
    """A picklable reference to a reader, from which another process can load it."""

    name: str
    version: str
    file: Path | None = None  # absolute, or relative to the cache; None for a registered reader
    source_hash: str = ""  # empty for a built-in reader

    @property
    def is_built_in(self) -> bool:
        return self.name in registry.BUILT_IN

    @property
    def is_versioned_plugin(self) -> bool:
        """Whether it declares a version and is not built in, so that probes guard its version."""
        return not (self.is_built_in or self.version.startswith(SOURCE_VERSION_PREFIX))

    def load_spec(self) -> ReaderSpec:
        """Imports the reader, and returns its registration."""
        if self.file is None:
            return registry.load_reader_spec(self.name)
        specs = registry.load_specs_from_file(get_cache_directory() / self.file)
        return next(spec for spec in specs if spec.name == self.name)

    def verify_version(self) -> None:
        """Raises `UserError` if the reader that this process would load differs from this one."""
        argument = str(get_cache_directory() / self.file) if self.file else self.name
        current = {plugin.name: plugin for plugin in find_plugins(argument)}.get(self.name)
        if current is None:
            change = f"it was removed from {argument}"
        elif current.source_hash != self.source_hash:
            change = f"source hash changed from {self.source_hash} to {current.source_hash}"
        elif current.version != self.version:
            change = f"version changed from {self.version} to {current.version}"
        else:
            return
        raise UserError(f"reader {self.name}: {change} after the study started")

    def format_error(self, error: BaseException) -> str:
        """Returns one line with `error` and the file and line in the reader that raised it."""
        try:
            if self.file:
                module = registry.import_file(get_cache_directory() / self.file)
            else:
                module = sys.modules[registry.get_reader_module(self.name)]
            files = set(collect_source_files(module))
        except KeyError, OSError, SyntaxError, registry.PluginError:
            files = set()  # the reader itself cannot be imported, which `error` reports
        return format_reader_error(error, files.__contains__)


def _create_plugin(spec: ReaderSpec, module: ModuleType, file: Path | None = None) -> ReaderPlugin:
    for name in type(spec.config).model_fields:
        if name in Settings.model_fields or name in _RESERVED_NAMES:
            raise UserError(
                f"reader {spec.name}: its setting {name!r} has a name that the harness uses"
            )
    if spec.name in registry.BUILT_IN:
        return ReaderPlugin(spec.name, str(spec.version), file)
    trees = collect_source_files(module)
    source_hash = hash_source_files(trees)
    # `dataclasses.replace` copies a built-in reader's version, which says nothing of the plugin.
    is_inherited = spec.version in get_imported_reader_versions(trees).values()
    if spec.version is None or is_inherited:
        version = f"{SOURCE_VERSION_PREFIX}{source_hash}-{LAYERS_VERSION}"
    else:
        version = str(spec.version)
        if not version.strip() or version.startswith(SOURCE_VERSION_PREFIX):
            raise UserError(
                f"reader {spec.name}: version must not be empty or start with "
                f"{SOURCE_VERSION_PREFIX!r}, but is {version!r}"
            )
    return ReaderPlugin(name=spec.name, version=version, file=file, source_hash=source_hash)


def _find_registered_plugin(name: str) -> ReaderPlugin:
    registered_names = registry.list_reader_names()
    if name not in registered_names:
        raise create_unknown_name_error("reader", name, registered_names)
    spec = registry.load_reader_spec(name)
    return _create_plugin(spec, sys.modules[registry.get_reader_module(name)])


def _find_file_plugins(file_name: str) -> list[ReaderPlugin]:
    path = Path(file_name).expanduser().resolve()
    if not path.is_file():
        raise UserError(f"{file_name}: no such file")
    module = registry.import_file(path)
    return [_create_plugin(spec, module, path) for spec in registry.load_specs_from_file(path)]


def find_plugins(name: str) -> list[ReaderPlugin]:
    """Returns the reader that is registered as `name`, or the readers in the `.py` file `name`."""
    for merged in MERGED_READERS:
        if name == merged.name and name not in registry.list_reader_names():
            settings = format_settings(dict(merged.settings))
            raise UserError(f"reader {name} is now {merged.successor_name} with --set {settings}")
    try:
        return _find_file_plugins(name) if name.endswith(".py") else [_find_registered_plugin(name)]
    except registry.PluginError as error:
        raise UserError(str(error)) from error
    except SyntaxError as error:  # in a module that the reader imports lazily
        raise UserError(f"reader {name}: {error.msg} ({error.filename}:{error.lineno})") from error


def list_plugins() -> tuple[list[ReaderPlugin], dict[str, str]]:
    """Returns the registered readers that load, and the error message of each other by name."""
    plugins: list[ReaderPlugin] = []
    error_messages = {}
    for name in registry.list_reader_names():
        try:
            plugins += find_plugins(name)
        except UserError as error:
            error_messages[name] = str(error)
    return plugins, error_messages


def resolve_reader_argument(argument: str) -> tuple[list[ReaderPlugin], list[str]]:
    """Returns the readers of `a,b` or `all`, and the error messages of those that `all` skips."""
    if argument == "all":
        plugins, error_messages = list_plugins()
        return plugins, list(error_messages.values())
    names = [name.strip() for name in argument.split(",")]
    plugins = list(dict.fromkeys(plugin for name in names for plugin in find_plugins(name)))
    for name, count in Counter(plugin.name for plugin in plugins).items():
        if count > 1:
            raise UserError(f"two of these readers are named {name}")
    return plugins, []
