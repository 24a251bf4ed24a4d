import subprocess
import sys
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.plugins.discovery import find_plugins
from tests.helpers.plugins import PLUGIN_SOURCE, find_line_number, write_plugin


def register_entry_point(directory, entry_point):
    metadata_directory = directory / "plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(f"[harness.readers]\n{entry_point}\n")


def test_import_failure_is_listed_and_affects_no_other_reader(tmp_path, monkeypatch, run_cli):
    module = tmp_path / "broken_reader.py"
    module.write_text("import os\nimport not_a_module\n")
    register_entry_point(tmp_path, "broken = broken_reader:SPEC")
    monkeypatch.syspath_prepend(tmp_path)
    output = run_cli("list", "--json").json
    assert "smarnet" in output["readers"]
    assert output["unavailable"]["broken"].endswith(f"'not_a_module' ({module}:2)")


@pytest.mark.parametrize(
    ("field", "error_type"),
    [("size: int = 1 // 0", "ZeroDivisionError"), ("size = (", "SyntaxError")],
)
def test_import_error_names_its_file_and_line(field, error_type, tmp_path):
    path = write_plugin(tmp_path, field=field)
    with pytest.raises(UserError, match=error_type) as raised:
        find_plugins(str(path))
    assert str(raised.value).endswith(f"({path}:{find_line_number(path, field)})")


def test_duplicate_name_is_an_error(tmp_path, monkeypatch):
    path = tmp_path / "duplicate.py"
    path.write_text(PLUGIN_SOURCE.replace('"small"', '"mpm"'))
    with pytest.raises(UserError, match="already taken"):
        find_plugins(str(path))
    register_entry_point(tmp_path, "smarnet = elsewhere:SPEC")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="registered twice"):
        find_plugins("smarnet")


def test_setting_with_a_harness_name_is_an_error(tmp_path):
    with pytest.raises(UserError, match="'passes' has a name that the harness uses"):
        find_plugins(str(write_plugin(tmp_path, field="passes: int = 1")))


@pytest.mark.parametrize("version", ["", "source-1"])
def test_invalid_version_is_an_error(version, tmp_path):
    with pytest.raises(UserError, match="version must not be empty or start with"):
        find_plugins(str(write_plugin(tmp_path, version=version)))


def test_merged_reader_name_gives_its_replacement():
    with pytest.raises(UserError, match="is now smarnet with --set initialization=aligned"):
        find_plugins("smarnet-alike")


@pytest.mark.parametrize("version", [None, 1])
def test_edit_after_a_study_started_is_detected(version, tmp_path):
    (plugin,) = find_plugins(str(write_plugin(tmp_path, version=version)))
    plugin.verify_version()
    write_plugin(tmp_path, forward="x = 2 * x", version=version)
    with pytest.raises(UserError, match=f"source hash changed from {plugin.source_hash} to"):
        plugin.verify_version()


def test_example_installs_passes_check_trains_and_is_reported(
    run_tiny_study, run_cli, tmp_path, monkeypatch
):
    example_directory = Path(__file__).parents[2] / "examples/fastqa"
    site_directory = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [*install, "--no-index", "--target", site_directory, example_directory], check=True
    )
    monkeypatch.syspath_prepend(site_directory)
    assert run_cli("check", "fastqa").status == 0
    assert [run.reader for run in run_tiny_study(reader="fastqa,mpm").runs] == ["fastqa", "mpm"]
    assert run_cli("report", "--out", "report").status == 0
    assert "fastqa" in Path("report/leaderboard.md").read_text()
