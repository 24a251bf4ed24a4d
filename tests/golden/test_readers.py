import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import readers
from readers import registry
from tests.golden.measurement import (
    READER_FILES,
    REGENERATE,
    get_versions,
    has_default_settings,
    load_case,
    measure_reader,
)


def format_advice(reader_name):
    if reader_name not in registry.BUILT_IN:
        return f"increment LAYERS_VERSION in readers/interface.py, then {REGENERATE}"
    return (
        f"increment `version` in the ReaderSpec of {reader_name}, and LAYERS_VERSION too if the "
        f"change is in readers/layers, then {REGENERATE}"
    )


@pytest.mark.parametrize("path", READER_FILES, ids=lambda path: path.stem)
def test_reader_is_unchanged_under_its_version(path, tmp_path):
    expected = load_case(path)
    assert get_versions(expected) == expected["versions"], f"a version changed: {REGENERATE}"
    actual = measure_reader(expected, tmp_path)
    advice = format_advice(expected["reader"])

    # The order decides the indices of the optimizer's state in an interrupted training.
    assert list(actual["weights"]) == list(expected["weights"]), f"weight names changed: {advice}"
    for name, (expected_shape, *expected_statistics) in expected["weights"].items():
        shape, *statistics = actual["weights"][name]
        assert shape == expected_shape, f"the shape of {name} changed: {advice}"
        assert statistics == pytest.approx(expected_statistics, rel=1e-4, abs=1e-5), (
            f"the initial value of {name} changed: {advice}"
        )
    assert actual["outputs"] == pytest.approx(expected["outputs"], rel=1e-4, abs=2e-5), (
        f"the logits changed: {advice}"
    )
    assert actual["losses"] == pytest.approx(expected["losses"], rel=2e-4), (
        f"the first losses changed. If the cause is in harness/, increment TRAINING_VERSION in "
        f"harness/experiments/identity.py; otherwise {advice}"
    )


def test_default_settings_of_every_reader_have_a_golden_file():
    cases = map(load_case, READER_FILES)
    covered_names = {case["reader"] for case in cases if has_default_settings(case)}
    assert registry.BUILT_IN.keys() - covered_names == set(), REGENERATE


class LocalRenamer(ast.NodeTransformer):
    """Adds a suffix to each local variable of each function."""

    def visit_FunctionDef(self, function):
        nodes = list(ast.walk(function))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local_names = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        local_names -= {node.arg for node in nodes if isinstance(node, ast.arg)}
        for name in names:
            if name.id in local_names:
                name.id += "_renamed"
        return function


@pytest.mark.slow
def test_renaming_locals_keeps_ids_and_changing_arithmetic_fails_a_golden_test(tmp_path):
    root = Path(readers.__file__).parents[1]
    for package in "readers", "harness", "tests", "studies":
        shutil.copytree(root / package, tmp_path / package)
    shutil.copy(root / "pyproject.toml", tmp_path)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    print_ids = """
from harness.config.resolution import resolve_config
from harness.experiments.identity import compute_run_ids
from harness.plugins.discovery import find_plugins
for plugin in *find_plugins("smarnet"), *find_plugins("tests/released/fastqa_reader.py"):
    config = resolve_config(plugin.load_spec())
    print(compute_run_ids(plugin, config, data_fingerprint="0", budget="quick", seed=0))
"""
    run_golden_test = "-m", "pytest", "tests/golden/test_readers.py", "-k", "bidaf-lite-1"

    def run_python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    original_ids = run_python("-c", print_ids).stdout
    for path in (tmp_path / "readers/layers").glob("*.py"):
        path.write_text(ast.unparse(LocalRenamer().visit(ast.parse(path.read_text()))))
    attention_file = tmp_path / "readers/layers/attention.py"
    assert "_renamed" in attention_file.read_text()
    assert original_ids.count("run_id=") == 2
    assert run_python("-c", print_ids).stdout == original_ids
    assert run_python(*run_golden_test).returncode == 0

    source = attention_file.read_text()
    attention_file.write_text(source.replace(".softmax(-1)", ".mul(1.05).softmax(-1)"))
    result = run_python(*run_golden_test)
    assert result.returncode == 1
    assert "increment `version` in the ReaderSpec of bidaf-lite" in result.stdout
