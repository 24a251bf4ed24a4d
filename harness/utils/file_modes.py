"""The default permissions, for files that a library creates as private."""

from collections.abc import Callable
from pathlib import Path


def write_with_default_mode(path: Path, write: Callable[[Path], object]) -> None:
    """Calls `write(path)`, and gives the file the mode that the umask gives a new file.

    safetensors renames a temporary file of mode 0600, which other users of a store cannot read.
    """
    path.touch()
    mode = path.stat().st_mode
    write(path)
    path.chmod(mode)
