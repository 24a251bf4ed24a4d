import os
import subprocess
import sys

import pytest

from harness.utils.library_caches import redirect_library_caches

KERNEL_SOURCE = """
import {first_module}, harness, numba

@numba.njit(cache=True)
def kernel():
    pass

print(kernel.stats.cache_path)
"""


@pytest.mark.parametrize("first_module", ["harness", "numba"])
def test_numba_uses_the_harness_cache_if_no_other_location_is_writable(first_module, tmp_path):
    # A file in place of a directory is unwritable for root too.
    for name in "__pycache__", "home":
        (tmp_path / name).touch()
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE.format(first_module=first_module))
    environment = {
        "HOME": str(tmp_path / "home"),
        "HARNESS_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, tmp_path / "kernel.py"]
    cache_path = subprocess.check_output(command, env=environment, text=True)
    assert cache_path.startswith(str(tmp_path / "cache/numba"))


def test_writable_user_cache_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "not yet created"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    redirect_library_caches()
    assert "NUMBA_CACHE_DIR" not in os.environ
