import sys
import sysconfig
from dataclasses import replace

import pytest

from harness.plugins import discovery
from harness.plugins.discovery import find_plugins
from harness.plugins.fingerprint import collect_source_files
from harness.plugins.versioning import format_version_change
from readers import bidaf, registry
from tests.helpers.plugins import write_plugin


def find_version(path):
    (plugin,) = find_plugins(str(path))
    return plugin.version


def test_comments_and_recipes_are_not_hashed(tmp_path):
    version = find_version(write_plugin(tmp_path))
    assert find_version(write_plugin(tmp_path, "# a comment", recipe={"clip": 1})) == version
    assert find_version(write_plugin(tmp_path, forward="x = 2 * x")) != version


@pytest.mark.parametrize(
    ("statement", "relative_path"),
    [
        ("import small_parts", "small_parts.py"),
        ("lazy import late_parts", "late_parts.py"),
        ("def later(): from kit.inner import parts", "kit/inner/parts.py"),
    ],
)
def test_imported_sibling_module_is_hashed(statement, relative_path, tmp_path):
    path = write_plugin(tmp_path)
    path.write_text(f"{statement}\n{path.read_text()}")
    sibling = tmp_path / relative_path
    sibling.parent.mkdir(parents=True, exist_ok=True)
    versions = set()
    for scale in 1, 2:
        sibling.write_text(f"SCALE = {scale}")
        versions.add(find_version(path))
    assert len(versions) == 2


def test_libraries_under_the_plugin_directory_are_not_collected(tmp_path, monkeypatch):
    """As for a reader in a home directory that also holds Python's installation."""
    (tmp_path / ".pyenv").symlink_to(sysconfig.get_path("stdlib"))
    monkeypatch.syspath_prepend(tmp_path / ".pyenv")
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    site_directory = tmp_path / ".venv/site-packages"
    site_directory.mkdir(parents=True)
    (site_directory / "installed_library.py").touch()
    monkeypatch.syspath_prepend(site_directory)
    path = write_plugin(tmp_path, init="import colorsys, installed_library")
    assert list(collect_source_files(registry.import_file(path))) == [path]


def test_layers_version_is_part_of_a_source_version(tmp_path, monkeypatch):
    path = write_plugin(tmp_path)
    old_version = find_version(path)
    monkeypatch.setattr(discovery, "LAYERS_VERSION", discovery.LAYERS_VERSION + 1)
    (plugin,) = find_plugins(str(path))
    assert plugin.version != old_version
    assert "version of readers.layers changed" in format_version_change(plugin, old_version)


def test_copy_of_a_built_in_spec_is_hashed_with_that_version(tmp_path, monkeypatch):
    path = tmp_path / "derived.py"
    path.write_text(
        "import dataclasses\nimport readers.bidaf\n"
        "DERIVED = dataclasses.replace(readers.bidaf.BIDAF, name='derived')\n"
    )
    (plugin,) = find_plugins(str(path))
    assert not plugin.is_versioned_plugin
    monkeypatch.setattr(bidaf, "BIDAF", replace(bidaf.BIDAF, version="next"))
    assert find_version(path) != plugin.version
