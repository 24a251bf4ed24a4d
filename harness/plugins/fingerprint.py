"""Finds and hashes a plugin's source files, without importing any."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType

from harness.utils.hashing import hash_json
from readers import registry

_EXCLUDED_PACKAGES = {"harness", "readers", *sys.stdlib_module_names}
_INSTALL_DIRECTORIES = {"site-packages", "dist-packages"}
# These arguments of `ReaderSpec` do not affect the result of a run with given settings.
_METADATA_ARGUMENTS = ("citation", "published", "search_space", "recipes", "unanswerable_recipe")
_DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def _normalize_ast(tree: ast.Module) -> str:
    """Returns the source of `tree` without formatting, comments, docstrings and metadata."""
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED_NODES) and ast.get_docstring(node):
            del node.body[0]
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("ReaderSpec"):
            node.keywords = [
                keyword for keyword in node.keywords if keyword.arg not in _METADATA_ARGUMENTS
            ]
    return ast.unparse(tree)


def _iter_imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Yields the absolute name of every possible module that `tree`, in `package`, imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module_name = resolve_name("." * node.level + (node.module or ""), package)
            yield module_name
            yield from (f"{module_name}.{alias.name}" for alias in node.names)


def _find_module_spec(name: str) -> ModuleSpec | None:
    """Locates a module that may not be imported yet, such as one that is imported lazily."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent_name, _, child_name = name.rpartition(".")
    if not parent_name:
        return find_spec(name)
    parent = _find_module_spec(parent_name)
    if parent is None or not parent.submodule_search_locations:
        return None
    return PathFinder.find_spec(child_name, list(parent.submodule_search_locations))


def _find_plugin_file(name: str, root: ModuleType) -> Path | None:
    """Returns the file of module `name`, if it is in the package or directory of `root`."""
    package = name.partition(".")[0]
    if package in _EXCLUDED_PACKAGES:
        return None
    module_spec = _find_module_spec(name)
    if module_spec is None or not (module_spec.origin or "").endswith(".py"):
        return None
    file = Path(str(module_spec.origin))
    if package == root.__name__.partition(".")[0]:
        return file
    is_installed = not _INSTALL_DIRECTORIES.isdisjoint(file.parts)
    if file.is_relative_to(Path(str(root.__file__)).parent) and not is_installed:
        return file
    return None


def collect_source_files(root: ModuleType) -> dict[Path, ast.Module]:
    """Returns the syntax trees of `root` and of its transitive imports that belong to the plugin.

    Those are the modules in its package, and those under its directory that are neither installed
    nor in the standard library.
    """
    trees: dict[Path, ast.Module] = {}
    pending = [(Path(str(root.__file__)), root.__package__ or "")]
    while pending:
        path, package = pending.pop()
        if path in trees:
            continue
        trees[path] = ast.parse(path.read_bytes(), path)
        for name in _iter_imported_names(trees[path], package):
            if file := _find_plugin_file(name, root):
                is_package = file.name == "__init__.py"
                pending.append((file, name if is_package else name.rpartition(".")[0]))
    return trees


def get_imported_reader_versions(trees: dict[Path, ast.Module]) -> dict[str, str]:
    """Returns the version of each built-in reader whose module one of `trees` imports, by name."""
    imported_names = {name for tree in trees.values() for name in _iter_imported_names(tree, "")}
    return {
        name: str(registry.load_reader_spec(name).version)
        for name, entry_point in registry.BUILT_IN.items()
        if entry_point.partition(":")[0] in imported_names
    }


def hash_source_files(trees: dict[Path, ast.Module]) -> str:
    """Returns a hash of `trees` and of the versions of the built-in readers that they import."""
    reader_versions = sorted(set(get_imported_reader_versions(trees).values()))
    return hash_json(sorted(map(_normalize_ast, trees.values())), reader_versions)
