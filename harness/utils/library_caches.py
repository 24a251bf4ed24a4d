"""Gives the libraries that cache under the home directory a location that is writable."""

import os
import sys
from pathlib import Path

lazy from harness.utils.cache import get_cache_directory

_SUBDIRECTORY_BY_VARIABLE = {
    "NUMBA_CACHE_DIR": "numba",
    "TRITON_CACHE_DIR": "triton",
    "MPLCONFIGDIR": "matplotlib",
}


def _can_create_files(directory: Path) -> bool:
    # `os.path.exists` returns False on a permission error.
    existing_path = next(filter(os.path.exists, (directory, *directory.parents)), None)
    if existing_path is None:
        return False
    return existing_path.is_dir() and os.access(existing_path, os.W_OK)


def redirect_library_caches() -> None:
    """Moves their caches into `$HARNESS_CACHE`, if it is set and the user's cache is read-only.

    A location that the user has chosen is kept. Worker processes inherit the variables.
    """
    if not os.environ.get("HARNESS_CACHE"):
        return
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    if _can_create_files(Path(user_cache)):
        return
    for variable, subdirectory in _SUBDIRECTORY_BY_VARIABLE.items():
        os.environ.setdefault(variable, str(get_cache_directory() / subdirectory))
    if numba_config := sys.modules.get("numba.core.config"):  # it reads its variables on import
        numba_config.reload_config()
