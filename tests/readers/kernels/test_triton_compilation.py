"""The kernels compile for Ampere and Hopper. The interpreter accepts code that would not."""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

import readers

pytest.importorskip("triton")

PROJECT_DIRECTORY = Path(readers.__file__).parents[1]
CELLS = "GRU", "LSTM", "MATCH_LSTM"
KERNELS = "scan_forward_kernel", "scan_backward_kernel"


def compile_cells(cells, working_directory, cache_directory):
    environment = os.environ | {
        "TRITON_INTERPRET": "0",
        "TRITON_CACHE_DIR": str(cache_directory),
        "PYTHONPATH": str(PROJECT_DIRECTORY),
    }
    command = [sys.executable, "-m", "tests.helpers.triton_compilation", *cells]
    return subprocess.run(
        command, cwd=working_directory, env=environment, capture_output=True, text=True
    )


def test_every_kernel_compiles_for_sm_80_and_sm_90(tmp_path):
    process = compile_cells(CELLS, PROJECT_DIRECTORY, tmp_path)
    assert process.returncode == 0, process.stderr
    binary_sizes = {tuple(key): size for *key, size in json.loads(process.stdout)}
    assert binary_sizes.keys() == set(product(CELLS, KERNELS, (80, 90)))
    assert min(binary_sizes.values()) > 0


def test_planted_type_error_fails_compilation(tmp_path):
    """A loop-carried variable changes its dtype, which only the compiler rejects."""
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(PROJECT_DIRECTORY / "readers", tmp_path / "readers", ignore=ignore)
    path = package / "kernels/rnn/triton_scan.py"
    source = path.read_text()
    path.write_text(source.replace("(BLOCK_H,), tl.float32", "(BLOCK_H,), tl.float16", 1))
    process = compile_cells(["GRU"], tmp_path, tmp_path / "cache")
    assert process.returncode != 0 and "Loop-carried variable state" in process.stderr
